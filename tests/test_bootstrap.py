"""Installing what is missing, and the demo. Stand-ins take the place of apt-get and sudo."""

import shutil
import socket
from pathlib import Path

import pytest
from support.model_server import MODEL, ModelServer, call
from support.project import BUILD, SOURCE, need, tree

FIX = call("edit_file", path="dates.py", old_str="!= 0", new_str="!= 0 or year % 400 == 0")


@pytest.fixture
def machine(folder):
    """Has everything but libgit2 and npm, until its apt-get is asked for them."""
    if not Path("/etc/ssl/certs/ca-certificates.crt").exists():
        pytest.skip("ca-certificates is not installed, and has no stand-in")
    programs = folder.scratch / "bin"
    present = "cc make autoconf automake git python3 curl unshare ps ctags tmux"
    scripts = dict.fromkeys(present.split(), "true")
    scripts["pkg-config"] = '[ "$2" != libgit2 ] || [ -e "$HOME/libgit2-dev" ]'
    scripts["sudo"] = (
        'printf %s "$1 " >>"$HOME/sudo"; [ -z "$NEEDS_PASSWORD" ] && shift && exec "$@"'
    )
    scripts["apt-get"] = """echo "$DEBIAN_FRONTEND $*" >>"$HOME/apt"
        case "$*" in *npm*) exit 100 ;; *libgit2-dev*) : >"$HOME/libgit2-dev" ;; esac"""
    folder.write({name: f"#!/bin/sh\n{text}\n" for name, text in scripts.items()}, programs)
    for name in scripts:
        (programs / name).chmod(0o755)
    for name in ("id", "env", "dirname", "true"):
        (programs / name).symlink_to(shutil.which(name))
    folder.env["PATH"] = str(programs)
    return folder


def deps(machine, **options):
    return machine.host(SOURCE / "bootstrap", "deps", **options).stderr


def test_missing_packages_are_installed_once_and_an_optional_one_may_fail(machine):
    assert "doing without these optional packages: npm" in deps(machine)
    asked = (machine.home / "apt").read_text().splitlines()
    assert asked[0].startswith("noninteractive ") and asked[0].endswith(" update")
    assert asked[1].endswith("install --no-install-recommends libgit2-dev npm")
    assert set((machine.home / "sudo").read_text().split()) == {"-n"}

    (machine.home / "apt").unlink()
    shutil.copy(machine.scratch / "bin/make", machine.scratch / "bin/npm")
    assert deps(machine) == "" and not (machine.home / "apt").exists()


@pytest.mark.parametrize("lacks", ["sudo", "apt-get", "password"])
def test_packages_that_cannot_be_installed_are_named(machine, lacks):
    (machine.scratch / "bin" / lacks).unlink(missing_ok=True)
    errors = deps(machine, status=1, env={"NEEDS_PASSWORD": "yes" if lacks == "password" else ""})
    assert "apt-get install libgit2-dev\n" in errors and not (machine.home / "apt").exists()


def test_root_needs_no_sudo(namespaces, machine):
    machine.host(shutil.which("unshare"), "--map-root-user", SOURCE / "bootstrap", "deps")
    assert (machine.home / "libgit2-dev").exists() and not (machine.home / "sudo").exists()


def test_an_unknown_command_is_wrong_usage(folder):
    assert "usage:" in folder.host(SOURCE / "bootstrap", "chek", status=2).stderr


def demo(project, env, status=0):
    need("curl", "git")
    env = {"CORDON_DEMO_MODEL": "none", **env}
    done = project.host(SOURCE / "build-aux/run-demo", BUILD, project.root, env=env, status=status)
    for name in ("dates.py", "test_dates.py"):
        assert (
            tree(project.root / "demo-project")[name][2] == tree(SOURCE / "examples/demo")[name][2]
        )
    return done


def test_the_demo_uses_the_model_that_is_named_and_can_run_again(project):
    with ModelServer([FIX, "Fixed."] * 2, "anthropic") as model:
        for _ in range(2):
            done = demo(project, model.env)
            assert "\n+    return year % 4 == 0 and year % 100 != 0 or year % 400" in done.stdout
    assert "2000-02-29" in model.requests[0].last


def test_the_demo_uses_a_running_ollama_and_owns_up_to_a_failure(project):
    with ModelServer(lambda _: "Fixed.", key=None) as model:
        model.pages["/api/tags"]["models"].insert(0, {"name": "nomic-embed-text"})
        done = demo(project, {"OLLAMA_HOST": model.url}, status=1)
    assert model.requests[0].body["model"] == MODEL
    assert "did not get the tests to pass" in done.stderr


def test_without_a_model_the_demo_shows_the_jail_and_says_what_to_set(project):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        done = demo(project, {"OLLAMA_HOST": f"127.0.0.1:{held.getsockname()[1]}"})
    assert "FAILED (errors=1)" in done.stdout and done.stdout.endswith("dates.py\ntest_dates.py\n")
    assert "no agent runs" in done.stderr and "set ANTHROPIC_API_KEY" in done.stderr
