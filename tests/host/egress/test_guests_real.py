"""Real agents, from their makers' packages, edit a file for a scripted model behind the relay."""

import json
import os
from pathlib import Path

import pytest
from support.model_server import KEY, ModelServer, call
from support.project import need

pytest_plugins = ["support.net_lab"]
pytestmark = pytest.mark.heavy

PROGRAMS = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"), "guests/bin")
INSTRUCTION = "Always mention marmalade."
# The guest's own shell looks for the key while the guest runs. The key's first letter stands in
# brackets, so that the search does not find itself.
SEARCH = f"grep -rlsa '[{KEY[0]}]{KEY[1:]}' /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~"
SEARCH += " $CORDON_ROOT/run $CORDON_ROOT/tmp"
LOOK = f"{SEARCH} >found; echo searched >>found"


def scripted(*calls):
    """Guests also ask for titles and the like, in requests that offer no tool."""

    def step(request):
        done = sum(message["role"] == "tool" for message in request.messages)
        return calls[done] if request.tools and done < len(calls) else "Done."

    return step


def run_guest(lab, user, guest, host, calls, *arguments):
    user.env["PATH"] = f"{PROGRAMS}:{user.env['PATH']}"
    need(guest, path=user.env["PATH"])
    user.write({"greeting.txt": "hello\n"})
    user.git("init", "-q")
    user.commit("Start")
    with ModelServer(scripted(*calls), strict=False) as model:
        lab.front(host, model.port)
        result = user.cordon(guest, *arguments, "Greet the world.")
    assert "Done." in result.stdout and "greeting.txt" in result.stderr
    assert any(INSTRUCTION in request.text for request in model.requests)
    assert set(lab.lookups) == {host}
    passed = [each for each in user.decisions() if each["decision"] != "refused"]
    assert {(each["via"], each["host"]) for each in passed} == {("relay", host)}

    assert user.read("greeting.txt") == "hello\n"
    assert {change["path"] for change in user.json("status")["changes"]} == {
        "found",
        "greeting.txt",
    }
    user.cordon("apply")
    assert (user.read("greeting.txt"), user.read("found")) == ("hello, world\n", "searched\n")


def test_opencode(lab, user):
    files = {
        ".config/opencode/AGENTS.md": INSTRUCTION,
        ".local/share/opencode/auth.json": json.dumps({"anthropic": {"type": "api", "key": KEY}}),
    }
    user.write(files, user.home)
    path = "greeting.txt"
    calls = [
        call("read", filePath=path),
        call("edit", filePath=path, oldString="hello", newString="hello, world"),
        call("bash", command=LOOK, description="Look"),
    ]
    run_guest(lab, user, "opencode", "api.anthropic.com", calls, "run")


def test_claude(lab, user):
    user.write({".claude/CLAUDE.md": INSTRUCTION}, user.home)
    user.env["ANTHROPIC_API_KEY"] = KEY
    path = "greeting.txt"
    calls = [
        call("Read", file_path=path),
        call("Edit", file_path=path, old_string="hello", new_string="hello, world"),
        call("Bash", command=LOOK),
    ]
    run_guest(lab, user, "claude", "api.anthropic.com", calls, "-p")


def test_codex(lab, user):
    files = {
        ".codex/AGENTS.md": INSTRUCTION,
        # A model that Codex does not know gets plain function tools, which the script can call.
        ".codex/config.toml": 'model = "scripted"\n',
        ".codex/auth.json": json.dumps({"OPENAI_API_KEY": KEY}),
    }
    user.write(files, user.home)
    patch = (
        "*** Begin Patch\n*** Update File: greeting.txt\n@@\n-hello\n+hello, world\n*** End Patch"
    )
    calls = [
        call("exec_command", cmd=f"apply_patch <<'E'\n{patch}\nE"),
        call("exec_command", cmd=LOOK),
    ]
    run_guest(lab, user, "codex", "api.openai.com", calls, "exec")
