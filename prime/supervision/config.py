"""Writes supervisord's configuration. Every path in it is relative to `run/`, so no home needs quoting."""

from collections.abc import Mapping
from pathlib import Path

from zoolib.folder import Folder

FILE = "supervisord.conf"
SOCKET = "supervisor.sock"
PRIME_MODULE, SOUL_MODULE = "prime", "souls"
LOG_BYTES, LOG_BACKUPS = 2 << 20, 2

_HEAD = f"""\
; Written by the Zoo. `supervisorctl -c {FILE} status` shows the processes.
[supervisord]
nodaemon = true
silent = true
nocleanup = true
logfile = logs/supervisord.log
logfile_maxbytes = {LOG_BYTES}
logfile_backups = {LOG_BACKUPS}
pidfile = supervisord.pid
childlogdir = .
minfds = 256

[unix_http_server]
file = /proc/self/cwd/{SOCKET}
chmod = 0600

[supervisorctl]
serverurl = unix://%(here)s/{SOCKET}

[rpcinterface:supervisor]
supervisor.rpcinterface_factory = prime.supervision.interface:Interface
"""

_PROGRAM = """
[program:{name}]
command = "%(ENV_ZOO_PYTHON)s" -P -m {arguments}
priority = {priority}
autostart = {autostart}
autorestart = false
startsecs = 0
startretries = 0
stopwaitsecs = 5
redirect_stderr = true
stdout_logfile = logs/{name}.log
stdout_logfile_maxbytes = {size}
stdout_logfile_backups = {backups}
"""


def write_config(run: Path, programs: Mapping[str, str]) -> None:
    """Write the configuration.

    `programs` gives each one's module and arguments. Prime is added; it starts by itself and stops first.
    """
    sections = [
        _PROGRAM.format(
            name=name,
            arguments=arguments,
            priority=999 if name == "prime" else 1,
            autostart=name == "prime",
            size=LOG_BYTES,
            backups=LOG_BACKUPS,
        )
        for name, arguments in {**programs, "prime": PRIME_MODULE}.items()
    ]
    Folder(run, 0o600).write(FILE, (_HEAD + "".join(sections)).encode(), sync=False)
