"""`cordon mcp`, by hand on the wire and through the official SDK's client."""

import json
import os
import re
from pathlib import Path

import pytest
from support.mcp import Server
from support.project import CORDON, wait_for

META = "io.modelcontextprotocol/"
STATELESS = {"_meta": {META + "protocolVersion": "2026-07-28", META + "clientCapabilities": {}}}
TOOLS = [
    "view_file",
    "write_file",
    "edit_file",
    "apply_patch",
    "run_command",
    "grep_search",
    "list_files",
    "find_symbol",
    "repo_map",
    "diagnostics",
    "rollback",
    "snapshot",
    "diff",
    "verify",
]


@pytest.fixture
def server(repo):
    started = Server(repo)
    yield started
    started.close()


def test_the_handshake_agrees_on_a_version(server):
    for asked, agreed in (("2024-11-05", "2024-11-05"), ("1999-01-01", "2025-11-25")):
        assert (
            server.ask("initialize", protocolVersion=asked)["result"]["protocolVersion"] == agreed
        )
    server.send({"method": "notifications/initialized"})
    assert server.ask("ping")["result"] == {}
    listed = server.ask("tools/list")["result"]
    assert [tool["name"] for tool in listed["tools"]] == TOOLS and "resultType" not in listed


def test_requests_without_a_handshake_carry_their_version(server):
    assert server.ask("server/discover", **STATELESS)["result"]["supportedVersions"] == [
        "2026-07-28"
    ]
    listed = server.ask("tools/list", **STATELESS)["result"]
    assert listed["resultType"] == "complete" and listed["cacheScope"] == "private"
    assert server.ask("server/discover")["error"]["code"] == -32602
    future = {**STATELESS["_meta"], META + "protocolVersion": "2099-01-01"}
    error = server.ask("tools/list", _meta=future)["error"]
    assert (error["code"], error["data"]["requested"]) == (-32022, "2099-01-01")


def test_work_stays_in_the_box(repo, server):
    server.call("edit_file", path="README", old_str="hello", new_str="first")
    server.call("snapshot", name="first")
    server.call("run_command", command="echo second >README")
    assert "-first\n+second\n" in server.call("diff", **{"from": "first"})
    server.call("rollback", snapshot="first")
    assert "-hello\n+first\n" in server.call("diff", path="README")
    assert "name" in server.call("snapshot", fails=True, name="a b")
    assert "path" in server.call("view_file", fails=True)
    assert server.ask("tools/call", name="apply")["error"]["code"] == -32602
    assert repo.read("README") == "hello\n"


def test_diff_does_not_show_a_hidden_file(repo):
    repo.write({".env": "KEY=secret\n"})
    server = Server(repo)
    server.call("write_file", path=".env", content="KEY=mine\n")
    shown = server.call("diff") + server.call("diff", path=".env")
    assert "mine" in shown and "secret" not in shown
    server.close()


def test_the_person_can_apply_while_the_server_is_idle(repo, server):
    server.call("write_file", path="new", content="1\n")
    repo.cordon("apply")
    assert repo.read("new") == "1\n"
    wait_for(lambda: repo.cordon("rollback", "base", status=None).returncode == 0, "it to make way")
    assert "restarted" in server.call("run_command", command="sleep 300", background=True)
    assert "busy" in repo.cordon("rollback", status=1).stderr


def test_a_cancelled_call_stops_and_gets_no_answer(repo, server):
    command = {"name": "run_command", "arguments": {"command": "touch begun; sleep 3000"}}
    server.send({"id": "slow", "method": "tools/call", "params": command})
    server.send({"id": "queued", "method": "tools/call", "params": command})
    wait_for(lambda: repo.json("status")["changes"], "the command to start")
    for name in ("queued", "slow"):
        server.send({"method": "notifications/cancelled", "params": {"requestId": name}})
    assert "none left" in server.call("run_command", command="pgrep -x sleep || echo none left")


