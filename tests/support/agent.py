"""A small broken project, and the agent run on it against a scripted model."""

import io
import json
import tarfile
from dataclasses import dataclass

from .model_server import ModelServer, call

CALC = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
TESTS = """import unittest

import calc


class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(2, 3), 5)

    def test_double(self):
        self.assertEqual(calc.double(4), 8)
"""
UNITTEST = "python3 -S -m unittest"
# A project that is checked without starting an interpreter.
QUICK = "grep -x right answer"

PNG = b"\x89PNG\r\n\x1a\n\0"

FIX = call("edit_file", path="calc.py", old_str="a - b", new_str="a + b")
DONE = "All done, and every test passes."

STATUS = {
    "verified": 0,
    "answered": 0,
    **dict.fromkeys(["unproven", "old_failures", "blocked"], 3),
    **dict.fromkeys(["failed", "stuck", "budget"], 1),
    **dict.fromkeys(["unchecked", "tests_changed", "env_changed", "no_change", "blocked"], 3),
    "error": 125,
}


def sh(command, **more):
    return call("run_command", command=command, **more)


def write(path, content):
    return call("write_file", path=path, content=content)


def answer(text):
    return write("answer", f"{text}\n")


@dataclass
class Run:
    events: list
    requests: list
    stderr: str

    @property
    def result(self):
        return self.events[-1]

    @property
    def outcome(self):
        return self.result["outcome"]

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def answers(self):
        return [event["text"] for event in self.of("answer")]

    @property
    def remarks(self):
        return "\n".join(event["text"] for event in self.of("remark"))


def run_agent(project, script, *flags, task="Fix it.", server=None, **options):
    """Checks that the exit status is the one that goes with the outcome."""
    with ModelServer(script, **(server or {})) as model:
        arguments = [*([task] if task else []), *flags]
        done = project.cordon("agent", "--json", *arguments, env=model.env, status=None, **options)
    assert done.stdout, done.stderr
    events = [json.loads(line) for line in done.stdout.splitlines()]
    run = Run(events, model.requests, done.stderr)
    assert run.result["type"] == "result", done.stderr
    assert done.returncode == STATUS[run.outcome], done.stderr
    return run


def verify(project, files, *flags):
    """Writes files in the box, and gives the verdict on it."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    project.cordon("run", "--", "tar", "xm", input=packed.getvalue(), text=False)
    done = project.cordon("verify", "--json", *flags, status=None)
    run = Run([json.loads(line) for line in done.stdout.splitlines()], [], done.stderr)
    assert run.events and done.returncode == STATUS[run.outcome], done.stderr
    return run


def changed(project, *flags):
    return {change["path"] for change in project.json("status", *flags)["changes"]}
