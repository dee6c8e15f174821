"""A jail that keeps running while a test works on both sides of it."""

import fcntl
import os
import signal
from pathlib import Path

from . import processes
from .project import PATIENCE, wait_for

# Prints "EVENT PATH" for a tree, and like real watchers enters a folder when it hears it made.
WATCHER = """
import ctypes, os, struct
libc = ctypes.CDLL(None)
fd, folders = libc.inotify_init(), {}
def watch(top):
    for folder, _, files in os.walk(top):
        folders[libc.inotify_add_watch(fd, folder.encode(), 0x3C2)] = folder
        for name in files:
            print("found", os.path.join(folder, name)[2:], flush=True)
watch(".")
print("ready", flush=True)
while data := os.read(fd, 1 << 16):
    while data:
        wd, mask, _, size = struct.unpack_from("iIII", data)
        path = os.path.join(folders.get(wd, ""), data[16 : 16 + size].rstrip(b"\\0").decode())
        data = data[16 + size :]
        if mask & 0x40000000 and mask & 0x180:
            watch(path)
        print("gone" if mask & 0x240 else "saved", path[2:], flush=True)
"""


class Shell:
    """A shell in the box's jail. Unlike a new command, it does not wait for the host's saves."""

    def __init__(self, project, *flags):
        loop = 'echo .; while read -r line; do (eval "$line") 2>&1; printf "\\n.\\n"; done'
        self.process = project.start("run", *flags, "--", "sh", "-c", loop)
        assert self.process.stdout.readline() == ".\n", self.process.communicate()

    def __call__(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        return "".join(iter(self.read_line, ".\n"))[:-1]

    def read_line(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line

    def wait_for(self, line, output):
        wait_for(lambda: self(line) == output, f"`{line}` to print {output!r}")

    def close(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0


class Watcher:
    def __init__(self, project):
        self.process = project.start("run", "--", "python3", "-ISc", WATCHER)
        self.hear("ready")

    def hear(self, *wanted):
        """Reads up to one of these lines."""
        while (line := self.process.stdout.readline()).strip() not in wanted:
            assert line, self.process.stderr.read()


def save(project, name, text):
    """As most editors do."""
    project.write({f"{name}.swap": text})
    (project.root / f"{name}.swap").rename(project.root / name)


def stop_watching(project, cordon):
    """Suspends the process that watches the host, at a moment when it has no journal locked."""
    (pid,) = (
        pid
        for pid in processes.children(cordon.pid)
        if Path(f"/proc/{pid}/comm").read_text() == "cordon\n"
    )
    (lock,) = project.state.glob("workspaces/*/boxes/default/lock")
    with lock.open("r+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX, 1, 1)
        os.kill(pid, signal.SIGSTOP)
        wait_for(lambda: processes.state(pid) == "T")
    return pid
