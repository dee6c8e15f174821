"""Checks that `doctor` and `run` give the same diagnosis."""

import json

from support.project import CORDON


def examine(project, wrapper=(), status=1, **options):
    """doctor's checks by name."""
    result = project.host(*wrapper, CORDON, "doctor", "--json", status=status, **options)
    report = json.loads(result.stdout)
    assert report["ok"] == (status == 0)
    return {check["name"]: check for check in report["checks"]}


def failed(checks):
    return [name for name, check in checks.items() if check["status"] == "failed"]


def assert_diagnosis(project, wrapper, step, cause, fix, **options):
    checks = examine(project, wrapper, **options)
    assert failed(checks)[:1] == [step], checks
    assert cause in checks[step]["detail"]
    assert fix in checks[step]["fix"]
    assert checks["jail"]["status"] == "skipped"
    result = project.host(*wrapper, CORDON, "run", "echo", "ran", status=125, **options)
    message, _, hint = result.stderr.partition("\nhint: ")
    assert cause in message, result.stderr
    assert fix in hint, result.stderr
    assert result.stdout == ""
