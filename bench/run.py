#!/usr/bin/env python3
"""Measures cordon beside its peers, and prints a Markdown table. See docs/performance.md.

A missed target or a missing peer is only reported. The status is 1 if a row failed.
"""

import argparse
import os
import platform
import pwd
import subprocess
import sys
import tempfile
from pathlib import Path

from rows import agent, box, conversation, images, landlock, live, scan, start, transfer, work
from rows.setting import Bench, Missing
from timing import HEADER, Failure, print_row

FAST = {
    "start": start.start,
    "toolchains": start.toolchains,
    "scan": scan.cached,
    "dirty": start.dirty,
    "status": box.status,
    "command": agent.command,
    "cold": box.git_status,
    "warm": agent.git_status,
}
ROWS = FAST | {
    "peers": start.peers,
    "image": images.start,
    "unpack": images.unpack,
    "snapshots": box.snapshots,
    "transfer": transfer.transfer,
    "grep": work.grep,
    "agent": agent.loop,
    "prompt": conversation.prompt,
    "turns": conversation.turns,
    "scale": start.scale,
    "scan-scale": scan.growth,
    "live": live.day,
    "live-scale": live.scale,
    "suite": work.suite,
    "build": work.build,
    "crowd": start.crowd,
    "landlock": landlock.starts,
    "landlock-build": landlock.build,
}


def parse_options() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help=f"fast, or some of: {', '.join(ROWS)} (default: all)")
    add("--cordon", type=path, required=True, help="the program, in its build folder")
    add("--scratch", type=path, default="/var/tmp", help="a folder on the disk to measure")
    add("--trees", type=path, help="keep the generated repositories here, for the next run")
    add("--linux", type=path, help="Linux's source, to search")
    add("--mini", type=path, help="a virtual environment with mini-swe-agent in it")
    add("--layer-mib", type=int, default=2048, help="the size of the layer to unpack")
    add("--suite", type=path, help="a Python project, to test")
    add("--suite-command", default="python3 -m pytest -q", help="(default: %(default)s)")
    options = parser.parse_args()
    chosen = [row for name in options.rows for row in (FAST if name == "fast" else [name])]
    for unknown in set(chosen) - set(ROWS):
        parser.error(f"there is no row '{unknown}'")
    options.rows = list(dict.fromkeys(chosen or ROWS))
    return options


def leave_root() -> None:
    name = os.environ.get("CORDON_TEST_USER", "cordon-test")
    try:
        user = pwd.getpwnam(name)
    except KeyError:
        sys.exit("run this as an ordinary user, or name one in CORDON_TEST_USER")
    os.initgroups(name, user.pw_gid)
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    # A process that has changed its user cannot read its own entries in /proc.
    # Root's own Python may lie in its home, which the user cannot enter.
    python = sys.executable if os.access(sys.executable, os.X_OK) else "/usr/bin/python3"
    os.execv(python, [python, *sys.orig_argv[1:]])


def measure(name: str, bench: Bench) -> bool:
    # bubblewrap's time depends on how much is unwritten, since its unmount syncs the disk.
    os.sync()
    try:
        ROWS[name](bench)
    except Missing as why:
        print_row(name, f"not measured: {why}")
    except Failure as why:
        print_row(name, f"**failed**: {why}")
        return False
    return True


def main() -> int:
    options = parse_options()
    if os.geteuid() == 0:
        leave_root()
    print(f"Linux {platform.release()}, {os.cpu_count()} CPUs, load {os.getloadavg()[0]:.1f}\n")
    print(HEADER)
    scratch = Path(tempfile.mkdtemp(prefix="cordon-bench.", dir=options.scratch))
    trees = options.trees or scratch / "trees"
    try:
        passed = [measure(name, Bench(options, scratch / name, trees)) for name in options.rows]
        print(f"\nLoad at the end: {os.getloadavg()[0]:.1f}", flush=True)
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", scratch], check=False)
        subprocess.run(["rm", "-rf", scratch], check=False)
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
