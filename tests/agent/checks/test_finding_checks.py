"""Every suite that a patch can affect is run, and one that cannot run says what it needs."""

import json

import pytest
from support.agent import CALC, DONE, TESTS, run_agent, verify

FIXED = {"calc.py": CALC.replace("a - b", "a + b")}
PYTHON = {"pyproject.toml": "", "calc.py": CALC, "test_calc.py": TESTS}
# It runs the test script as npm would, and starts in a hundredth of the time.
NPM = """#!/bin/sh
PATH=$PWD/node_modules/.bin:$PATH
[ "$1" != run ] || shift
exec sh -c "$(sed -n "s/.*\\"$1\\": \\"\\([^\\"]*\\)\\".*/\\1/p" package.json)"
"""


@pytest.fixture
def work(project):
    """A project whose Python has no packages."""
    python = '#!/bin/sh\nexec /usr/bin/python3 -S "$@"\n'
    tools = {".local/bin/npm": NPM, "project/env/bin/python": python, "project/env/pyvenv.cfg": ""}
    project.write(tools, root=project.home)
    for name in tools:
        (project.home / name).chmod(0o755)
    project.env["PATH"] = f"{project.home}/.local/bin:/usr/bin:/bin"
    return project


def package(**scripts):
    return json.dumps({"scripts": scripts, "dependencies": {"ms": "2"}})


def ran(run, stage="patch"):
    return [c["command"] for c in run.of("check") if c["stage"] == stage and not c["again"]]


def test_every_manifest_of_a_folder_counts(work):
    work.write({**PYTHON, **FIXED, "package.json": package(test="grep right answer")})
    run = verify(work, {"answer": "right\n", "calc.py": CALC})
    assert run.outcome == "failed"
    assert run.result["tests"]["fixed"] == ["npm test"]
    assert run.result["tests"]["broken"] == ["test_calc.Calc.test_add"]


def test_a_project_inside_is_checked_too(work):
    work.write({**PYTHON, "web/package.json": package(test="sh a.js"), "web/a.js": "true\n"})
    run = verify(work, {**FIXED, "web/a.js": "(\n"})
    assert (run.outcome, run.result["tests"]["broken"]) == ("failed", ["cd web && npm test"])


def test_another_project_joins_when_the_patch_can_affect_it(repo, work):
    for name in ["a", "b", "examples/c"]:
        work.write({f"{name}/package.json": package(test="true"), f"{name}/x.js": ""})
    assert ran(verify(work, {"a/notes": "x\n"}, "-C", "a")) == ["npm test"]
    assert ran(verify(work, {"a/x.js": "x\n"}, "-C", "a")) == ["npm test", "cd ../b && npm test"]


def test_a_suite_behind_make_runs_once(work):
    work.write({**PYTHON, "Makefile": "test:\n\tPYTHONPATH=. python3 -m unittest\n"})
    run = verify(work, FIXED)
    assert (run.outcome, ran(run, "baseline"), ran(run)) == ("verified", *[["make test"]] * 2)
    assert run.result["tests"]["fixed"] == ["test_calc.Calc.test_add"]


def test_a_makefile_that_cannot_run_gives_way(work):
    work.write({**PYTHON, "Makefile": "test:\n\tno-such-runner tests\n"})
    run = verify(work, FIXED)
    assert (run.outcome, ran(run)) == ("verified", ["env/bin/python -m unittest"])
    assert "needs the program no-such-runner" in run.remarks


def test_another_script_runs_the_tests_where_the_build_fails_already(work):
    scripts = {"test": "false && npm run test-api", "test-api": "python3 -m unittest # node "}
    work.write({"calc.py": CALC, "tests/__init__.py": TESTS, "package.json": package(**scripts)})
    run = verify(work, FIXED)
    assert (run.outcome, run.result["tests"]["still_failing"]) == ("old_failures", ["npm test"])


def test_the_projects_own_environment_is_used(work):
    work.write({**PYTHON, "calc.py": "import inside\n" + CALC})
    work.host("/usr/bin/python3", "-m", "venv", "--without-pip", "venv")
    (packages,) = work.root.glob("venv/lib/*/site-packages")
    (packages / "inside.py").touch()
    run = verify(work, {"calc.py": "import inside\n" + FIXED["calc.py"]})
    assert (run.outcome, ran(run)) == ("verified", ["venv/bin/python -m unittest"])


@pytest.mark.parametrize(
    "files, cure",
    [
        ({"package.json": package(test="jest")}, "--setup 'npm install"),
        (
            {"package.json": package(test="PATH=/none pnpm lint")},
            "program pnpm; give --setup CMD to install it",
        ),
        (
            {**PYTHON, "requirements.txt": "PyYAML==6\n", "calc.py": "import yaml\n"},
            "-r requirements.txt' --setup-allow @pip",
        ),
        (
            {"package.json": package(test="echo getaddrinfo EAI_AGAIN; false")},
            "needs the network; give --allow @npm",
        ),
    ],
)
def test_a_check_that_cannot_run_blocks_before_the_model_is_asked(work, files, cure):
    work.write(files)
    run = run_agent(work, [])
    assert (run.outcome, run.requests) == ("blocked", [])
    assert cure in run.result["reason"]


def test_a_module_that_the_task_is_to_write_blocks_nothing(work):
    work.write({"pyproject.toml": '[project]\nname = "calc"\n', "test_calc.py": TESTS})
    assert verify(work, FIXED).outcome == "verified"


def test_a_blocked_task_goes_on_once_it_has_its_setup(work):
    work.write({"package.json": package(test="jest")})
    assert run_agent(work, []).outcome == "blocked"
    setup = "mkdir -p node_modules/.bin && ln -s /bin/true node_modules/.bin/jest"
    assert run_agent(work, [DONE], "--resume", "--setup", setup, task=None).outcome == "no_change"


@pytest.mark.parametrize("patch, outcome", [({}, "verified"), ({"web/a.js": "(\n"}, "blocked")])
def test_a_suite_that_cannot_run_blocks_only_its_own_code(work, patch, outcome):
    work.write({**PYTHON, "web/package.json": package(test="jest"), "web/a.js": ""})
    assert verify(work, {**FIXED, **patch}).outcome == outcome


@pytest.mark.parametrize(
    "flags, outcome",
    [(["--allow", "registry.example"], "verified"), ([], "blocked")],
)
def test_a_dependency_that_the_patch_declares_is_installed(work, flags, outcome):
    install = "[ $1 != install ] || { grep left-pad package.json >~/installed; exit 0; }\n"
    (work.home / ".local/bin/npm").write_text(NPM.replace("\n", "\n" + install, 1))
    needs = "grep -q left ~/installed || { echo \"Cannot find module 'left-pad'\"; exit 1; }\n"
    manifest = package(test="sh a.js && grep right answer")
    work.write({"package.json": manifest, "a.js": "", "answer": ""})
    patch = {"package.json": manifest.replace('"2"', '"2", "left-pad": "1"'), "answer": "right\n"}
    run = verify(work, {**patch, "a.js": needs}, "--allow-test-edits", *flags)
    assert run.outcome == outcome
