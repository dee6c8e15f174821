"""What the search for credentials adds to a start."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from timing import duration, interleave, print_ratio, print_row

from .setting import LARGE, Bench
from .start import RUN, after_pause, bubblewrap

PACKAGES, FILES_PER_PACKAGE = 1000, 30


@contextlib.contextmanager
def lived_in(tree: Path) -> Iterator[None]:
    """Adds what a working copy has beside its tracked files."""
    for number in range(PACKAGES):
        package = tree / f"node_modules/package{number}/lib"
        package.mkdir(parents=True)
        for file in range(FILES_PER_PACKAGE):
            (package / f"file{file}.js").touch()
    files = [tree / name for name in (".env", "part0/module0/.env", "package.json", "notes.txt")]
    for path in files:
        path.write_text("NAME=value\n")
    try:
        yield
    finally:
        shutil.rmtree(tree / "node_modules")
        for path in files:
            path.unlink()


def measure(bench: Bench, files: int, target: float | None) -> None:
    tree = bench.tree(files)
    start, work = bench.cordon(tree, *RUN), f"`run -- true`, {files:,} files and a node_modules"

    def first() -> float:
        shutil.rmtree(bench.home / ".local/state/cordon/cache/scans", ignore_errors=True)
        return start.time()

    with lived_in(tree):
        hidden = "test ! -e part0/module0/.env -a -e notes.txt"
        bench.cordon(tree, "run", "--", "sh", "-c", hidden).output()
        (uncached,) = interleave(5, first)
        ours, theirs = interleave(51, *map(after_pause, [start, bubblewrap(bench, tree)]))
    print_ratio(work, ours, "bubblewrap, one overlay", theirs, target)
    print_row(f"{work}, first scan", duration(uncached))


def cached(bench: Bench) -> None:
    measure(bench, LARGE, 1.6)


def growth(bench: Bench) -> None:
    measure(bench, 10 * LARGE, None)
