"""Raw system calls and seccomp filters. It also runs as a program, in a jail or around cordon.

syscalls.py call 'NAME ARG...'...    prints each call's errno by name, or ok
syscalls.py refuse NAME... -- CMD    runs a command under a filter, as a container would
syscalls.py docker -- CMD            the same, with the refusals of Docker's default
"""

import ctypes
import errno
import os
import sys

libc = ctypes.CDLL(None, use_errno=True)
seccomp = ctypes.CDLL("libseccomp.so.2")
ALLOW, ERRNO = 0x7FFF0000, 0x50000

NAMESPACE_FLAGS = (0x80, 0x20000, *(1 << bit for bit in range(25, 31)))
PRIVILEGED = """unshare setns clone3 mount umount2 pivot_root open_tree move_mount fsopen fsconfig
    fsmount fspick mount_setattr sethostname pidfd_getfd kcmp process_madvise bpf perf_event_open
    userfaultfd io_uring_setup fanotify_init open_by_handle_at keyctl add_key request_key"""
DOCKER = PRIVILEGED.split() + [f"clone:{flag}" for flag in NAMESPACE_FLAGS]


def number(name):
    return (
        int(name, 0) if name[0].isdigit() else seccomp.seccomp_syscall_resolve_name(name.encode())
    )


def call(text):
    name, *args = text.split()
    values = [number(name), *(int(arg, 0) for arg in args), 0, 0, 0, 0, 0, 0][:7]
    failed = libc.syscall(*map(ctypes.c_ulong, values)) == -1
    return errno.errorcode[ctypes.get_errno()] if failed else "ok"


def landlock_abi():
    return libc.syscall(*map(ctypes.c_long, [number("landlock_create_ruleset"), 0, 0, 1]))


def refuse(names):
    """A name with ':MASK' is refused only where its first argument has those bits."""
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))

    class Comparison(ctypes.Structure):
        _fields_ = [
            ("arg", ctypes.c_uint),
            ("op", ctypes.c_uint),
            ("mask", ctypes.c_uint64),
            ("value", ctypes.c_uint64),
        ]

    for text in names:
        name, _, mask = text.partition(":")
        bits = int(mask or "0", 0)
        masked_equal = Comparison(0, 7, bits, bits)
        code = errno.ENOSYS if name == "clone3" else errno.EPERM
        added = seccomp.seccomp_rule_add_array(
            context, ERRNO | code, number(name), int(bool(mask)), ctypes.byref(masked_equal)
        )
        assert added == 0
    assert seccomp.seccomp_load(context) == 0


if __name__ == "__main__":
    mode, *words = sys.argv[1:]
    if mode == "call":
        print(*map(call, words), sep="\n")
    else:
        split = words.index("--")
        refuse(DOCKER if mode == "docker" else words[:split])
        os.execvp(words[split + 1], words[split + 1 :])
