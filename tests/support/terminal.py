"""A real pty, with a program on it as the leader of its session."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time

from .project import CORDON, PATIENCE, wait_for


class Terminal:
    def __init__(self, project, *argv, controlling=True, env=None, **streams):
        self.master, self.slave = pty.openpty()
        self.resize(24, 80)
        self.initial = self.modes()
        self.screen = b""
        self.seen = 0
        self.process = subprocess.Popen(
            ["setsid", *(["--ctty"] if controlling else []), *argv],
            cwd=project.root,
            env={**project.env, "TERM": "xterm", "CORDON": str(CORDON), **(env or {})},
            **{"stdin": self.slave, "stdout": self.slave, "stderr": self.slave, **streams},
        )
        project.started.append(self.process)

    def modes(self):
        return termios.tcgetattr(self.slave)

    def is_raw(self):
        return not self.modes()[3] & termios.ICANON

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read(self, seconds=0.02):
        while select.select([self.master], [], [], seconds)[0]:
            self.screen += os.read(self.master, 1 << 16)
            seconds = 0

    def expect(self, text):
        """Waits for the text, and returns what came between the last one and it."""
        deadline = time.monotonic() + PATIENCE
        while (found := self.screen.find(text.encode(), self.seen)) < 0:
            assert time.monotonic() < deadline, f"no {text!r} in {self.screen[-2000:]!r}"
            self.read()
        before, self.seen = self.screen[self.seen : found], found + len(text.encode())
        return before.decode(errors="replace")

    def wait(self):
        wait_for(lambda: self.read() or self.process.poll() is not None, "the program to end")
        self.read(0)
        return self.process.returncode

    def close(self):
        os.close(self.master)
        os.close(self.slave)
