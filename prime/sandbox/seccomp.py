"""A seccomp filter that closes the parts of the kernel that no sandboxed program needs."""

import ctypes
import errno
import platform
import socket
import struct

from prime.sandbox import linux

_AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# Each call's number on x86_64 and on aarch64.
_REFUSED = {
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "mount": (165, 40),
    "umount2": (166, 39),
    "pivot_root": (155, 41),
    "chroot": (161, 51),
    "unshare": (272, 97),
    "setns": (308, 268),
    "open_by_handle_at": (304, 265),
    "add_key": (248, 217),  # The session keyring is inherited, and no namespace hides it.
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "syslog": (103, 116),
    "kexec_load": (246, 104),
    "init_module": (175, 105),
    "finit_module": (313, 273),
    "memfd_create": (319, 279),  # These two would hold memory that no limit counts.
    "shmget": (29, 194),
    **{name: (n, n) for n, name in enumerate(["io_uring_setup", "io_uring_enter", "io_uring_register"], 425)},
    **{name: (n, n) for n, name in enumerate(["open_tree", "move_mount", "fsopen", "fsconfig", "fsmount"], 428)},
    "pidfd_getfd": (438, 438),
    "mount_setattr": (442, 442),
}
_NEW_PROGRAMS = {"execve": (59, 221), "execveat": (322, 281), "fork": (57, None), "vfork": (58, None)}
# Which argument is the mode. A set-id file in a shared folder would outlive the sandbox.
_SETS_MODE = {
    "chmod": ((90, None), 1),
    "fchmod": ((91, 52), 1),
    "fchmodat": ((268, 53), 2),
    "fchmodat2": ((452, 452), 2),
    "creat": ((85, None), 1),
    "open": ((2, None), 2),
    "openat": ((257, 56), 3),
    "mknod": ((133, None), 1),
    "mknodat": ((259, 33), 2),
}
# An extended attribute of a folder would hold data that no label and no undo knows of.
_SETS_ATTRIBUTE = {"setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463)}
_SET_ID = 0o6000
_CLONE, _CLONE3, _SOCKET, _PRCTL, _OPENAT2 = (56, 220), (435, 435), (41, 198), (157, 167), (437, 437)
_CLONE_THREAD, _CLONE_NAMESPACES, _X32 = 0x10000, 0x7E020000, 0x40000000

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT = 0, 4, 16

Instruction = tuple[int, int, int, int]  # Code, skip if true, skip if false, operand.
_ALLOW: Instruction = (_RETURN, 0, 0, 0x7FFF0000)


def _fail(number: int = errno.EPERM) -> Instruction:
    return _RETURN, 0, 0, 0x50000 | number


def program(machine: str, *, children: bool, network: bool) -> list[Instruction]:
    column = list(_AUDIT_ARCH).index(machine)

    def on(call: tuple[int, int | None], *body: Instruction) -> list[Instruction]:
        number = call[column]
        return [] if number is None else [(_IF_EQUAL, 0, len(body), number), *body]

    def without_set_id(call: tuple[int, int | None], mode: int) -> list[Instruction]:
        return on(call, (_LOAD, 0, 0, _FIRST_ARGUMENT + 8 * mode), (_IF_ANY_BIT, 0, 1, _SET_ID), _fail(), _ALLOW)

    argument: Instruction = (_LOAD, 0, 0, _FIRST_ARGUMENT)
    families = [socket.AF_UNIX]
    if network or children:
        families += [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK]
    known_family = [(_IF_EQUAL, len(families) - index, 0, int(f)) for index, f in enumerate(families)]
    only_threads = [] if children else [(_IF_ANY_BIT, 1, 0, _CLONE_THREAD), _fail()]
    refused = [*_REFUSED.values(), *([] if children else _NEW_PROGRAMS.values())]
    return [
        *[(_LOAD, 0, 0, _ARCH), (_IF_EQUAL, 1, 0, _AUDIT_ARCH[machine]), _fail()],
        *[(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32), _fail()],
        *(step for call in refused for step in on(call, _fail())),
        *(step for call in _SETS_ATTRIBUTE.values() for step in on(call, _fail(errno.EOPNOTSUPP))),
        *on(_CLONE3, _fail(errno.ENOSYS)),  # A filter cannot read its flags, so libc must fall back to clone.
        *on(_OPENAT2, _fail(errno.ENOSYS)),  # Likewise.
        *(step for call, mode in _SETS_MODE.values() for step in without_set_id(call, mode)),
        *on(_CLONE, argument, (_IF_ANY_BIT, 0, 1, _CLONE_NAMESPACES), _fail(), *only_threads, _ALLOW),
        *on(_SOCKET, argument, *known_family, _fail(errno.EAFNOSUPPORT), _ALLOW),
        *on(_PRCTL, argument, (_IF_EQUAL, 0, 1, linux.SET_DEATH_SIGNAL), _fail(), _ALLOW),
        _ALLOW,
    ]


def install(*, children: bool, network: bool) -> None:
    steps = program(platform.machine(), children=children, network=network)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    linux.prctl(linux.SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(code)))
