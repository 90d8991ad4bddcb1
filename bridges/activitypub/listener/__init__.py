"""The worker that reads what strangers send. It has no key, file or network, and Prime imports none of it."""
