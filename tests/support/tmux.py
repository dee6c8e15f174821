"""A shell in a tmux of the test's own, whose screen can be read as a person would see it."""

import os
import re
import shlex
import subprocess
import time
from pathlib import Path

from .project import CORDON, PATIENCE, SANITIZED, need

SHELL_PROMPT = "shell$"


class Tmux:
    def __init__(self, project, columns=80, rows=24, env=None):
        need("tmux")
        self.project = project
        # A socket's path may have only about 100 bytes, so it is relative.
        self.options = {"cwd": project.scratch, "env": {"PS1": f"{SHELL_PROMPT} ", **(env or {})}}
        size = ("-x", str(columns), "-y", str(rows))
        self.run("new-session", "-d", *size, "-c", project.root, "exec sh -i")
        self.pid, self.tty = self.ask("#{pane_pid} #{pane_tty}").split()
        self.expect(SHELL_PROMPT)

    def run(self, *argv, **options):
        tmux = ("tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket")
        return self.project.host(*tmux, *argv, **self.options, **options).stdout

    def ask(self, format):
        return self.run("display-message", "-p", format).strip()

    def screen(self, *flags):
        """With the scrollback."""
        text = self.run("capture-pane", "-p", "-S", "-", *flags).rstrip()
        assert not SANITIZED or not re.search("Sanitizer|runtime error", text), text
        return text

    def rows(self):
        return self.screen().splitlines()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition(text := self.screen()):
            assert time.monotonic() < deadline, text
            time.sleep(0.02)
        return text

    def expect(self, words, count=1):
        """Waits for them, wherever the rows break."""
        squeezed = re.sub(r"\s", "", words)
        return self.until(lambda text: re.sub(r"\s", "", text).count(squeezed) >= count)

    def press(self, *keys):
        self.run("send-keys", *keys)

    def type(self, text):
        self.press("-l", "--", text)

    def enter(self, text):
        self.type(text + "\r")

    def paste(self, text):
        self.run("load-buffer", "-", input=text)
        self.run("paste-buffer", "-p")

    def idle(self, draft=""):
        """Waits until the agent is ready, and has this on its one row of input."""
        prompt = re.escape(f"> {draft}".rstrip())
        return self.until(lambda text: re.search(rf"\n\n{prompt}\n.*% of \d+k.*\Z", text))

    def start(self, *flags):
        self.enter(shlex.join([str(CORDON), "agent", *flags]) + '; echo "status $?"')
        return self.idle()

    def say(self, text, reply, count=1, draft=""):
        self.enter(text)
        self.expect(reply, count)
        return self.idle(draft)

    def modes(self):
        return subprocess.check_output(["stty", "-g", "-F", self.tty])

    def processes(self):
        """The front end and the engine."""
        found = [self.pid]
        for _ in range(2):
            found.append(
                Path(f"/proc/{found[-1]}/task/{found[-1]}/children").read_text().split()[0]
            )
        return [int(pid) for pid in found[1:]]

    def close(self):
        self.run("kill-server", status=None)


def has_ended(pid):
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (ProcessLookupError, FileNotFoundError):
        return True
