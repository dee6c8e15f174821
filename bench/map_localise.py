#!/usr/bin/env python3
"""How often `cordon map` puts the file that a SWE-bench Lite fix changed near the top.

cordon sees the project at the task's base commit, and only its problem statement. REPOSITORIES
holds a git clone of each project under its name, such as sympy. Where a project's history is not to
be had, a folder of releases named as in django.releases/3.2 stands in: a task then gets the last
release before the version that it was fixed for.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

Task = dict[str, Any]
CUTS = (1, 5, 10)
KEPT = 50


def version(text: str) -> list[int]:
    return [int(part) for part in text.split(".")]


def check_out(task: Task, project: Path, scratch: Path) -> Path:
    """One folder serves all of a project's commits, so that the cache carries over."""
    work = scratch / project.name
    work.mkdir(parents=True, exist_ok=True)
    if not project.exists():
        releases = project.with_suffix(".releases").iterdir()
        earlier = [path for path in releases if version(path.name) < version(task["version"])]
        release, mark = max(earlier, key=lambda path: version(path.name)), Path(f"{work}.release")
        if not mark.exists() or mark.read_text() != release.name:
            shutil.rmtree(work)
            shutil.copytree(release, work, symlinks=True)
            mark.write_text(release.name)
        return work
    git = ["git", f"--git-dir={project / '.git'}", f"--work-tree={work}"]
    subprocess.run(
        [*git, "read-tree", "-u", "--reset", task["base_commit"]],
        env={**os.environ, "GIT_INDEX_FILE": f"{work}.index"},
        check=True,
    )
    return work


def locate(command: list[str], task: Task, work: Path, scratch: Path) -> Task:
    result = subprocess.run(
        [*command, "-C", work, "-q", "--explain", "-f", "-"],
        input=task["problem_statement"].encode(),
        stdout=subprocess.PIPE,
        env={**os.environ, "CORDON_STATE_DIR": str(scratch / "state")},
        check=True,
    )
    files = json.loads(result.stdout)["files"]
    fixed = re.findall(r"^diff --git a/(\S+)", task["patch"], re.M)
    places = [place for place, file in enumerate(files) if file["path"] in fixed]
    by_text = sorted(files, key=lambda file: (-file["signals"]["source"], -file["signals"]["text"]))
    text_places = [place for place, file in enumerate(by_text) if file["path"] in fixed]
    return {
        "id": task["instance_id"],
        "place": min(places, default=len(files)),
        "text_place": min(text_places, default=len(files)),
        "files": files[:KEPT],
    }


def report(name: str, results: list[Task]) -> None:
    found = [sum(result["place"] < cut for result in results) for cut in CUTS]
    by_text = [sum(result["text_place"] < cut for result in results) for cut in CUTS]
    print(f"{name:12} {len(results):5} {found!s:>18} {by_text!s:>18}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, help="SWE-bench Lite as a JSON array")
    parser.add_argument("repositories", type=Path)
    parser.add_argument("projects", nargs="*", default=["sympy", "pytest"])
    parser.add_argument("--cordon", type=Path, default=Path("build/cordon"))
    parser.add_argument("--signals", type=Path, help="write what map_fit.py reads here")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth task")
    parser.add_argument("--scratch", type=Path, help="keep checkouts and caches here")
    parser.add_argument("--embed-url")
    parser.add_argument("--embed-model", default="all-minilm")
    args = parser.parse_args()
    command = [str(args.cordon.resolve()), "map"]
    if args.embed_url:
        command += [f"--embed-url={args.embed_url}", f"--embed-model={args.embed_model}"]
        command += ["--embed-time=1h"]
    tasks = json.loads(args.tasks.read_bytes())
    tasks.sort(key=lambda task: (version(task["version"]), task["created_at"]))

    everything: list[Task] = []
    print(f"{'project':12} {'tasks':>5} {f'top {list(CUTS)}':>18} {'text signal alone':>18}")
    for name in args.projects:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            scratch, project = Path(args.scratch or folder), args.repositories.resolve() / name
            scratch = scratch.resolve()
            own = [task for task in tasks if task["repo"].endswith("/" + name)]
            results = [
                locate(command, task, check_out(task, project, scratch), scratch)
                for task in own[:: args.every]
            ]
        report(name, results)
        everything += results
    report("all", everything)
    if args.signals:
        args.signals.write_text(json.dumps(everything))


if __name__ == "__main__":
    main()
