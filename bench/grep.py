#!/usr/bin/env python3
"""Times grep_search beside ripgrep over one tree, in the jail that this program is run in.

    cordon run --rm -C TREE --ro BUILD --ro bench -- bench/grep.py BUILD/cordon-tool

Both search hidden files, as grep_search always does. Rounds are interleaved.
"""

import argparse
import json
import os
import tempfile

from timing import Command, compare

TARGET = 1.2
PATTERNS = [
    "ovl_copy_up_flags",
    r"[A-Z]+_SUSPEND_\w+\(",
    "PM_RESUME_PREPARE|PM_POST_HIBERNATION",
    r"(?i)overlay.*whiteout",
    r"\w{5}\s+\w{5}\s+\w{5}\s+\w{5}\s+\w{5}\s+\w{5}",
]


def measure(tool: str, pattern: str, rounds: int) -> None:
    # Not /dev/null: ripgrep would notice, and stop at the first match.
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as matches:
        os.write(request.fileno(), json.dumps({"pattern": pattern}).encode())

        def ours() -> float:
            os.lseek(request.fileno(), 0, os.SEEK_SET)
            return Command([tool, "grep_search"]).time(request.fileno(), matches.fileno())

        def theirs() -> float:
            ripgrep = Command(["rg", "-n", "--hidden", "-g", "!.git", "-e", pattern, "."])
            return ripgrep.time(stdout=matches.fileno())

        compare(f"`grep_search` for `{pattern}`", ours, "ripgrep", theirs, TARGET, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", help="cordon-tool")
    parser.add_argument("patterns", nargs="*", default=PATTERNS, help="default: some for Linux")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for pattern in args.patterns:
        measure(args.tool, pattern, args.rounds)


if __name__ == "__main__":
    main()
