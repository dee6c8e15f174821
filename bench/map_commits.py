#!/usr/bin/env python3
"""Makes tasks for map_localise.py from a project's history, for languages that SWE-bench lacks.

A task is one of the latest commits that change one source file, tests apart. Its query is the
commit's message, without a leading "package:" and without trailers. Such a message is shorter than
a bug report, and is written by someone who knows the code.
"""

import argparse
import json
import re
import subprocess
from pathlib import Path

WORDS_MIN = 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="a git clone")
    parser.add_argument("extension", help="such as .go")
    parser.add_argument("--count", type=int, default=60)
    args = parser.parse_args()
    git = ["git", f"--git-dir={args.project / '.git'}", "log", "--no-merges", "--name-status"]
    log = subprocess.check_output([*git, "-2000", "--format=%x00%P %ct%x01%B%x01"], text=True)
    tasks = []
    for commit in log.split("\0")[1:]:
        head, message, files = commit.split("\1")
        changes = [line for line in files.splitlines() if line and "test" not in line]
        query = re.sub(r"\A\S+: |^[\w-]+-by: .*| ?\(#\d+\)", "", message, flags=re.M | re.I).strip()
        found = re.fullmatch(rf"M\t(\S+{re.escape(args.extension)})", "\n".join(changes))
        if found and len(query.split()) >= WORDS_MIN:
            parent, time = head.split()
            tasks.append(
                {
                    "instance_id": parent,
                    "repo": f"/{args.project.name}",
                    "base_commit": parent,
                    "created_at": time,
                    "version": "0",
                    "problem_statement": query,
                    "patch": f"diff --git a/{found[1]}",
                }
            )
    print(json.dumps(tasks[: args.count]))


if __name__ == "__main__":
    main()
