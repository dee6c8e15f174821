"""Snapshots, rollback, forks and status."""

import itertools
import os
from dataclasses import replace

import status as status_script
from timing import Command, compare, interleave, print_ratio

from .setting import Bench, file_name

ROUNDS = 15
# Late in git's order, so that the box leaves it alone.
UNTOUCHED = file_name(9_999)
APPEND = "git ls-files | head -n {} | while read -r name; do echo >>$name; done"


def snapshots(bench: Bench) -> None:
    """Git has one changed file to record in both cases, which is its best."""
    tree, unique = bench.tree(), itertools.count()

    def git() -> float:
        (tree / UNTOUCHED).write_text(f"{next(unique)}\n")
        return bench.shell(tree, "git add -A; git write-tree").time()

    def measure(cordon: Command, changed: int) -> None:
        cordon.plus("run", "--", "sh", "-ec", APPEND.format(changed)).output()
        cordon.plus("snapshot", "changed").output()
        os.sync()

        def rollback() -> float:
            cordon.plus("rollback", "base").time()
            return cordon.plus("rollback", "changed").time()

        def edit() -> float:
            return cordon.plus("run", "--", "sh", "-c", f"echo >>{file_name(1)}").time()

        ways = {
            "`snapshot`": (lambda: cordon.plus("snapshot", f"s{next(unique)}").time(), 0.05),
            "`rollback`": (rollback, 0.05),
            "`fork`": (lambda: cordon.plus("fork", f"f{next(unique)}").time(), 0.05),
            "a `run` that changes a file": (edit, 0.1),
        }
        peer, *costs = interleave(ROUNDS, git, *(way for way, _ in ways.values()))
        for (name, (_, target)), cost in zip(ways.items(), costs, strict=True):
            work = f"{name}, {changed:,} changed in the box"
            print_ratio(work, cost, "`git add -A; git write-tree`", peer, target)

    try:
        for changed in (1, 30_000):
            state = bench.make(f"state{changed}")
            measure(bench.cordon(tree, CORDON_STATE_DIR=str(state)), changed)
    finally:
        bench.shell(tree, "git reset -q --hard; sleep 1; git status").output()


def status(bench: Bench) -> None:
    status_script.measure(bench.cordon(bench.tree()), ROUNDS)


def git_status(bench: Bench) -> None:
    outside = bench.command(bench.tree(), "git", "status")
    inside = replace(outside, argv=[bench.options.cordon, "run", "--", *outside.argv])
    compare("`run -- git status`: a new mount", inside.time, "outside", outside.time, None, 9)
