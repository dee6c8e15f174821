#!/usr/bin/env python3
"""Checks `cordon batch --grade` on real SWE-bench instances, against the official harness.

The reference patch of each instance must grade as resolved, and the empty patch must not. The
`swebench` package, version 5, then grades the same logs, and must find the same tests failing. Run
it with a Python that has that package. Other options, such as --image, go to `cordon batch`.
"""

import argparse
import importlib
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def official_grade(instance: Json, log: Path) -> Json:
    harness = importlib.import_module("swebench.harness.grading")
    parsers = importlib.import_module("swebench.harness.log_parsers.python").MAP_REPO_TO_PARSER_PY
    parser = instance.get("log_parser") or parsers[instance["repo"]].__name__
    defaults = {"image": "", "eval_script": "", "eval_type": "pass_and_fail"}
    make_spec = importlib.import_module("swebench.harness.utils").make_test_spec
    spec = make_spec(defaults | instance | {"log_parser": parser})
    prediction = {"instance_id": spec.instance_id, "model_patch": ""}
    report: Json = harness.get_eval_report(spec, prediction, str(log), True)[spec.instance_id]
    return report


def agrees(ours: Json, theirs: Json) -> bool:
    lists = theirs.get("tests_status", {})
    return bool(ours["resolved"] == theirs["resolved"]) and all(
        lists[name]["failure"] == ours[name.lower()]["failed"]
        for name in ("FAIL_TO_PASS", "PASS_TO_PASS")
        if name in lists
    )


def check(patches: str, options: argparse.Namespace, more: list[str]) -> bool:
    output = options.output / patches
    argv = [options.cordon, "batch", options.tasks, "-o", output, "--predictions", patches, *more]
    subprocess.run(argv, stdout=subprocess.DEVNULL, check=True)
    instances = {i["instance_id"]: i for i in map(json.loads, options.tasks.open())}
    resolved = agreed = 0
    for result in map(json.loads, (output / "results.jsonl").open()):
        name, grade = result["id"], result["grade"]
        log = Path(result["workspace"]).parent / "grade/test_output.txt"
        same = agrees(grade, official_grade(instances[name], log))
        resolved, agreed = resolved + grade["resolved"], agreed + same
        if not same or grade["resolved"] != (patches == "gold"):
            print(f"{name}: resolved {grade['resolved']}, agreed {same}; see {log}")
    total = len(instances)
    print(f"{patches}: {resolved} of {total} resolved; swebench agrees on {agreed}")
    return agreed == total and resolved == (total if patches == "gold" else 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("tasks", type=Path, help="instances, one on each line")
    parser.add_argument("output", type=Path, help="a folder for the two batches")
    parser.add_argument("--cordon", default="cordon")
    options, more = parser.parse_known_args()
    outcomes = [check(patches, options, more) for patches in ("gold", "empty")]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
