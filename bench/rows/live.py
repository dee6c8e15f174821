"""A jail that runs all day: joining it, working beside a server, and what it costs while idle."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from timing import Command, Failure, compare, print_ratio, print_row

from .agent import mcp_client
from .setting import LARGE, Bench, file_name
from .start import ROUNDS, RUN, after_pause, bubblewrap

CHANGED = 5000
IDLE_SECONDS = 20
MAX_WATCH_BYTES = 30e6


@contextlib.contextmanager
def serving(cordon: Command) -> Iterator[None]:
    cordon.plus("run", "--detach", "--", "sleep", "3600").output()
    try:
        cordon.plus(*RUN).output()
        yield
    finally:
        cordon.plus("stop").output()


def jail_processes(bench: Bench) -> list[Path]:
    """The detached cordon, which has the row's home, and all that descends from it."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"HOME={bench.home}\0".encode() in (folder / "environ").read_bytes():
                found.append(folder)
    for folder in found:
        for children in folder.glob("task/*/children"):
            more = (Path("/proc", child) for child in children.read_text().split())
            found += [child for child in more if child not in found]
    return found


def cpu_seconds(folders: list[Path]) -> float:
    stats = (stat for folder in folders for stat in folder.glob("task/*/schedstat"))
    return sum(int(stat.read_text().split()[0]) for stat in stats) / 1e9


def watching_bytes(folders: list[Path]) -> float:
    """The watching process's peak resident size, and 1 KiB of the kernel's for each watch."""
    for folder in folders:
        with contextlib.suppress(OSError):
            watches = sum(each.read_text().count("inotify wd:") for each in folder.glob("fdinfo/*"))
            if watches:
                peak = (folder / "status").read_text().partition("VmHWM:")[2].split()[0]
                return (int(peak) + watches) << 10
    raise Failure("no process watches the workspace; is fs.inotify.max_user_watches too low?")


def idle(bench: Bench, files: int) -> None:
    folders = jail_processes(bench)
    time.sleep(1)
    before = cpu_seconds(folders)
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(folders) - before) / IDLE_SECONDS
    print_row(f"an idle jail's CPU, {files:,} files", f"{share:.3%} of one core")
    work, size = f"memory for watching {files:,} files", watching_bytes(folders)
    print_ratio(work, size, "the limit", MAX_WATCH_BYTES, 1, lambda n: f"{n / 1e6:.1f} MB")


def arrival(bench: Bench, tree: Path, files: int) -> None:
    path, unique = tree / file_name(0), itertools.count()
    original, cordon = path.read_bytes(), bench.cordon(tree)

    def save() -> float:
        word = f"saved {next(unique)}"
        script = f'until read -r line <{file_name(0)}; [ "$line" = "{word}" ]; do :; done'
        pid = cordon.plus("run", "--", "sh", "-c", script).spawn()
        time.sleep(0.5)
        (tree / "swap").write_text(f"{word}\n")
        start = time.perf_counter()
        (tree / "swap").rename(path)
        os.waitpid(pid, 0)
        return time.perf_counter() - start

    try:
        compare(
            f"a save reaches a running command, {files:,} files", save, "a second", lambda: 1, 1, 9
        )
    finally:
        bench.shell(tree, f"rm {path}").output()
        path.write_bytes(original)
        bench.shell(tree, "sleep 1; git status").output()


def step(bench: Bench, tree: Path, files: int) -> None:
    """The server started before the files changed, so they are all in the upper layer."""
    change = f"git ls-files | head -n {CHANGED} | while read -r name; do echo >>$name; done"
    unique = itertools.count()
    with contextlib.ExitStack() as stack:
        steps = []
        for box, command in (("served", f"sleep 3600 & {change}"), ("alone", change)):
            call = stack.enter_context(mcp_client(bench.cordon(tree, CORDON_BOX=box)))
            call("run_command", b"[exit status 0]", command=command)
            steps.append(
                lambda call=call: call(
                    "write_file", b"[snapshot", path="notes", content=f"{next(unique)}\n"
                )
            )
        work = f"a write step beside a server, {CHANGED:,} of {files:,} changed"
        compare(work, steps[0], "with no server", steps[1], 2, 51)


def measure(bench: Bench, files: int) -> None:
    tree = bench.tree(files)
    cordon, outside = bench.cordon(tree), bench.command(tree, "git", "status")
    inside = replace(outside, argv=[*cordon.argv, "run", "--", *outside.argv])
    with serving(cordon):
        compare(
            f"a joined `git status`, {files:,} files", inside.time, "outside", outside.time, 1.4, 15
        )
        idle(bench, files)
        arrival(bench, tree, files)
    step(bench, tree, files)
    with serving(cordon):
        ours, theirs = map(after_pause, [cordon.plus(*RUN), bubblewrap(bench, tree)])
        compare(f"a joined `run -- true`, {files:,} files", ours, "bubblewrap", theirs, 0.6, ROUNDS)


def day(bench: Bench) -> None:
    measure(bench, LARGE)


def scale(bench: Bench) -> None:
    measure(bench, 10 * LARGE)
