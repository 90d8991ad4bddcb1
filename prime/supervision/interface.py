"""supervisord's XML-RPC interface, with one method more. Its configuration names this class."""

from supervisor.rpcinterface import SupervisorNamespaceRPCInterface


class Interface(SupervisorNamespaceRPCInterface):  # type: ignore[misc]
    def getRunning(self) -> dict[str, int]:
        """Give each living process's pid, by name. `getAllProcessInfo` gives fourteen fields for each, sleepers too."""
        groups = self.supervisord.process_groups.values()
        return {name: process.pid for group in groups for name, process in group.processes.items() if process.pid}
