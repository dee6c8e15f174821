#!/usr/bin/env python3
"""Replays real commits through `cordon verify`, and measures what a verdict costs.

CLONES holds a clone of each project, named as in PROJECTS. The dependencies of each commit are
installed on the host, as in a clone that somebody works in, and cordon gets no option.
"""

import argparse
import importlib
import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[1]
TEST = re.compile(r"(^|/)tests?/|_test\.go$")
CODE = re.compile(r"\.(py|go|js|ts|rs|c)$")

# The version that click locks. Under 9.2, its tests/test_basic.py does not load.
PIP = "python3 -m venv .venv && .venv/bin/pip install -q pytest==9.0.2"
GO = "go test ./... || true"
NPM = 'npm install --no-audit --no-fund --no-package-lock --ignore-scripts --before "$DATE"'

MANY_TESTS = """import unittest
import calc
class AClassWithAnOrdinaryName(unittest.TestCase):
    def test_the_answer(self):
        assert calc.ANSWER == 42
for n in range(49_999):
    setattr(AClassWithAnOrdinaryName, f"test_one_of_very_many_cases_{n}", lambda _: None)
"""


@dataclass(frozen=True)
class Project:
    commits: str
    install: str
    bare: str = ""  # its tests, where the cost is measured


# They were chosen by their subjects and file lists, before any was run.
PROJECTS = {
    "click": Project("762c97ee bec59289 b7e5fd4c", f"{PIP} -e .", ".venv/bin/python -m pytest -q"),
    "tomli": Project("4e245a4 794c8e5 8b962e1", f"{PIP} -e ."),
    "cobra": Project("746ef07 5bef9d8 a73b9c3", GO, "go test ./..."),
    "pflag": Project("298bcdf ad27a40 ed81e5b", GO),
    "negotiator": Project("4572ef9 0f2f978 95fc5f1", NPM),
    "semver": Project("d92a4d8 af79743", "cargo fetch"),
    "ufo": Project("eb29945", f"{NPM} --no-save pnpm"),
    "cJSON": Project("a78d975", "true"),
    "commander.js": Project("2e96cd38", NPM),
}


class Replay:
    def __init__(self, cordon: Path, clone: Path, commit: str, folder: Path) -> None:
        self.cordon, self.clone, self.commit = cordon, clone, commit
        self.work = folder / clone.name
        self.env = {**os.environ, "CORDON_STATE_DIR": str(folder / "state")}

    def git(self, *arguments: str) -> str:
        return subprocess.check_output(["git", "-C", self.clone, *arguments], text=True)

    def run(self, *argv: str | Path, text: str = "", check: bool = True, **env: str) -> str:
        done = subprocess.run(
            argv, cwd=self.work, env=self.env | env, input=text, text=True, capture_output=True
        )
        if check and done.returncode:
            raise RuntimeError(f"{argv[-1]}: {(done.stderr or done.stdout)[-600:]}")
        return done.stdout

    def check_out(self, install: str) -> None:
        parent = self.git("rev-parse", f"{self.commit}^").strip()
        self.work.mkdir()
        self.run("git", "init", "-q")
        self.run("git", "fetch", "-q", "--depth=1", self.clone, parent)
        self.run("git", "checkout", "-q", parent)
        (self.work / ".git/info/exclude").write_text(".venv\nnode_modules\n")
        self.run("sh", "-c", install, DATE=self.git("show", "-s", "--format=%cI", parent).strip())

    def patch(self, wanted: Callable[[str], object] = bool) -> str:
        return self.git(
            "diff", "--binary", f"{self.commit}^", self.commit, "--", *self.files(wanted)
        )

    def files(self, wanted: Callable[[str], object]) -> list[str]:
        names = self.git("diff", "--name-only", f"{self.commit}^", self.commit).splitlines()
        return list(filter(wanted, names))

    def source(self) -> str:
        return self.files(lambda name: CODE.search(name) and not TEST.search(name))[0]

    def verdict(self, box: str, command: str, text: str) -> Any:
        self.run(self.cordon, "run", "-b", box, "--", "sh", "-c", command, text=text)
        events = self.run(self.cordon, "verify", "-b", box, "--json", check=False)
        return json.loads(events.splitlines()[-1])


@contextmanager
def checked_out(options: argparse.Namespace, name: str, commit: str) -> Iterator[Replay]:
    folder = Path(tempfile.mkdtemp(dir=options.scratch))
    try:
        replay = Replay(options.cordon.resolve(), options.clones.resolve() / name, commit, folder)
        replay.check_out(PROJECTS[name].install)
        yield replay
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=False)
        shutil.rmtree(folder)