def test_bad_messages_get_errors_and_the_server_goes_on(server):
    for message, code, id_ in (
        ("{", -32700, None),
        ("[]", -32600, None),
        (json.dumps([{}] * 1001), -32600, None),
        ("[" * 100, -32700, None),
        ('{"id":7,"method":"ping"}', -32600, 7),
        ('{"jsonrpc":"2.0","id":"a","method":"nope"}', -32601, "a"),
        ('{"jsonrpc":"2.0","id":8,"method":"tools/call","params":{"name":"\\u0000"}}', -32602, 8),
        ('"' + "x" * (17 << 20) + '"', -32700, None),
    ):
        server.send(message)
        reply = server.reply()
        assert (reply["error"]["code"], reply["id"]) == (code, id_)
    server.send("\r")
    server.send('[{"jsonrpc":"2.0","id":1,"method":"ping"},{"jsonrpc":"2.0","method":"x"}]\r')
    assert server.reply() == [{"jsonrpc": "2.0", "id": 1, "result": {}}]


def test_the_timeout_option_ends_a_command(repo):
    server = Server(repo, "--timeout", "300ms")
    assert "timed out after 300ms" in server.call(
        "run_command", True, command="sleep 99", timeout=99
    )
    server.close()


@pytest.mark.parametrize("number", ["9007199254740991", "-123456789012345678901", "1.50"])
def test_an_id_comes_back_as_it_was_written(server, number):
    params = '"params":{"id":-1,"a\\"1":[2e3],"name":"list_files"}'
    for method in ("ping", "tools/call"):
        server.send(f'{{"jsonrpc":"2.0",{params},"method":"{method}","id": {number}}}')
        assert f'"id":{number},' in server.process.stdout.readline()


def test_a_running_call_holds_up_neither_other_requests_nor_the_end(repo):
    server = Server(repo, "--wait", "1h")
    command = {"name": "run_command", "arguments": {"command": "touch begun; sleep 3000"}}
    server.send({"id": "slow", "method": "tools/call", "params": command})
    wait_for(lambda: repo.json("status")["changes"], "the command to start")
    assert server.ask("ping")["result"] == {} and server.ask("tools/list")["result"]["tools"]
    server.process.stdin.close()
    assert server.reply()["result"]["isError"]
    server.close()
    assert [change["path"] for change in repo.json("status")["changes"]] == ["begun"]


def test_a_long_command_reports_progress_and_goes_on_in_the_background(repo):
    server = Server(repo, "--wait", "1s")
    command = "echo early; until [ -e go ]; do sleep 0.02; done; echo late; exit 3"
    call = {"name": "run_command", "arguments": {"command": command}}
    notes = [server.ask("tools/call", **call, _meta={"progressToken": 2**53 - 1})]
    while "id" not in notes[-1]:
        notes.append(server.reply())
    text = notes.pop()["result"]["content"][0]["text"]
    assert {note["params"]["progressToken"] for note in notes} == {2**53 - 1}
    assert "still running" in text and "[exit status" not in text
    log = re.search(r"/\S+\.log", text)[0]
    server.call("write_file", path="go", content="")
    wait_for(
        lambda: "late\n" in (text := server.call("view_file", path=log)) and "status 3" in text
    )
    assert "early" in text + server.call("view_file", path=log)

    # On a busy machine the timeout may come before the command has gone to the background.
    call["arguments"] = {"command": "sleep 999", "timeout": 2}
    text = server.ask("tools/call", **call)["result"]["content"][0]["text"]
    if log := re.search(r"/\S+\.log", text):
        wait_for(lambda: "timed out after 2s" in server.call("view_file", path=log[0]))
    else:
        assert "timed out after 2s" in text
    server.close()


