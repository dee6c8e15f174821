"""The Landlock tier, whose starts grow with the workspace."""

import itertools
import os
import shutil
from dataclasses import replace
from pathlib import Path

from timing import Command, compare, print_row

from . import work
from .setting import Bench

FILES = 10_000


def starts(bench: Bench) -> None:
    tree, unique = bench.tree(FILES), itertools.count()
    bench.env["CORDON_TIER"] = "landlock"

    def settled(command: Command) -> float:
        os.sync()
        return command.time()

    def first() -> float:
        state = bench.make(f"state{next(unique)}")
        return settled(bench.cordon(tree, "run", "--", "true", CORDON_STATE_DIR=str(state)))

    def copy() -> float:
        return settled(bench.command(tree, "cp", "-a", tree, bench.folder / f"copy{next(unique)}"))

    compare(f"Landlock: the first `run -- true`, {FILES:,} files", first, "`cp -a`", copy, 1.5, 5)
    later, status = bench.cordon(tree, "run", "--", "true"), bench.command(tree, "git", "status")
    compare("Landlock: a later one", later.time, "`git status`", status.time, 2, 31)

    landrun = shutil.which("landrun")
    if not landrun:
        print_row("Landlock: beside landrun", "not measured: landrun is not on PATH")
        return
    grants: list[str | Path] = ["--best-effort", "--rox", "/usr", "--ro", "/etc", "--rw", tree]
    peer = replace(status, argv=[landrun, *grants, "true"])
    compare("Landlock: a later one", later.time, "landrun, with no copy", peer.time, None, 31)


def build(bench: Bench) -> None:
    bench.env["CORDON_TIER"] = "landlock"
    work.build(bench, "Landlock: ", 1.15)
