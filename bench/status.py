#!/usr/bin/env python3
"""Times `cordon status` with 10 changed files beside native `git status`.

usage: status.py CORDON REPOSITORY [ROUNDS]

The repository is only read; the box lives in a temporary state folder.
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from timing import HEADER, Command, compare

TARGET = 0.5


def measure(cordon: Command, rounds: int) -> None:
    git = replace(cordon, argv=["git"], env={**cordon.env, "GIT_OPTIONAL_LOCKS": "0"})
    files = git.plus("ls-files", "-z").output().split("\0")[:-1]
    changes = {
        f"`status`, 10 of {len(files):,} files changed": 'for f; do echo >>"$f"; done',
        "the same, and a new ignore rule with its file": "echo '*.x' >>.gitignore; touch a.x",
    }
    ours, theirs = cordon.plus("status").time, git.plus("status").time
    for work, script in changes.items():
        some = files[:: len(files) // 10 or 1][:10]
        cordon.plus("run", "--", "sh", "-ec", script, "sh", *some).output()
        compare(work, ours, "`git status`", theirs, TARGET, rounds)
    cordon.plus("discard").output()


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    program, repository = (Path(each).resolve() for each in sys.argv[1:3])
    with tempfile.TemporaryDirectory(dir="/var/tmp") as state:
        print(HEADER)
        cordon = Command([program], repository, {**os.environ, "CORDON_STATE_DIR": state})
        measure(cordon, int(sys.argv[3]) if len(sys.argv) == 4 else 21)


if __name__ == "__main__":
    main()
