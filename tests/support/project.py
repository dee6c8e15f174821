"""A scratch home, workspace and state folder, and the built cordon to run on them."""

import json
import os
import shutil
import stat
import subprocess
import time
from pathlib import Path

import pytest

from support import tiers

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CORDON_TEST_BUILD", SOURCE))
CORDON = Path(os.environ.get("CORDON_TEST_PROGRAM", BUILD / "cordon"))
SANITIZED = bool(os.environ.get("CORDON_TEST_SANITIZED"))
# Only there to end a hang; no test depends on how long something takes.
PATIENCE = 120 * float(os.environ.get("CORDON_TEST_SLOWNESS", "1"))


def need(*programs, path=None):
    for program in programs:
        if not shutil.which(program, path=path):
            pytest.skip(f"{program} is not installed")


def wait_for(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def tree(root, skip=()):
    """Maps each path below root to its type, mode and content."""
    found = {}
    for folder, folders, files in os.walk(root):
        for name in folders + files:
            path = Path(folder, name)
            relative = str(path.relative_to(root))
            mode = path.lstat().st_mode
            if relative in skip:
                folders[:] = [other for other in folders if other != name]
            elif stat.S_ISLNK(mode):
                found[relative] = ("link", os.readlink(path))
            elif stat.S_ISREG(mode):
                found[relative] = ("file", stat.S_IMODE(mode), path.read_bytes())
            else:
                found[relative] = ("folder" if stat.S_ISDIR(mode) else "other", stat.S_IMODE(mode))
    return found


class Project:
    def __init__(self, scratch, tier=tiers.CHOSEN):
        self.scratch = scratch
        self.home = scratch / "home"
        self.root = self.home / "project"
        self.state = self.home / ".local/state/cordon"
        self.root.mkdir(parents=True)
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.org\n")
        self.env = {
            "HOME": str(self.home),
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/sh",
        }
        self.env.update({k: v for k, v in os.environ.items() if k.endswith("SAN_OPTIONS")})
        if tier:
            self.env["CORDON_TIER"] = tier
        self.started = []

    def write(self, files, root=None):
        for name, content in files.items():
            path = (root or self.root) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_text()

    def _options(self, env, options):
        merged = {k: v for k, v in {**self.env, **(env or {})}.items() if v is not None}
        text = {"encoding": "utf-8", "errors": "surrogateescape"}
        return {
            "cwd": self.root,
            "env": merged,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            **(text if options.pop("text", True) else {}),
            **options,
        }

    def host(self, *argv, status=0, env=None, **options):
        """Runs a program outside the jail. status=None takes any; None in env unsets."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("timeout", PATIENCE)
        result = subprocess.run(argv, check=False, **self._options(env, options))
        report = f"{argv} gave {result.returncode}\n{result.stdout}\n{result.stderr}"
        assert status is None or result.returncode == status, report
        for mark in ("Sanitizer:", ": runtime error: "):
            assert not SANITIZED or mark not in str(result.stderr), report
        return result

    def cordon(self, *args, **options):
        return self.host(CORDON, *args, **options)

    def json(self, *args, **options):
        return json.loads(self.cordon(args[0], "--json", *args[1:], **options).stdout)

    def sh(self, script, *flags, **options):
        """Runs a script in the jail and returns its output."""
        return self.cordon("run", *flags, "--", "sh", "-ec", script, **options).stdout

    def start(self, *args, env=None, **options):
        """Starts cordon without waiting. It is killed when the test ends."""
        options.setdefault("stdin", subprocess.PIPE)
        process = subprocess.Popen([CORDON, *args], **self._options(env, options))
        self.started.append(process)
        return process

    def git(self, *args, **options):
        return self.host("git", *args, **options).stdout

    def commit(self, message):
        self.git("add", "-A")
        self.git("commit", "-q", "-m", message)

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
