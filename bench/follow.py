#!/usr/bin/env python3
"""Times how a box catches up with a host commit of 300 files that both sides changed, beside
`git merge` of the same changes.

usage: follow.py CORDON [ROUNDS]
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from timing import HEADER, Command, compare

FILES = 300
TARGET = 5
START = f"""
git init -q -b main .; git config user.name Bench; git config user.email bench@example.org
for n in $(seq {FILES}); do seq -f "$n %g" 200 >file$n; done
git add .; git commit -qm Start
"""
BOX = "sed -i '2s/$/ box/' file*"
HOST = "sed -i '150s/$/ host/' file*; git commit -qam Host"


def fresh(cordon: Command) -> tuple[Command, Command]:
    """cordon and a shell in a new repository."""
    here = replace(cordon, cwd=Path(tempfile.mkdtemp(dir=cordon.cwd)))
    shell = replace(here, argv=["sh", "-ec"])
    shell.plus(START).output()
    return here, shell


def catch_up(cordon: Command) -> float:
    cordon, shell = fresh(cordon)
    cordon.plus("run", "--", "sh", "-ec", BOX).output()
    shell.plus(HOST).output()
    seconds = cordon.plus("run", "--", "true").time()
    cordon.plus("run", "--", "grep", "-q", "host", f"file{FILES}").output()
    return seconds


def merge(cordon: Command) -> float:
    _, shell = fresh(cordon)
    shell.plus(f"git switch -qc box; {BOX}; git commit -qam Box; git switch -q -; {HOST}").output()
    return replace(shell, argv=["git", "merge", "-q", "--no-edit", "box"]).time()


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    rounds = int(sys.argv[2]) if len(sys.argv) == 3 else 7
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        env = {**os.environ, "CORDON_STATE_DIR": f"{folder}/state"}
        cordon = Command([Path(sys.argv[1]).resolve()], Path(folder), env)
        print(HEADER)
        compare(
            f"`run -- true` after a host commit of {FILES} files that the box has changed",
            lambda: catch_up(cordon),
            "`git merge`",
            lambda: merge(cordon),
            TARGET,
            rounds,
        )


if __name__ == "__main__":
    main()
