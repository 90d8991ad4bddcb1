"""Puts the calling process into a sandbox, with no exec, so that it keeps the memory it shares.

Call it before any thread exists: unshare refuses afterwards.
"""

import os
import resource
import select
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from prime.sandbox import landlock, linux, seccomp
from prime.sandbox.spec import Bind, Spec, system_binds
from zoolib.folder import Folder

USER = 1000
SHARED_MEMORY_MB = 256
_DEVICES = ("null", "zero", "random", "urandom")
_PROGRAM_DEVICES = ("full", "tty")  # The sandbox has a session of its own, so `tty` is never the operator's.
_HOST_FACTS = {"cpuinfo", "meminfo", "stat", "uptime", "loadavg", "version", "filesystems"}  # For ps, free and the JVM.
_KERNEL_FACTS = ("osrelease", "pid_max")
_HOSTS = "127.0.0.1 localhost zoo\n::1 localhost\n"
_STAGE = "/tmp"  # Any folder will do: the new root is mounted there only inside our own namespace.
_SAFE = linux.NO_SUID | linux.NO_DEVICES


def confine(spec: Spec, listen_for: int | None = None) -> None:
    """Enter the sandbox.

    It returns in a new process, pid 1 there, while the caller stays outside as its idle keeper.
    `listen_for` is a Unix socket, to which the listeners of `spec.listen` are sent.
    """
    if spec.cgroup:
        Path(spec.cgroup, "cgroup.procs").write_text("0")
    uid, gid = os.geteuid(), os.getegid()
    own = linux.NEW_USER | linux.NEW_MOUNT | linux.NEW_PID | linux.NEW_IPC | linux.NEW_UTS
    linux.unshare(own | (0 if spec.network else linux.NEW_NET))
    for name, text in (("setgroups", "deny"), ("uid_map", f"{USER} {uid} 1"), ("gid_map", f"{USER} {gid} 1")):
        Path("/proc/self", name).write_text(text)
    if spec.children and not spec.network:
        linux.raise_loopback()
    if listen_for is not None and not spec.network:
        _hand_out_listeners(spec.listen, listen_for)
    keeper = os.pidfd_open(os.getpid())
    if inner := os.fork():
        _keep(inner)
    linux.prctl(linux.SET_DEATH_SIGNAL, signal.SIGKILL)
    if select.select([keeper], [], [], 0)[0]:
        os._exit(1)
    os.closerange(3, 2**31 - 1)
    os.setsid()
    socket.sethostname("zoo")
    _build_root(spec)
    os.makedirs(spec.directory, exist_ok=True)
    os.chdir(spec.directory)
    _limit(spec)
    linux.drop_privileges()
    writable = [spec.scratch, "/dev", *(bind.target for bind in spec.binds if bind.writable)]
    landlock.restrict(writable, network=spec.network or spec.children)
    seccomp.install(children=spec.children, network=spec.network)
    os.environ.clear()
    os.environ.update(spec.environment)


def obstacle() -> str | None:
    """Try a sandbox in a child process. Says why it cannot be had, if so."""
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        with open(reader) as complaint:
            said = complaint.read()
        return None if os.waitpid(child, 0)[1] == 0 else said or "the trial process died"
    try:
        os.dup2(writer, 2)
        confine(Spec(system_binds(), {}, "/"))
        os._exit(0)
    except Exception as error:  # noqa: BLE001 - The child's boundary; the parent reports it.
        os.write(2, str(error).encode())
    finally:
        os._exit(1)


def _hand_out_listeners(addresses: list[tuple[str, int]], descriptor: int) -> None:
    listeners = []
    for host, port in addresses:
        with suppress(OSError):  # A kernel may lack IPv6.
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listeners.append(socket.create_server((host, port), family=family, backlog=512))
    with socket.socket(fileno=descriptor) as prime:
        socket.send_fds(prime, [b"."], [listener.fileno() for listener in listeners])
    for listener in listeners:
        listener.close()


def _keep(inner: int) -> NoReturn:
    """Wait for pid 1, and exit as it did.

    It ignores a SIGTERM that it has no handler for, and has nothing to save, so it is killed.
    """
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: os.kill(inner, signal.SIGKILL))
    code = os.waitstatus_to_exitcode(os.waitpid(inner, 0)[1])
    os._exit(code if code >= 0 else 128 - code)


