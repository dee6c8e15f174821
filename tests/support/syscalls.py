"""Raw system calls and seccomp filters. It also runs as a program, in a jail or around cordon.

syscalls.py call 'NAME ARG...'...    prints each call's errno by name, or ok
syscalls.py refuse NAME... -- CMD    runs a command under a filter, as a container would
syscalls.py docker -- CMD            the same, with the refusals of Docker's default

CORDON_TEST_DOCKER_PROFILE names Docker's own default.json, to take the place of that short list.
"""

import ctypes
import errno
import json
import os
import signal
import sys

libc = ctypes.CDLL(None, use_errno=True)
seccomp = ctypes.CDLL("libseccomp.so.2")
ALLOW, ERRNO = 0x7FFF0000, 0x50000
OPERATORS = {name: n for n, name in enumerate(["NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"], 1)}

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


class Comparison(ctypes.Structure):
    _fields_ = [
        ("arg", ctypes.c_uint),
        ("op", ctypes.c_uint),
        ("first", ctypes.c_uint64),
        ("second", ctypes.c_uint64),
    ]


def load(default, rules):
    """A rule is an action, a call's name and a list of comparisons."""
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(default))
    for action, name, tests in rules:
        array = (Comparison * len(tests))(*tests)
        added = seccomp.seccomp_rule_add_array(context, action, number(name), len(tests), array)
        assert added == 0, name
    assert seccomp.seccomp_load(context) == 0


def refusal(text):
    """A name with ':MASK' is refused only where its first argument has those bits."""
    name, _, mask = text.partition(":")
    tests = [(0, OPERATORS["MASKED_EQ"], int(mask, 0), int(mask, 0))] if mask else []
    return ERRNO | (errno.ENOSYS if name == "clone3" else errno.EPERM), name, tests


def load_profile(path):
    """As an engine does for a container without capabilities, on x86-64."""
    with open(path) as file:
        profile = json.load(file)
    rules = []
    for rule in profile["syscalls"]:
        needs = rule.get("includes", {})
        if needs.get("caps") or "amd64" not in needs.get("arches", ["amd64"]):
            continue
        action = ALLOW if rule["action"] == "SCMP_ACT_ALLOW" else ERRNO | rule["errnoRet"]
        tests = [
            (arg["index"], OPERATORS[arg["op"][9:]], arg["value"], arg.get("valueTwo", 0))
            for arg in rule.get("args", [])
        ]
        rules += [(action, name, tests) for name in rule["names"] if number(name) >= 0]
    load(ERRNO | profile["defaultErrnoRet"], rules)


if __name__ == "__main__":
    mode, *words = sys.argv[1:]
    if mode == "call":
        print(*map(call, words), sep="\n")
    else:
        split = words.index("--")
        if mode == "docker" and (profile := os.environ.get("CORDON_TEST_DOCKER_PROFILE")):
            load_profile(profile)
        else:
            load(ALLOW, map(refusal, DOCKER if mode == "docker" else words[:split]))
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored, signal.SIG_DFL)
        os.execvp(words[split + 1], words[split + 1 :])
