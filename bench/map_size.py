#!/usr/bin/env python3
"""The size of each project's full skeleton beside that of the files it outlines.

Where the Python that runs this has tiktoken, the map's own count of tokens is checked too.
"""

import argparse
import importlib
import importlib.util
import json
import os
import subprocess
import tempfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", type=Path, nargs="+")
    parser.add_argument("--cordon", type=Path, default=Path("build/cordon"))
    args = parser.parse_args()
    for project in args.projects:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as state:
            result = subprocess.run(
                [args.cordon.resolve(), "map", "-C", project, "-q", "--json", "--tokens=100000000"],
                stdout=subprocess.PIPE,
                env={**os.environ, "CORDON_STATE_DIR": state},
                check=True,
            )
        report = json.loads(result.stdout)
        names = {file["path"] for file in report["files"]}
        lines = report["map"].splitlines()
        outlined = [
            a for a, b in zip(lines, lines[1:], strict=False) if a in names and b not in names
        ]
        source = b"".join((project / name).read_bytes() for name in outlined)
        size, source_lines = len(report["map"].encode()), source.count(b"\n")
        print(
            f"{project}: {source_lines} lines, {len(source)} bytes; skeleton {size} bytes, "
            f"{size / len(source):.1%}; {len(lines) / source_lines:.1%} of the lines"
        )
        if importlib.util.find_spec("tiktoken"):
            encoding = importlib.import_module("tiktoken").get_encoding("cl100k_base")
            real = len(encoding.encode_ordinary(report["map"]))
            print(f"  cl100k_base counts {real / report['tokens']:.0%} of the map's own estimate")


if __name__ == "__main__":
    main()
