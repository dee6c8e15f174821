#!/usr/bin/env python3
"""Times grep_search beside ripgrep over one tree, in the jail that this program is run in.

    cordon run --rm -C TREE --ro BUILD --ro bench -- bench/grep.py BUILD/cordon-tool

Both search hidden files, as grep_search always does. Rounds are interleaved. A pattern is timed
only if both find the same lines, and a search that was cut short is an error.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile

from timing import Command, Failure, compare

TARGET = 1.2
PATTERNS = [
    "ovl_copy_up_flags",
    r"[A-Z]+_SUSPEND_\w+\(",
    "PM_RESUME_PREPARE|PM_POST_HIBERNATION",
    r"(?i)overlay.*whiteout",
    r"\w{5}\s+\w{5}\s+\w{5}\s+\w{5}\s+\w{5}\s+\w{5}",
]
RIPGREP = ["rg", "-n", "--hidden", "-g", "!.git", "-e"]
CAVEAT = re.compile(r"^\[(the search was stopped|the pattern was too costly|searched as).*", re.M)


def require_whole(answer: str) -> None:
    if caveat := CAVEAT.search(answer):
        raise Failure(f"grep_search did not make the whole search: {caveat[0]}")


def our_matches(tool: str, pattern: str) -> set[tuple[str, str]]:
    unbounded = Command([tool, f"--max-bytes={2**31 - 1}", "grep_search"])
    answer = unbounded.output(json.dumps({"pattern": pattern}))
    require_whole(answer)
    found, path = set(), ""
    for line in answer.split("\n"):
        if number := re.match(r"(\d+):", line):
            found.add((path, number[1]))
        else:
            path = line
    return found


def require_same_matches(tool: str, pattern: str) -> None:
    ours = our_matches(tool, pattern)
    output = subprocess.run([*RIPGREP, pattern, "--null", "."], stdout=subprocess.PIPE).stdout
    theirs = set(re.findall(r"^\./(.*?)\0(\d+):", output.decode(errors="replace"), re.M))
    if ours != theirs:
        raise Failure(
            f"for `{pattern}` grep_search finds {len(ours)} lines and ripgrep {len(theirs)}; "
            f"only one finds {':'.join(min(ours ^ theirs))}"
        )
    if not ours:
        raise Failure(f"nothing here matches `{pattern}`")


def measure(tool: str, pattern: str, rounds: int) -> None:
    require_same_matches(tool, pattern)
    # Not /dev/null: ripgrep would notice, and stop at the first match.
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as matches:
        os.write(request.fileno(), json.dumps({"pattern": pattern}).encode())

        def ours() -> float:
            os.lseek(request.fileno(), 0, os.SEEK_SET)
            with tempfile.TemporaryFile("w+", encoding="utf-8") as answer:
                seconds = Command([tool, "grep_search"]).time(request.fileno(), answer.fileno())
                answer.seek(0)
                require_whole(answer.read())
            return seconds

        def theirs() -> float:
            return Command([*RIPGREP, pattern, "."]).time(stdout=matches.fileno())

        compare(f"`grep_search` for `{pattern}`", ours, "ripgrep", theirs, TARGET, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", help="cordon-tool")
    parser.add_argument("patterns", nargs="*", default=PATTERNS, help="default: some for Linux")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    try:
        for pattern in args.patterns:
            measure(args.tool, pattern, args.rounds)
    except Failure as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main()
