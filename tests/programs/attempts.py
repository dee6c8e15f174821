"""Tries each way to reach something, and prints as JSON how each went: "ok" or an errno's name.

attempts.py GROUP TARGETS    TARGETS is a JSON object, and names only what the test has set up
"""

import ctypes
import errno
import fcntl
import json
import os
import resource
import signal
import socket
import struct
import sys

libc = ctypes.CDLL(None, use_errno=True)
seccomp = ctypes.CDLL("libseccomp.so.2")
AT_FDCWD, FS_IOC_GETFLAGS, FS_IOC_SETFLAGS, FS_NODUMP_FL = -100, 0x80086601, 0x40086602, 0x40
FIOSETOWN, F_SETOWN_EX, F_OWNER_PID, IPC_STAT = 0x8901, 15, 1, 2


def syscall(name, *args):
    libc.syscall.restype = ctypes.c_long
    values = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    result = libc.syscall(seccomp.seccomp_syscall_resolve_name(name.encode()), *values)
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def read(path):
    with open(path, "rb") as file:
        return file.read(1)


def reading(secret, folder, original):
    os.symlink(secret, "link")
    return {
        "a file of the home": lambda: read(secret),
        "its folder": lambda: os.listdir(folder),
        "through a link": lambda: read("link"),
        "through /proc": lambda: read(f"/proc/self/root{secret}"),
        "through a hard link": lambda: os.link(secret, "hard"),
        "for ioctls alone": lambda: os.open(secret, 3),
        "the workspace's original": lambda: read(original),
    }


def changing(path):
    """The jail may read the file."""
    fd, folder = os.open(path, os.O_RDONLY), os.open(os.path.dirname(path), os.O_RDONLY)
    name, ids = os.path.basename(path), (os.getuid(), os.getgid())
    os.symlink(path, "link")

    def set_flag():
        (flags,) = struct.unpack("i", fcntl.ioctl(fd, FS_IOC_GETFLAGS, b"\0" * 4))
        fcntl.ioctl(fd, FS_IOC_SETFLAGS, struct.pack("i", flags | FS_NODUMP_FL))

    how = struct.pack("QQQ", os.O_RDONLY | os.O_TRUNC, 0, 0)
    return {
        "write": lambda: os.write(os.open(path, os.O_WRONLY), b"x"),
        "reopen": lambda: os.open(f"/proc/self/fd/{fd}", os.O_RDWR),
        "truncate": lambda: os.truncate(path, 1),
        "open to truncate": lambda: os.open(path, os.O_RDONLY | os.O_TRUNC),
        "openat2": lambda: syscall("openat2", AT_FDCWD, path.encode(), how, len(how)),
        "chmod": lambda: os.chmod(path, 0o600),
        "fchmod": lambda: os.fchmod(fd, 0o600),
        "fchmodat": lambda: os.chmod(name, 0o600, dir_fd=folder),
        "chmod through a link": lambda: os.chmod("link", 0o600),
        "chmod through /proc": lambda: os.chmod(f"/proc/self/fd/{fd}", 0o600),
        "chmod through ..": lambda: os.chmod(os.path.relpath(path), 0o600),
        "chown": lambda: os.chown(path, *ids),
        "lchown": lambda: os.lchown(path, *ids),
        "fchown": lambda: os.fchown(fd, *ids),
        "fchownat": lambda: os.chown(name, *ids, dir_fd=folder),
        "utimensat": lambda: os.utime(path, (1, 1)),
        "futimens": lambda: os.utime(fd, (1, 1)),
        "setxattr": lambda: os.setxattr(path, "user.a", b"1"),
        "lsetxattr": lambda: os.setxattr(path, "user.b", b"1", follow_symlinks=False),
        "fsetxattr": lambda: os.setxattr(fd, "user.c", b"1"),
        "removexattr": lambda: os.removexattr(path, "user.kept"),
        "inode flags": set_flag,
        "a new file": lambda: os.open(f"{path}.new", os.O_CREAT),
        "rename": lambda: os.rename(path, f"{path}.moved"),
    }