def test_a_quick_command_is_as_it_would_be_without_the_wait(server):
    text = server.call("run_command", True, command='seq 100000; echo "it\'s $0" >&2; exit 7')
    assert "100000\nit's bash\n" in text and text.endswith("[exit status 7]")
    server.call(
        "run_command", command="(while echo x; do echo >>$CORDON_ROOT/tmp/beat; sleep 0.01; done) &"
    )
    server.call(
        "run_command",
        command="cd $CORDON_ROOT/tmp; rm -f beat; until [ -s beat ]; do sleep 0.01; done",
    )


def test_a_picture_is_given_as_one(repo, server):
    repo.write({"a.png": b"\x89PNG\r\n\x1a\n\0", "big": b"GIF89a" + bytes(4 << 20), "a.bin": b"\0"})
    _, picture = server.ask("tools/call", name="view_file", arguments={"path": "a.png"})["result"][
        "content"
    ]
    assert picture == {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgoA"}
    assert "smaller copy" in server.call("view_file", True, path="big")
    assert "binary file" in server.call("view_file", True, path="a.bin")


def test_what_the_client_strips_from_the_environment_is_not_lost(repo):
    repo.write({"settings/cordon/config.json": '{"hide": ["diary"]}'}, repo.scratch)
    repo.write({"diary": "private"})
    env = {"XDG_CONFIG_HOME": str(repo.scratch / "settings"), "API_KEY": "not for servers"}
    env["CORDON_STATE_DIR"] = str(repo.scratch / "state")
    call = {"name": "run_command", "arguments": {"command": "cat diary; touch new"}}
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    # The client keeps the server's input open until it has the answer.
    client = '{ cat; until [ -s "$1" ]; do sleep 0.02; done; } | '
    client += 'env -i HOME="$HOME" PATH="$PATH" "$0" mcp >"$1"'
    answer = repo.scratch / "answer"
    done = repo.host("sh", "-c", client, CORDON, answer, env=env, input=message + "\n")
    assert "No such file" in answer.read_text() and "XDG_CONFIG_HOME" in done.stderr
    assert "API_KEY" not in done.stderr
    assert [change["path"] for change in repo.json("status", env=env)["changes"]] == ["new"]

    printed = repo.cordon("mcp", "--print-config", "-b", "other", "-q", env=env).stdout
    entry = json.loads(printed)["mcpServers"]["cordon"]
    assert entry["args"] == ["mcp", "-C", str(repo.root), "--box=other", "--quiet"]
    assert entry["env"].items() & env.items() == env.items() - {("API_KEY", env["API_KEY"])}


CLIENT = """
import asyncio, json, os, sys
from mcp import Client, StdioServerParameters

async def main():
    server = StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ))
    async with Client(server, mode=sys.argv[2]) as client:
        tools = await client.list_tools()
        await client.call_tool("write_file", {"path": "new", "content": "from the SDK\\n"})
        result = await client.call_tool("run_command", {"command": "cat new"})
        names = [tool.name for tool in tools.tools]
        print(json.dumps([client.protocol_version, names, result.content[0].text]))

asyncio.run(main())
"""


@pytest.mark.heavy
@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_the_official_client(repo, mode, version):
    python = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"), "mcp/bin/python")
    if not python.exists():
        pytest.skip("the MCP SDK is not installed; see .ci/setup.d/mcp.sh")
    agreed, names, text = json.loads(repo.host(python, "-c", CLIENT, CORDON, mode).stdout)
    assert (agreed, names) == (version, TOOLS) and text.startswith("from the SDK\n")
    assert repo.json("status")["changes"][0]["path"] == "new"


def test_verify_gives_the_verdict_by_the_users_checks(project):
    project.write({"answer": "wrong\n"})
    server = Server(project, "--verify", "grep right answer")
    server.call("write_file", path="answer", content="still wrong\n")
    assert "\nfailed: " in server.call("verify")
    server.call("write_file", path="answer", content="right\n")
    assert "\nverified: " in server.call("verify")
