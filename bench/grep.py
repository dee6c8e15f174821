#!/usr/bin/env python3
"""Times grep_search beside ripgrep over one tree, in the jail that this program is run in.

    cordon run --rm -C TREE --ro BUILD --ro bench -- bench/grep.py BUILD/cordon-tool

Both search hidden files, as grep_search always does. Rounds are interleaved.
"""

import argparse
import json
import resource
import statistics
import subprocess
import time

PATTERNS = [
    "PM_RESUME_PREPARE|PM_POST_HIBERNATION",
    "ovl_copy_up_flags",
    r"[A-Z]+_SUSPEND_\w+\(",
    r"(?i)overlay.*whiteout",
    r"\w{5}\s+\w{5}\s+\w{5}\s+\w{5}\s+\w{5}\s+\w{5}",
]


def measure(argv: list[str], text: str) -> tuple[float, float]:
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(argv, input=text.encode(), stdout=subprocess.PIPE, check=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", help="cordon-tool")
    parser.add_argument("patterns", nargs="*", default=PATTERNS, help="default: some for Linux")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for pattern in args.patterns:
        rounds = [
            measure([args.tool, "grep_search"], json.dumps({"pattern": pattern}))
            + measure(["rg", "-n", "--hidden", "-g", "!.git", "-e", pattern, "."], "")
            for _ in range(args.rounds + 1)
        ][1:]
        wall, cpu, rg_wall, rg_cpu = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{wall:.3f} s, ripgrep {rg_wall:.3f} s: {wall / rg_wall:.2f}x "
            f"({cpu / rg_cpu:.2f}x of its CPU)  {pattern}",
            flush=True,
        )


if __name__ == "__main__":
    main()
