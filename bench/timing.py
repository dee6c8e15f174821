"""Timing whole processes, in turn, and printing the ratios as rows of a Markdown table."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

HEADER = "| work | cordon | beside | its figure | ratio | target |\n" + "| --- " * 6 + "|"
# Some programs return while the kernel is still clearing up after them. The next must not pay.
SETTLE_SECONDS = 0.01


class Failure(Exception):
    """A program under measurement failed, so it has no time."""


# Does something, and returns the seconds that count.
Timed = Callable[[], float]


@dataclass(frozen=True)
class Command:
    argv: Sequence[str | Path]
    cwd: Path = field(default_factory=Path.cwd)
    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))

    def plus(self, *arguments: str | Path) -> "Command":
        return replace(self, argv=[*self.argv, *arguments])

    def output(self, text: str = "") -> str:
        done = subprocess.run(
            self.argv, cwd=self.cwd, env=self.env, input=text, text=True, capture_output=True
        )
        if done.returncode:
            raise self.failure(done.returncode, done.stderr or done.stdout)
        return done.stdout

    def failure(self, status: int, said: str) -> Failure:
        words = " ".join(map(str, self.argv))
        return Failure(f"`{words[:200]}` ended with status {status}: {said.strip()[-600:]}")

    def spawn(self, stdin: int | None = None, stdout: int | None = None) -> int:
        """Streams that are not given are /dev/null. The program is sought on this one's PATH."""
        os.chdir(self.cwd)
        actions = [
            (os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0)
            if fd is None
            else (os.POSIX_SPAWN_DUP2, fd, number)
            for number, fd in enumerate([stdin, stdout, None])
        ]
        return os.posix_spawnp(self.argv[0], tuple(self.argv), self.env, file_actions=actions)

    def time(self, stdin: int | None = None, stdout: int | None = None) -> float:
        """The subprocess module would add a good part of a millisecond."""
        start = time.perf_counter()
        _, status = os.waitpid(self.spawn(stdin, stdout), 0)
        seconds = time.perf_counter() - start
        if status:
            raise self.failure(os.waitstatus_to_exitcode(status), "run it to see why")
        return seconds


def interleave(rounds: int, *ways: Timed, warm_up: bool = True) -> list[float]:
    """The median time of each way. Every other round runs backwards, so none is always first."""
    costs: list[list[float]] = [[] for _ in ways]
    for way in ways if warm_up else ():
        way()
    for number in range(rounds):
        for way, its in list(zip(ways, costs, strict=True))[:: -1 if number % 2 else 1]:
            time.sleep(SETTLE_SECONDS)
            its.append(way())
    return [statistics.median(its) for its in costs]


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def print_row(*cells: str) -> None:
    cells += ("",) * (6 - len(cells))
    print("|", " | ".join(" ".join(c.split()).replace("|", r"\|") for c in cells), "|", flush=True)


def print_ratio(
    work: str,
    ours: float,
    peer: str,
    theirs: float,
    target: float | None,
    unit: Callable[[float], str] = duration,
) -> None:
    ratio = ours / theirs
    verdict = f"{target:g}, {'met' if ratio <= target else '**missed**'}" if target else ""
    print_row(work, unit(ours), peer, unit(theirs), f"{ratio:.{3 if ratio < 0.2 else 2}f}", verdict)


def compare(
    work: str, ours: Timed, peer: str, theirs: Timed, target: float | None, rounds: int
) -> None:
    our_cost, their_cost = interleave(rounds, ours, theirs)
    print_ratio(work, our_cost, peer, their_cost, target)