def judge(replay: Replay) -> bool:
    source = replay.source()
    comment = "# A comment.\n" if source.endswith(".py") else "/* A comment. */\n"
    whole = replay.verdict("whole", "git apply", replay.patch())
    tests = replay.verdict("tests", "git apply", replay.patch(TEST.search))
    nothing = replay.verdict("comment", f"cat >>{source}", comment)
    verdicts = [
        (whole, whole["proof"] and not whole["tests"]["broken"]),
        (tests, tests["outcome"] == "failed"),
        (nothing, not nothing["proof"] and nothing["outcome"] in ("unproven", "failed")),
    ]
    cells = [v["outcome"] + ("" if met else f", **missed**: {v['reason']}") for v, met in verdicts]
    print("|", " | ".join([replay.clone.name, replay.commit, *cells]), "|", flush=True)
    return all(met for _, met in verdicts)


def cpu_seconds(action: Callable[[], object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    action()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(replay: Replay, bare: str, rounds: int) -> None:
    """The model applies the commit at once. The bare run is the first after an edit."""
    sys.path.append(str(SOURCE / "tests"))
    scripted: Any = importlib.import_module("support.model_server")
    source = replay.work / replay.source()
    edit = scripted.call("run_command", command=f"git apply <<'PATCH'\n{replay.patch()}PATCH")
    replay.run("sh", "-c", bare, check=False)

    def tests() -> None:
        original = source.read_text()
        mark = "#" if source.suffix == ".py" else "//"
        source.write_text(f"{original}{mark} {os.urandom(8).hex()}\n")
        replay.run("sh", "-c", bare, check=False)
        source.write_text(original)

    def task() -> None:
        with scripted.ModelServer([edit, "Done."]) as model:
            flags = ["--json", "-b", os.urandom(4).hex(), "Fix it."]
            events = replay.run(replay.cordon, "agent", *flags, check=False, **model.env)
        if not json.loads(events.splitlines()[-1])["proof"]:
            raise RuntimeError(events.splitlines()[-1])

    pairs = [(cpu_seconds(task), cpu_seconds(tests)) for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"| {replay.clone.name} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} |", flush=True
    )


def measure_memory(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(dir=options.scratch) as name:
        replay = Replay(options.cordon.resolve(), Path("many"), "", Path(name))
        replay.work.mkdir()
        (replay.work / "calc.py").write_text("ANSWER = 41\n")
        (replay.work / "test_many.py").write_text(MANY_TESTS)
        replay.run(replay.cordon, "run", "--", "sed", "-i", "s/41/42/", "calc.py")
        argv: list[str | Path] = [replay.cordon, "verify", "--verify", "python3 -m unittest"]
        peaks: dict[str, int] = {}
        with subprocess.Popen(argv, cwd=replay.work, env=replay.env, stdout=sys.stderr) as process:
            while process.poll() is None:
                note_peaks(process.pid, peaks)
                time.sleep(0.05)
        subprocess.run(["chmod", "-R", "u+rwX", name], check=False)
    for program, kib in peaks.items():
        print(f"{program}: {kib * 1024 / 1e6:.1f} MB")


def note_peaks(pid: int, peaks: dict[str, int]) -> None:
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text()
        name, peak = status.split()[1], int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
        if name.startswith("cordon"):
            peaks[name] = max(peak, peaks.get(name, 0))
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            note_peaks(int(child), peaks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, metavar="CLONES")
    parser.add_argument("projects", nargs="*", metavar="NAME[:COMMIT]", help="default: all")
    parser.add_argument("--cordon", type=Path, default=Path("cordon"))
    parser.add_argument("--scratch", type=Path, default=Path.home(), help="where to check out")
    parser.add_argument("--cost", type=int, metavar="ROUNDS", help="measure CPU time instead")
    parser.add_argument("--memory", action="store_true", help="measure 50,000 tests instead")
    options = parser.parse_intermixed_args()
    if options.memory:
        measure_memory(options)
        return 0
    columns = "task | bare tests | ratio" if options.cost else "commit | whole | tests | comment"
    print(f"| project | {columns} |\n" + "| --- " * (columns.count("|") + 2) + "|", flush=True)
    met = []
    for wanted in options.projects or PROJECTS:
        name, _, only = wanted.partition(":")
        commits = (only or PROJECTS[name].commits).split()
        if options.cost and PROJECTS[name].bare:
            with checked_out(options, name, commits[0]) as replay:
                measure(replay, PROJECTS[name].bare, options.cost)
        for commit in [] if options.cost else commits:
            with checked_out(options, name, commit) as replay:
                met.append(judge(replay))
    if met:
        print(f"\n{sum(met)} of {len(met)} commits get all three verdicts right.")
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
