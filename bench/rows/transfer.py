"""Export and import, beside tar with the same compression."""

import itertools
import os
import sysconfig
from pathlib import Path

from timing import Command, compare, print_row

from .setting import Bench, file_name

FILES = 10_000
FILE_BYTES = 4096
ROUNDS = 7
MOST_MEGABYTES = 60
APPEND = "git ls-files -z | xargs -0 sh -c 'for name; do echo changed >>$name; done' sh"


def write_sources(tree: Path) -> None:
    """Pieces of Python's library, so that they compress as code does."""
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = b"".join(path.read_bytes() for path in sources)
    starts = itertools.cycle(range(0, len(text) - FILE_BYTES, FILE_BYTES))
    for number, start in zip(range(FILES), starts, strict=False):
        path = tree / file_name(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text[start : start + FILE_BYTES])


def print_memory(bench: Bench, work: str, command: Command) -> None:
    """A child of this process would start with Python's resident size as its peak."""
    report = bench.folder / "peak"
    bench.command(command.cwd, "/usr/bin/time", "-f%M", "-o", report, *command.argv).output()
    megabytes = int(report.read_text()) * 1024 / 1e6
    verdict = "met" if megabytes < MOST_MEGABYTES else "**missed**"
    print_row(f"{work}: memory", f"{megabytes:.0f} MB", "", "", "", f"{MOST_MEGABYTES}, {verdict}")


def transfer(bench: Bench) -> None:
    tree, clone, unique = bench.make("tree"), bench.folder / "clone", itertools.count()
    ours, theirs = bench.folder / "box.tar.gz", bench.folder / "files.tar.gz"
    write_sources(tree)
    bench.shell(
        tree, "git init -q; git add -A; git commit -qm start; git clone -q . ../clone"
    ).output()
    bench.cordon(tree, "run", "--", "sh", "-ec", APPEND).output()
    os.sync()

    export = bench.cordon(tree, "export", ours)
    pack = bench.command(tree, "tar", "--exclude=.git", "-czf", theirs, ".")
    work = f"`export`, {FILES:,} changed files"
    compare(work, export.time, "`tar -cz` of them", pack.time, 2, ROUNDS)
    print_memory(bench, work, export)

    def import_() -> Command:
        return bench.cordon(clone, "import", "-b", f"box{next(unique)}", ours)

    def unpack() -> float:
        return bench.command(bench.make(f"files{next(unique)}"), "tar", "-xzf", theirs).time()

    work = f"`import`, {FILES:,} changed files"
    compare(work, lambda: import_().time(), "`tar -xz` of them", unpack, 2, ROUNDS)
    print_memory(bench, work, import_())
