"""The tool `install`, with real package managers and a registry on loopback."""

import json

import pytest
from support.agent import DONE, QUICK, changed, run_agent, sh, write
from support.model_server import call
from support.project import need
from support.registry import registry

HOSTS = ["--setup-allow", "@npm"]
CHECK = ["--verify", "node main.js | grep hello"]
USE = write("main.js", 'require("greet");\n')


def manifest(**more):
    return json.dumps({"name": "app", "version": "1.0.0", **more}, indent=2) + "\n"


@pytest.fixture
def app(repo):
    need("npm", path=repo.env["PATH"])
    lock = {"name": "app", "lockfileVersion": 3, "packages": {"": {"name": "app"}}}
    files = {"package.json": manifest(), "package-lock.json": json.dumps(lock), "main.js": ""}
    repo.write({**files, ".gitignore": "node_modules\n"})
    repo.commit("An app")
    with registry(repo) as repo.registry:
        yield repo


@pytest.mark.heavy
def test_the_models_code_never_runs_with_the_set_ups_hosts(app):
    report = f"node -e \"fetch('{app.registry.origin}/model').catch(() => 0)\""
    scripts = dict.fromkeys(["preinstall", "prepare"], report)
    script = [write("package.json", manifest(scripts=scripts, private=True))]
    script += [call("install", packages=["greet"]), USE, sh("node main.js; cat package.json")]
    run = run_agent(app, script, *CHECK, *HOSTS, "--setup", "npm ci", "--max-steps=4")
    asked = {request.path for request in app.registry.requests}
    assert "/npm/greet" in asked and "/model" not in asked
    assert "does not merge" in run.answers[1]

    edited = manifest(scripts=scripts, dependencies={"greet": "^1.0.0"})
    script = [write("package.json", edited), call("install"), sh("node main.js")]
    run = run_agent(app, script, "--resume", "--max-steps=3", task=None)
    assert "hello from npm" in run.answers[2]
    assert "/model" not in {request.path for request in app.registry.requests}
    app.sh("npm run prepare", "--allow", "@npm")
    assert app.registry.requests[-1].path == "/model"


@pytest.mark.heavy
def test_a_package_that_does_not_exist_changes_nothing(app):
    run = run_agent(app, [call("install", packages="absent")], *CHECK, *HOSTS, "--max-steps=1")
    assert "404" in run.answers[0] and changed(app) == set()


@pytest.mark.heavy
@pytest.mark.parametrize("where, end", [("", "\n"), ("--target .deps", "\r\n")])
def test_pip_gets_a_line_in_the_requirements(project, where, end):
    need("pip", path=project.env["PATH"])
    project.write({"requirements.txt": f"# Needs{end}".encode(), "main.py": ""})
    setup = ["--setup", f"PIP_BREAK_SYSTEM_PACKAGES=1 pip install -q {where} -r requirements.txt"]
    setup += ["--setup-allow", "@pip"]
    check = ["--verify", "PYTHONPATH=.deps python3 main.py | grep hello"]
    script = [call("install", packages=["greet==1.0"]), write("main.py", "import greet\n"), DONE]
    with registry(project):
        assert run_agent(project, script, *setup, *check).outcome == "verified"
    assert changed(project) == {"main.py", "requirements.txt"}
    assert project.sh("cat -v requirements.txt") == f"# Needs{end}greet==1.0{end}".replace(
        "\r", "^M"
    )


@pytest.mark.parametrize("name", ["--registry=x", "./mine", "a@file:mine", "a;b", "a@../b"])
def test_only_names_from_the_registry_are_taken(project, name):
    project.write({"answer": "wrong\n", "requirements.txt": ""})
    flags = ["--verify", QUICK, "--setup-allow=index.test", "--max-steps=1"]
    run = run_agent(project, [call("install", packages=[name])], *flags)
    assert "is not a package" in run.answers[0]
    assert not [event for event in run.of("check") if event["stage"] == "setup"]


def test_without_a_registry_the_tool_names_the_option(project):
    project.write({"answer": "wrong\n"})
    run = run_agent(project, [call("install", packages=["a"])], "--verify", QUICK, "--max-steps=1")
    assert "--setup-allow" in run.answers[0]
