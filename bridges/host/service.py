"""One job inside Prime. `prime/wiring.py` builds each service, and hands it what it needs."""

from bridges.host.status import Report


class Service:
    def configure(self) -> None:
        """Apply the settings. Called before `serve` and after each change, in the order of the wiring."""

    def commit(self) -> None:
        """Do what the settings ask that cannot be undone, such as dropping stored data.

        Called once every service has been configured, and the grants are those of the new settings.
        """

    async def serve(self) -> None:
        """Do the background work. If it raises, Prime alerts and starts it again."""

    def report(self) -> Report:
        """Give this service's keys of `zoo status`."""
        return {}

    async def prune(self, before: float) -> None:
        """Forget what is older than `before`. Called every hour."""