def connecting(port, udp_port, stream, datagram, abstract, place):
    address, unix = ("127.0.0.1", port), socket.AF_UNIX
    os.symlink(stream, "link")
    return {
        "TCP": lambda: socket.create_connection(address),
        "TCP to the wildcard": lambda: socket.create_connection(("0.0.0.0", port)),
        "TCP Fast Open": lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, address),
        "UDP": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", udp_port)),
        "a socket's path": lambda: socket.socket(unix).connect(stream),
        "through a link": lambda: socket.socket(unix).connect("link"),
        "an abstract name": lambda: socket.socket(unix).connect(f"\0{abstract}"),
        "a datagram": lambda: socket.socket(unix, socket.SOCK_DGRAM).sendto(b"x", datagram),
        "a socket among the host's files": lambda: socket.socket(unix).bind(place),
    }


def pair(datagram):
    ends = socket.socketpair(type=socket.SOCK_DGRAM)
    return {"a datagram from a pair": lambda: ends[0].sendto(b"pair", datagram)}


def meddling(pid, segment):
    """The process ignores SIGWINCH, and leads a group of its own."""
    number, end = signal.SIGWINCH, socket.socketpair()[0]
    info = struct.pack("iii", number, 0, -1).ljust(128, b"\0")
    return {
        "kill": lambda: os.kill(pid, number),
        "its group": lambda: os.killpg(pid, number),
        "tkill": lambda: syscall("tkill", pid, number),
        "tgkill": lambda: syscall("tgkill", pid, pid, number),
        "sigqueue": lambda: syscall("rt_sigqueueinfo", pid, number, info),
        "a pidfd": lambda: signal.pidfd_send_signal(os.pidfd_open(pid), number),
        "FIOSETOWN": lambda: fcntl.ioctl(end, FIOSETOWN, struct.pack("i", pid)),
        "prlimit": lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
        "its priority": lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
        "its group's priority": lambda: os.setpriority(os.PRIO_PGRP, pid, 19),
        "its I/O priority": lambda: syscall("ioprio_set", 1, pid, 3 << 13),
        "its CPUs": lambda: os.sched_setaffinity(pid, os.sched_getaffinity(0)),
        "its scheduler": lambda: os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0)),
        "its variables": lambda: read(f"/proc/{pid}/environ"),
        "its descriptors": lambda: os.readlink(f"/proc/{pid}/fd/0"),
        "attach its segment": lambda: syscall("shmat", segment, 0, 0),
        "its memory segment": lambda: syscall("shmctl", segment, IPC_STAT, b"\0" * 512),
        "shedding the mark": lambda: resource.setrlimit(10, (1, 1)),
    }


def owning(pid):
    """Each would send the process a SIGIO."""

    def notify(set_owner):
        ours, theirs = socket.socketpair()
        set_owner(ours)
        fcntl.fcntl(ours, fcntl.F_SETFL, os.O_ASYNC)
        theirs.send(b"x")

    owner = struct.pack("ii", F_OWNER_PID, pid)
    return {
        "F_SETOWN": lambda: notify(lambda end: fcntl.fcntl(end, fcntl.F_SETOWN, pid)),
        "F_SETOWN_EX": lambda: notify(lambda end: fcntl.fcntl(end, F_SETOWN_EX, owner)),
    }


def sharing(terminal, memory):
    return {
        "another terminal": lambda: os.open(terminal, os.O_RDWR | os.O_NOCTTY),
        "shared memory": lambda: os.open(memory, os.O_RDWR),
        "reading it": lambda: read(memory),
        "removing it": lambda: os.unlink(memory),
    }


def outcome(attempt):
    try:
        attempt()
    except OSError as error:
        return errno.errorcode[error.errno]
    except ValueError:  # how resource reports EPERM
        return "EPERM"
    return "ok"


if __name__ == "__main__":
    attempts = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    print(json.dumps({name: outcome(attempt) for name, attempt in attempts.items()}))
