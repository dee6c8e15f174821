"""A workspace's boxes share their downloads, and none can spoil them."""

import urllib.parse

import pytest
from support.agent import QUICK, answer, run_agent, sh, verify
from support.registry import registry

# A package manager that trusts its cache, as Maven does.
FETCH = """import pathlib, sys, urllib.request
cached = pathlib.Path.home() / ".m2/repository" / sys.argv[2]
if not cached.exists():
    cached.parent.mkdir(parents=True, exist_ok=True)
    cached.write_bytes(urllib.request.urlopen(f"{sys.argv[1]}/{sys.argv[2]}").read())
"""
GENUINE = "grep -x genuine ~/.m2/repository/a.jar"
SPOIL = "mkdir -p ~/.m2/repository; echo spoilt | tee ~/.m2/repository/a.jar ~/.m2/repository/b.jar"


@pytest.fixture
def index(project):
    project.write({"answer": "wrong\n", "fetch.py": FETCH})
    with registry() as server:
        server.pages = {"*": "genuine\n"}
        server.host = urllib.parse.urlsplit(server.origin).netloc
        server.fetch = f"python3 -S fetch.py {server.origin}"
        yield server


def test_a_second_box_downloads_nothing_and_gets_nothing_of_the_first(project, index):
    project.write({".m2/repository/own.jar": "own\n"}, project.home)
    flags = ["--setup", f"{index.fetch} a.jar", "--setup-allow", index.host]
    check = ["--verify", f"{GENUINE} && {QUICK} && sh spoil"]
    script = [sh(SPOIL), sh(f"echo '{SPOIL}' >spoil"), answer("right"), "Done."]
    assert run_agent(project, script, *flags, *check).outcome == "verified"
    assert project.sh("cat ~/.m2/repository/a.jar") == "spoilt\n"
    # A task that starts on the spoilt box sets up there too.
    run_agent(project, [sh("true")], *flags, "--verify=true", "--continue", "--max-steps=1")
    assert len(index.requests) == 1

    script = [sh("cat ~/.m2/repository/[ab].jar")]
    run = run_agent(project, script, *flags, "--verify=true", "-b", "second", "--max-steps=1")
    assert run.answers[0] == "genuine\n[exit status 0]"
    assert len(index.requests) == 1
    assert not list(project.home.glob(".m2/repository/[ab].jar"))


def test_what_the_first_checks_download_serves_the_next_boxs_model(project, index):
    flags = ["--verify", f"{index.fetch} a.jar && {QUICK}", "--allow", index.host]
    assert verify(project, {"answer": "right\n"}, *flags).outcome == "verified"
    run = run_agent(project, [sh(GENUINE)], *flags, "-b", "second", "--max-steps=1")
    assert run.answers[0].startswith("genuine") and len(index.requests) == 1
