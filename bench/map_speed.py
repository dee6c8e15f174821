#!/usr/bin/env python3
"""Times `cordon map` beside aider's map, cold and after one edit, and then on ever more copies.

cordon is timed as a whole command, jail included. aider is timed inside its process, around the one
call that makes the map: starting Python, its imports and listing the files are not counted.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

QUERY = "QuerySet.union loses its ordering after values_list"
TOKENS = 2000
AIDER = """
import os, re, sys, time
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
import networkx, scipy.sparse, litellm
from aider.io import InputOutput
from aider.repomap import RepoMap

class Counter:
    def token_count(self, text):
        return litellm.token_counter(model="gpt-4", text=text)

Counter().token_count("Load the tokeniser.")
files = [
    os.path.join(folder, name)
    for folder, _, names in os.walk(os.getcwd())
    for name in names
    if ".aider" not in folder
]
wall, cpu = time.perf_counter(), time.process_time()
maker = RepoMap(int(sys.argv[2]), os.getcwd(), Counter(), InputOutput(pretty=False, yes=True))
assert maker.get_repo_map([], files, mentioned_idents=set(re.split(r"\\W+", sys.argv[1])))
print("\\n", time.perf_counter() - wall, time.process_time() - cpu)
"""


def measure(argv: list[str], work: Path, state: Path) -> tuple[float, float, int]:
    """Gives seconds on the clock, seconds of CPU, and the peak of resident MiB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        argv,
        cwd=work,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        env={**os.environ, "CORDON_STATE_DIR": str(state)},
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, argv
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def time_aider(python: Path, work: Path) -> tuple[float, float]:
    result = subprocess.run(
        [python, "-c", AIDER, QUERY, str(TOKENS)], cwd=work, capture_output=True, check=True
    )
    wall, cpu = result.stdout.split()[-2:]
    return float(wall), float(cpu)


def edit(work: Path) -> None:
    largest = max(work.glob("**/query.py"), key=lambda path: path.stat().st_size)
    with largest.open("a") as file:
        file.write(f"\ndef added_{time.time_ns()}():\n    pass\n")


def compare(command: list[str], aider: Path, work: Path, state: Path, rounds: int) -> None:
    for name, count in (("cold", 1), ("after one edit", rounds)):
        pairs = []
        for _ in range(count):
            edit(work)
            # aider's cache is in the project, so it must not be there when cordon walks it.
            aside = work.parent / "aider"
            aside.mkdir(exist_ok=True)
            ours = measure(command, work, state)
            for cache in aside.iterdir():
                cache.rename(work / cache.name)
            pairs.append((*ours[:2], *time_aider(aider, work)))
            for cache in work.glob(".aider*"):
                cache.rename(aside / cache.name)
        wall, cpu, their_wall, their_cpu = map(statistics.median, zip(*pairs, strict=True))
        print(
            f"{name}: cordon {wall:.2f} s ({cpu:.2f} s of CPU), aider {their_wall:.2f} s "
            f"({their_cpu:.2f} s of CPU): {their_wall / wall:.1f} times as fast",
            flush=True,
        )


def add_copy(project: Path, target: Path) -> None:
    """Each copy gets text of its own, so that the cache cannot take one for another."""
    shutil.copytree(project, target, symlinks=True)
    for path in target.glob("**/*.py"):
        with path.open("a") as file:
            file.write(f"\n# {target.name}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("django", type=Path, help="Django's source")
    parser.add_argument("--aider", type=Path, help="a Python that has aider-chat")
    parser.add_argument("--cordon", type=Path, default=Path("build/cordon"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--copies", type=int, nargs="*", default=[1, 3, 10])
    args = parser.parse_args()
    command = [str(args.cordon.resolve()), "map", "-q", f"--tokens={TOKENS}", QUERY]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        scratch, work = Path(folder), Path(folder, "work")
        add_copy(args.django, work / "0")
        if args.aider:
            time.sleep(2)  # cordon reads files again until their times are this old.
            compare(command, args.aider.absolute(), work, scratch / "state", args.rounds)
        for copies in args.copies:
            for number in range(len(list(work.iterdir())), copies):
                add_copy(args.django, work / str(number))
            time.sleep(2)
            for name in ("cold", "after one edit"):
                edit(work)
                wall, cpu, peak = measure(command, work, scratch / f"state{copies}")
                print(f"{copies} copies, {name}: {wall:.2f} s, {cpu:.2f} s of CPU, {peak} MiB")


if __name__ == "__main__":
    main()
