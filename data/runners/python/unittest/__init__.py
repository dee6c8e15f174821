"""Found ahead of the real unittest, which it loads in its own place and makes report on each test.

It runs under the project's interpreter, so it keeps to old syntax.
"""

import importlib
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

STATUSES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


def load_real() -> "Any":
    here = os.path.dirname(os.path.dirname(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != here]
    del sys.modules["unittest"]
    return importlib.import_module("unittest")


def find_module(name: str) -> str:
    loaded = getattr(sys.modules.get(name), "__file__", None)
    paths = [os.path.join(folder, *name.split(".")) + ".py" for folder in sys.path]
    found = loaded or next(filter(os.path.exists, paths), None)
    return os.path.abspath(found) if found else name


def describe(test: "Any") -> "tuple[str, str, bool]":
    """Its id, its file, and whether it stands for tests that could not be loaded or set up."""
    test = getattr(test, "test_case", test)
    kind = type(test)
    if kind.__module__ == "unittest.loader":
        return test._testMethodName, find_module(test._testMethodName), True
    if kind.__module__ == "unittest.suite":
        owner = test.id().partition("(")[2].rstrip(")")
        module = owner if owner in sys.modules else owner.rpartition(".")[0]
        return test.id(), find_module(module), True
    file = find_module(kind.__module__)
    script = os.path.splitext(os.path.basename(file))[0]
    return test.id().replace("__main__", script, 1), file, False


class Recorder:
    def __init__(self, folder: str, result: "Any") -> None:
        import json

        self.encode = json.JSONEncoder().encode
        path = os.path.join(folder, f"unittest-{os.getpid()}.jsonl")
        self.out = open(path, "a", buffering=1)  # noqa: SIM115
        self.result = result
        self.failed: Any = None
        for method in [*STATUSES, "addSubTest"]:
            setattr(result, method, self.watch(method, getattr(result, method)))

    def watch(self, method: str, real: "Any") -> "Any":
        def watched(test: "Any", *details: "Any") -> None:
            real(test, *details)
            if method in STATUSES and not hasattr(test, "test_case"):
                self.record(test, STATUSES[method], details)
            elif method == "addSubTest" and details[-1]:
                self.record(test, "failed", details)

        return watched

    def record(self, test: "Any", status: str, details: "Any") -> None:
        # Each of its subtests, and its teardown, may fail too.
        if test is self.failed:
            return
        name, file, whole = describe(test)
        line = {"id": name, "file": file, "status": status}
        if status == "failed":
            self.failed = test
            line["status"] = "error" if whole else status
            line["message"] = self.result._exc_info_to_string(details[-1], test) if details else ""
        self.out.write(self.encode(line) + "\n")


def drop(suite: "Any", unwanted: "set[str]") -> bool:
    if not hasattr(suite, "_tests"):
        name, file, _ = describe(suite)
        return "unittest skip-id " + name in unwanted or "unittest skip-group " + file in unwanted
    suite._tests = [test for test in suite._tests if not drop(test, unwanted)]
    return False


def hook(runner: "Any") -> None:
    real_run = runner.run

    def run(self: "Any", suite: "Any") -> "Any":
        # A runner that a test starts is that test's own affair.
        folder = os.environ.pop("CORDON_REPORTS", None)
        if not folder or "PYTEST_CURRENT_TEST" in os.environ:
            return real_run(self, suite)
        with open(os.path.join(folder, "selection"), encoding="utf-8") as selection:
            drop(suite, set(selection.read().splitlines()))
        recorder = Recorder(folder, self._makeResult())
        self._makeResult = lambda: recorder.result
        try:
            return real_run(self, suite)
        finally:
            del self._makeResult
            recorder.out.close()
            os.environ["CORDON_REPORTS"] = folder

    runner.run = run


hook(load_real().TextTestRunner)
