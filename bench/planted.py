#!/usr/bin/env python3
"""Plants small bugs in real projects, and scores cordon with a real model on finding them.

A seed shuffles every place where one of the MUTATIONS applies. The first places at which the code
still compiles and a test fails get a bug, one at a time. A repair counts if the task ends as
verified; `restored` says whether the file is then the original again.
"""

import argparse
import json
import random
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import quixbugs

PYTEST = "PYTHONPATH=src python3 -B -m pytest -q -p no:cacheprovider -o addopts="


class Project(NamedTuple):
    commit: str
    sources: str  # a glob; tests are left out
    check: str


# By GitHub's name. bytes.js needs `npm install mocha`.
PROJECTS = {
    "jpvanhal/inflection": Project("88eefaa", "inflection/*.py", PYTEST),
    "python-semver/python-semver": Project("d8813b6", "src/semver/*.py", PYTEST + " tests"),
    "tkem/cachetools": Project("28d4506", "src/cachetools/*.py", PYTEST),
    "dustin/go-humanize": Project("4d1d908", "*.go", "go test -vet=off ./..."),
    "visionmedia/bytes.js": Project("9ddc13b", "index.js", "npm test"),
}
COMPILE = {".py": "python3 -B -m ast {}", ".go": "go build ./...", ".js": "node --check {}"}
MUTATIONS = [
    *[(f" {a} ", f" {b} ") for a, b in [("<", "<="), (">", ">="), ("+", "-"), ("*", "/")]],
    *[(f" {a} ", f" {b} ") for a, b in [("==", "!="), ("===", "!=="), ("+=", "-=")]],
    *[(f" {a} ", f" {b} ") for a, b in [("and", "or"), ("&&", "||"), ("is", "is not")]],
    ("True", "False"),
    ("true", "false"),
    ("0", "1"),
    ("min", "max"),
    ("upper", "lower"),
]
NOT_CODE = re.compile(r'""".*?"""|/\*.*?\*/|(?:#|//)[^\n]*|"[^"\n]*"|\'[^\'\n]*\'', re.S)


class Bug(NamedTuple):
    path: Path
    line: int
    text: str  # of the whole file


def mutants(path: Path) -> Iterator[Bug]:
    """Only in indented lines, which leaves out imports and most constants."""
    text = path.read_text()
    code = NOT_CODE.sub(lambda found: re.sub(r"[^\n]", "_", found[0]), text)
    for old, new in [*MUTATIONS, *((new, old) for old, new in MUTATIONS)]:
        for found in re.finditer(rf"\b{old}\b" if old.isalnum() else re.escape(old), code):
            if text[text.rfind("\n", 0, found.start()) + 1].isspace():
                line = text.count("\n", 0, found.start()) + 1
                yield Bug(path, line, text[: found.start()] + new + text[found.end() :])


def plant(options: argparse.Namespace, work: Path, project: Project) -> Iterator[Bug]:
    """Each bug is in `work` until the next is asked for."""

    def passes(command: str) -> bool:
        return quixbugs.cordon(options, work, "run", "--timeout=2m", "sh", "-c", command) == 0

    if not passes(project.check):
        raise SystemExit(f"`{project.check}` fails in {work.name} without any bug")
    paths = [path for path in sorted(work.glob(project.sources)) if "_test" not in path.name]
    bugs = [bug for path in paths for bug in mutants(path)]
    random.Random(options.seed).shuffle(bugs)
    for bug in bugs:
        original = bug.path.read_text()
        bug.path.write_text(bug.text)
        compiles = passes(COMPILE[bug.path.suffix].format(bug.path.relative_to(work)))
        if compiles and not passes(project.check):
            yield bug
        bug.path.write_text(original)


def attempt(options: argparse.Namespace, name: str, index: int) -> dict[str, object]:
    """The copy has no history, which would give the bug away."""
    project, checkout = PROJECTS[name], options.checkouts / name.split("/")[1]
    head = subprocess.check_output(["git", "-C", checkout, "rev-parse", "HEAD"], text=True)
    if not head.startswith(project.commit):
        raise SystemExit(f"{checkout} is not at {project.commit}")
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        work = Path(scratch, checkout.name)
        shutil.copytree(checkout, work, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        bug = next(bug for n, bug in enumerate(plant(options, work, project)) if n == index)
        path = bug.path.relative_to(work)
        meter = quixbugs.Meter(options.base_url, options.output_tokens)
        start = time.monotonic()
        outcome, log = quixbugs.run_cordon(options, work, options.mode, project.check, meter)
        seconds = round(time.monotonic() - start)
        restored = bug.path.read_text() == (checkout / path).read_text()
        quixbugs.cordon(options, work, "discard")
    if options.logs:
        (options.logs / f"{checkout.name}-{index}.log").write_bytes(log)
    planted = {"at": f"{path}:{bug.line}", "line": bug.text.splitlines()[bug.line - 1].strip()}
    result = {"project": name, **planted, "outcome": outcome, "restored": restored}
    return {**result, **meter.totals(), "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    quixbugs.add_model_options(parser)
    add = parser.add_argument
    add("checkouts", type=quixbugs.absolute, help="a folder with a clone of each project")
    add("--mode", choices=quixbugs.MODES, default="auto")
    add("--projects", nargs="+", choices=PROJECTS, default=list(PROJECTS))
    add("--bugs", type=int, nargs="+", default=[0, 1], help="which of each project (default: 0 1)")
    add("--seed", type=int, default=1)
    options = parser.parse_args()
    if not (options.cordon and options.base_url and options.model):
        parser.error("a run needs --cordon, --base-url and --model")
    for index in options.bugs:
        for name in options.projects:
            print(json.dumps(attempt(options, name, index)), flush=True)


if __name__ == "__main__":
    main()
