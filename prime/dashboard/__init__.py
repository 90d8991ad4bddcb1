"""The operator's web page, with the Prometheus metrics and the health route. Only `access` is light to import."""