def _build_root(spec: Spec) -> None:
    linux.mount("none", "/", flags=linux.RECURSIVE | linux.PRIVATE)
    devices = [f"/dev/{name}" for name in (*_DEVICES, *(_PROGRAM_DEVICES if spec.children else ()))]
    binds = [*spec.binds, *(Bind(device, device) for device in devices if os.path.exists(device))]
    sources = [_open_source(bind) for bind in binds]  # Before the stage covers any of them.
    os.umask(0o022)
    linux.mount("tmpfs", _STAGE, "tmpfs", _SAFE, "size=4m,mode=755")
    _mount_tmpfs(spec.scratch, f"size={spec.scratch_mb}m,nr_inodes={max(20_000, spec.scratch_mb * 256)},mode=700")
    for bind, source in zip(binds, sources, strict=True):
        (_bind_beneath if bind.beneath else _bind)(f"/proc/self/fd/{source}", bind)
        os.close(source)
        if bind.source != bind.target:
            continue
        for path in spec.hidden:
            if Path(bind.target) in Path(path).parents and os.path.isdir(_STAGE + path):
                _mount_tmpfs(path, "size=64k")
    _write_files(spec)
    for name, target in (("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")):
        os.symlink(f"/proc/self/fd{target}", f"{_STAGE}/dev/{name}")
    os.mkdir(f"{_STAGE}/proc")
    # Little but the pids: started by root, the sandbox would own the other files.
    options = "" if spec.children else "subset=pid"
    linux.mount("proc", f"{_STAGE}/proc", "proc", _SAFE | linux.NO_EXEC | linux.READ_ONLY, options)
    if spec.children:
        _cover_proc()
        _mount_tmpfs("/dev/shm", f"size={SHARED_MEMORY_MB}m,nr_inodes=20000,mode=700")
        os.mkdir(f"{_STAGE}/dev/pts")
        linux.mount("devpts", f"{_STAGE}/dev/pts", "devpts", linux.NO_SUID | linux.NO_EXEC, "ptmxmode=600,max=64")
        os.symlink("pts/ptmx", f"{_STAGE}/dev/ptmx")
    linux.make_root(_STAGE)
    linux.restrict_mount("/", linux.READ_ONLY, recursive=False)


def _write_files(spec: Spec) -> None:
    """Write the sandbox's own small files. One that a bind has put there already is left alone."""
    home = spec.environment.get("HOME", spec.scratch)
    own = {"/etc/passwd": f"soul:x:{USER}:{USER}::{home}:/bin/sh\n"}
    if spec.children:
        own |= {"/etc/group": f"soul:x:{USER}:\n", "/etc/hosts": _HOSTS}
    for name, text in (own | spec.files).items():
        if not os.path.lexists(path := Path(_STAGE + name)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755)


def _cover_proc() -> None:
    """Cover all of /proc but the processes, and a few facts without which common programs fail."""
    empty, system = Path(_STAGE, ".empty"), Path(_STAGE, ".sys")
    empty.mkdir()
    (system / "kernel").mkdir(parents=True)
    for name in _KERNEL_FACTS:
        (system / "kernel" / name).write_text(Path(_STAGE, "proc/sys/kernel", name).read_text())
    for entry in list(os.scandir(f"{_STAGE}/proc")):
        if not (entry.name.isdecimal() or entry.is_symlink() or entry.name in _HOST_FACTS):
            cover = system if entry.name == "sys" else empty if entry.is_dir() else f"{_STAGE}/dev/null"
            linux.mount(str(cover), entry.path, flags=linux.BIND)
    linux.restrict_mount(f"{_STAGE}/proc", linux.READ_ONLY)


def _open_source(bind: Bind) -> int:
    if not bind.beneath:
        return os.open(bind.source, os.O_PATH)
    with Folder(Path(bind.source)).directory(bind.beneath) as folder:
        return os.dup(folder)


def _mount_tmpfs(path: str, options: str) -> None:
    os.makedirs(_STAGE + path, exist_ok=True)
    linux.mount("tmpfs", _STAGE + path, "tmpfs", _SAFE, options)


def _bind(source: str, bind: Bind) -> None:
    target = Path(_STAGE + bind.target)
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        if os.path.isdir(source):
            target.mkdir()
        else:
            target.touch()
    linux.mount(source, str(target), flags=linux.BIND | linux.RECURSIVE)
    attributes = linux.NO_SUID if bind.target.startswith("/dev/") else _SAFE
    linux.restrict_mount(str(target), attributes | (0 if bind.writable else linux.READ_ONLY))


def _bind_beneath(source: str, bind: Bind) -> None:
    """Bind a folder without following any link.

    The target may lie inside an earlier bind, where a link can appear at any moment.
    """
    stage, target = Folder(Path(_STAGE)), bind.target.lstrip("/")
    with stage.directory(target, create=True) as covered:
        linux.mount(source, f"/proc/self/fd/{covered}", flags=linux.BIND | linux.RECURSIVE)
    with stage.directory(target) as mounted:
        linux.restrict_mount(f"/proc/self/fd/{mounted}", _SAFE | (0 if bind.writable else linux.READ_ONLY))


def _limit(spec: Spec) -> None:
    limits = {
        resource.RLIMIT_AS: spec.memory_mb << 20,
        resource.RLIMIT_FSIZE: spec.file_mb << 20,
        resource.RLIMIT_NOFILE: spec.descriptors,
        resource.RLIMIT_NPROC: spec.tasks,
        resource.RLIMIT_CORE: 0,
    }
    if not spec.memory_mb:
        del limits[resource.RLIMIT_AS]
    for kind, wanted in limits.items():
        hard = resource.getrlimit(kind)[1]
        most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(kind, (most, most))
