"""The agent uses the user's MCP servers in the jail, and outlives their faults."""

import json
import os
from pathlib import Path

import pytest
from support.agent import DONE, changed, run_agent
from support.model_server import call
from support.project import SOURCE

ROOMY = ("--context-tokens", "200000")
SDK_SERVER = """
from mcp.server import MCPServer
server = MCPServer("sums")

@server.tool()
def add(numbers: list[int]) -> int:
    "Adds them up."
    return sum(numbers)

server.run()
"""


def configure(project, **servers):
    project.write({"server.py": (SOURCE / "tests/programs/mcp_server.py").read_text()})
    settings = json.dumps({"agent": {"mcp_servers": servers}})
    project.write({".config/cordon/config.json": settings}, project.home)


def server(*arguments, **more):
    return {
        "command": "python3",
        "args": ["-S", "server.py", *arguments],
        "env": {"WORD": "sum"},
    } | more


@pytest.mark.parametrize("arguments", [[], ["stateless"]])
def test_a_server_keeps_its_state_and_writes_only_to_the_box(project, arguments):
    configure(project, calc=server(*arguments))
    steps = [call("calc__add_up", n=2), call("calc__add_up", n="3"), call("rollback")]
    run = run_agent(project, [*steps, call("calc__add_up", n=1), DONE], *ROOMY)
    assert run.requests[0].tools[-3:] == ["calc__add_up", "calc__die", "calc__flood"]
    assert [text.split("\n")[0] for text in run.answers if "sum" in text] == [
        "sum 2",
        "sum 5",
        "sum 1",
    ]
    assert changed(project) == {"total"} and not (project.root / "total").exists()


def test_a_server_that_fails_is_reported_and_started_afresh(project):
    deaf = {"command": "sleep", "args": ["999"], "timeout": 1}
    configure(project, absent={"command": "no-such-server"}, deaf=deaf, calc=server())
    steps = [call("calc__die"), call("calc__flood"), call("calc__add_up", n=1), DONE]
    run = run_agent(project, steps, *ROOMY)
    assert "absent failed: it ended: cannot run no-such-server" in run.remarks
    assert "deaf failed: it did not answer in time" in run.remarks
    for text, words in zip(run.answers, ["out of luck", "more than 16 MiB"], strict=False):
        assert words in text and words in run.remarks
    assert run.answers[2].startswith("sum 1")


def test_a_wrong_entry_is_named(project):
    configure(project, remote={"url": "https://mcp.example.test"})
    assert 'remote: unknown key "url"' in project.cordon("policy", "show", status=2).stderr


@pytest.mark.heavy
def test_a_server_of_the_official_sdk(project):
    sdk = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"), "mcp")
    if not sdk.exists():
        pytest.skip("the MCP SDK is not installed; see .ci/setup.d/mcp.sh")
    configure(project, sums={"command": f"{sdk}/bin/python", "args": ["-c", SDK_SERVER]})
    run = run_agent(project, [call("sums__add", numbers=[2, 3]), DONE], *ROOMY, "--ro", str(sdk))
    assert run.answers == ["5"]
