#!/usr/bin/env python3
"""Times `cordon status` with 10 changed files beside native `git status`.

usage: status.py CORDON REPOSITORY [ROUNDS]

The repository is only read; the box lives in a temporary state folder.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    cordon, repository = os.path.abspath(sys.argv[1]), sys.argv[2]
    rounds = int(sys.argv[3]) if len(sys.argv) == 4 else 21
    with tempfile.TemporaryDirectory(dir="/var/tmp") as state:
        env = {**os.environ, "CORDON_STATE_DIR": state, "GIT_OPTIONAL_LOCKS": "0"}

        def run(*argv: str) -> str:
            return subprocess.check_output(argv, cwd=repository, env=env, text=True)

        def seconds(*argv: str) -> float:
            start = time.perf_counter()
            run(*argv)
            return time.perf_counter() - start

        def compare(case: str) -> None:
            pairs = [(seconds(cordon, "status"), seconds("git", "status")) for _ in range(rounds)]
            ours, gits = (statistics.median(times) for times in zip(*pairs, strict=True))
            print(
                f"{case}: cordon {ours * 1e3:.1f} ms, git {gits * 1e3:.1f} ms, {ours / gits:.2f}x"
            )

        files = run("git", "ls-files", "-z").split("\0")[:-1]
        print(f"{len(files)} tracked files, medians of {rounds}")
        edit = 'for f; do echo >>"$f"; done'
        run(cordon, "run", "--", "sh", "-ec", edit, "sh", *files[:: len(files) // 10 or 1][:10])
        compare("10 changes")
        run(cordon, "run", "--", "sh", "-ec", "echo '*.bench' >>.gitignore; touch a.bench")
        compare("and a new rule with an ignored file")
        run(cordon, "discard")


if __name__ == "__main__":
    main()
