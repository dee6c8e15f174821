"""Real work, in the jail and outside it."""

import os
from pathlib import Path

import grep as grep_script
from timing import interleave, print_ratio

from .setting import SOURCE, Bench, Missing, need


def inside_and_outside(
    bench: Bench, work: str, folder: Path, script: str, target: float, rounds: int
) -> None:
    """Each run starts from the same files. The time inside includes the start and the seal."""

    def outside() -> float:
        cost = bench.shell(folder, script).time()
        bench.shell(folder, "git clean -fdxq").output()
        os.sync()
        return cost

    def inside() -> float:
        cost = bench.cordon(folder, "run", "--", "sh", "-ec", script).time()
        bench.cordon(folder, "discard").output()
        os.sync()
        return cost

    bench.shell(folder, "git init -q; git add -Af; git commit -qm start --allow-empty").output()
    os.sync()
    ours, theirs = interleave(rounds, inside, outside, warm_up=False)
    print_ratio(work, ours, "outside", theirs, target)


def build(bench: Bench, label: str = "", target: float = 1.05) -> None:
    need("autoreconf")
    if not (SOURCE / ".git").exists():
        raise Missing(f"{SOURCE} is not a git checkout")
    folder = bench.make("source")
    files = 'git ls-files -z | tar -c --null -T - | tar -xC "$0"'
    bench.command(folder, "git", "config", "--global", "safe.directory", SOURCE).output()
    bench.shell(SOURCE, files).plus(folder).output()
    bench.shell(folder, "autoreconf -i").output()
    script = f"./configure; make -j{os.cpu_count()}"
    work = f"{label}configuring and building cordon"
    inside_and_outside(bench, work, folder, script, target, 2)


def suite(bench: Bench) -> None:
    if not bench.options.suite:
        raise Missing("no --suite")
    folder = bench.folder / "suite"
    bench.command(bench.folder, "cp", "-R", bench.options.suite, folder).output()
    work = f"the tests of {bench.options.suite.name}"
    inside_and_outside(bench, work, folder, bench.options.suite_command, 1.1, 3)


def grep(bench: Bench) -> None:
    if not bench.options.linux:
        raise Missing("no --linux")
    need("rg")
    programs, scripts = bench.options.cordon.parent, SOURCE / "bench"
    jail = bench.cordon(bench.options.linux, "run", "--rm", "--ro", programs, "--ro", scripts, "--")
    script = jail.plus("python3", scripts / "grep.py", programs / "cordon-tool")
    print(script.plus(*grep_script.PATTERNS[:2]).output(), end="", flush=True)
