"""`cordon acp`, driven as an editor would. Every line that it sends is held against the schema."""

import base64
import json
import os
import subprocess
from pathlib import Path

import pytest
from support.agent import PNG, QUICK, answer, changed, sh, write
from support.model_server import ModelServer, call, fail, refuse, say, stall
from support.project import CORDON, SOURCE, wait_for
from support.web import fetch

SDK = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"), "acp")
FLAGS = ("--verify", QUICK, "--context-tokens", "100000")


@pytest.fixture(scope="module")
def problems():
    if not SDK.exists():
        pytest.skip("the ACP SDK is not installed; see .ci/setup.d/conversation.sh")
    argv = [SDK / "bin/python", SOURCE / "tests/programs/acp_schema.py", SDK / "schema.json"]
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as checker:

        def check(method, message):
            print(json.dumps([method, message]), file=checker.stdin, flush=True)
            return json.loads(checker.stdout.readline())

        yield check


class Editor:
    def __init__(self, project, model, problems, flags):
        self.project, self.model, self.problems = project, model, problems
        self.process = project.start("acp", *FLAGS, *flags, env=model.env, cwd="/")
        self.methods, self.updates, self.permissions = {}, [], []
        self.choose = lambda request: "reject_once"
        everything = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True}
        hello = self.ask("initialize", protocolVersion=2, clientCapabilities=everything)
        assert hello["protocolVersion"] == 1

    def write(self, text):
        print(text, file=self.process.stdin, flush=True)

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}))

    def begin(self, method, **params):
        id = len(self.methods)
        self.methods[id] = method
        self.send(id=id, method=method, params=params)
        return id

    def read(self):
        message = json.loads(self.process.stdout.readline())
        method = message.get("method") or self.methods.get(message["id"])
        assert not self.problems(method, message), message
        if "method" not in message:
            return message
        if method == "session/update":
            self.updates.append(message["params"]["update"])
            return message
        assert method == "session/request_permission"
        self.permissions.append(message["params"]["toolCall"])
        if choice := self.choose(message):
            outcome = {"outcome": "selected", "optionId": choice}
            self.send(id=message["id"], result={"outcome": outcome})
        return message

    def wait(self, id):
        while "method" in (message := self.read()):
            pass
        assert message["id"] == id, message
        return message.get("result", message.get("error"))

    def ask(self, method, **params):
        return self.wait(self.begin(method, **params))

    def open(self, method="session/new", servers=(), **more):
        result = self.ask(method, cwd=str(self.project.root), mcpServers=servers, **more)
        self.session = more.get("sessionId") or result.get("sessionId")
        return result

    def begin_prompt(self, text, *more):
        blocks = [{"type": "text", "text": text}, *more]
        return self.begin("session/prompt", sessionId=self.session, prompt=blocks)

    def prompt(self, text, *more):
        self.updates.clear()
        result = self.wait(self.begin_prompt(text, *more))
        return result.get("stopReason", result)

    def cancel(self):
        self.send(method="session/cancel", params={"sessionId": self.session})

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"]["text"] for update in self.of(kind))

    def changed(self):
        return changed(self.project, "-b", self.session)

    def close(self):
        _, errors = self.process.communicate()
        assert self.process.returncode == 0 and "Sanitizer" not in errors, errors


@pytest.fixture
def start(project, problems):
    project.write({"answer": "wrong\n"})
    started = []

    def begin(*script, flags=(), servers=(), **options):
        started.append(Editor(project, ModelServer(script, **options), problems, flags))
        started[-1].open(servers=servers)
        return started[-1]

    yield begin
    for editor in started:
        editor.close()
        editor.model.__exit__()


def diffs(call):
    found = [each for each in call["content"] if each["type"] == "diff"]
    return {Path(each["path"]).name: (each["oldText"], each["newText"]) for each in found}


def test_the_schema_check_can_fail(problems):
    def check(**update):
        params = {"sessionId": "s", "update": {"sessionUpdate": "tool_call", **update}}
        return problems("session/update", {"jsonrpc": "2.0", "params": params})

    assert not check(toolCallId="1", title="t", kind="edit")
    assert check(toolCallId="1", title="t", kind="write")
    assert check(toolCallId="1", title="t", content=[{"type": "diff", "path": "/a"}])


@pytest.mark.heavy
def test_the_official_sdk_drives_a_session(project, problems):
    project.write({"answer": "wrong\n"})
    log = project.scratch / "lines"
    client = (SDK / "bin/python", SOURCE / "tests/programs/acp_sdk_client.py", log)
    with ModelServer([answer("right"), "Fixed it.", sh("sleep 999")]) as model:
        seen = json.loads(project.host(*client, CORDON, "acp", *FLAGS, env=model.env).stdout)
    assert [each["stop"] for each in seen if "stop" in each] == ["end_turn", "cancelled"]
    (asked,) = (each["permission"] for each in seen if "permission" in each)
    assert "verified" in asked["title"] and diffs(asked) == {"answer": ("wrong\n", "right\n")}
    assert project.read("answer") == "right\n"
    said = [each for each in seen if each.get("sessionUpdate") == "user_message_chunk"]
    assert [each["content"]["text"] for each in said] == ["Fix it.", "Wait."]

    steps = ["new", "prompt", "prompt", "close", "load"]
    asked = iter(["initialize", *(f"session/{step}" for step in steps)])
    for message in map(json.loads, log.read_text().splitlines()):
        assert not problems(message.get("method") or next(asked), message), message
    assert not list(asked)


def test_a_question_streams_and_asks_for_nothing(start):
    editor = start(say("It is wrong, as you see.", reasoning="Let me look."), provider="anthropic")
    assert not editor.updates
    assert editor.prompt("What is in it?") == "end_turn"
    (commands,) = editor.of("available_commands_update")
    assert {"diff", "apply", "undo"} < {each["name"] for each in commands["availableCommands"]}
    assert editor.text().endswith("It is wrong, as you see.")
    assert len(editor.of("agent_message_chunk")) > 1
    assert editor.text("agent_thought_chunk") == "Let me look."
    assert not editor.permissions and not editor.of("tool_call")
    assert editor.of("usage_update")[-1]["used"] > 0


def test_a_change_ends_with_one_request_that_has_the_patch_and_the_verdict(start, project):
    project.write({"long": "".join(f"{n}\n" for n in range(20)), "gone": "x\n"})
    odd = 'é "q"'
    steps = [{"step": "Mend", "status": "in_progress"}, {"step": "Test", "status": "odd"}]
    edits = sh("sed -i s/^10$/ten/ long; rm gone; printf '\\0' >binary")
    first = say(call("update_plan", plan=steps), answer("right"), write(odd, "no end"), edits)
    editor = start(first, "Done.", write("more", "1\n"), "Done.")
    assert editor.prompt("Fix it.") == "end_turn"
    (plan,) = editor.of("plan")
    assert [each["status"] for each in plan["entries"]] == ["in_progress", "pending"]
    assert editor.of("tool_call")[0]["locations"] == [{"path": str(project.root / "answer")}]
    assert diffs(editor.of("tool_call_update")[0]) == {"answer": ("wrong\n", "right\n")}
    (asked,) = editor.permissions
    assert diffs(asked) == {
        "answer": ("wrong\n", "right\n"),
        "gone": ("x\n", ""),
        "long": (project.read("long"), project.read("long").replace("10", "ten")),
        odd: (None, "no end"),
    }
    assert "verified: " in json.dumps(asked["content"][0]) and "binary" in str(asked["content"][-1])
    assert project.read("answer") == "wrong\n" and "answer" in editor.changed()

    editor.choose = lambda request: "allow_once"
    editor.prompt("Add more.")
    assert project.read("answer") == "right\n" and project.read("more") == "1\n"
    assert len(editor.permissions) == 2 and not editor.changed()


def test_a_patch_that_changed_after_it_was_shown_is_not_applied(start, project):
    signals = project.scratch / "signals"
    signals.mkdir()
    late = sh(f"(until [ -e {signals}/go ]; do sleep .05; done; touch unseen) &")
    editor = start(say(late, answer("right")), "Done.", flags=["--ro", str(signals)])

    def change_then_agree(_):
        (signals / "go").touch()
        wait_for(lambda: "unseen" in editor.changed())
        return "allow_once"

    editor.choose = change_then_agree
    editor.prompt("Fix it.")
    assert "Nothing was applied" in editor.text() and project.read("answer") == "wrong\n"


def test_cancelling_keeps_the_work_and_a_new_prompt_cancels_too(start):
    editor = start(say(write("kept", "1"), sh("sleep 999")), stall(), answer("right"), "Done.")
    first = editor.begin_prompt("Work.")
    while len(editor.of("tool_call")) < 2:
        editor.read()
    editor.cancel()
    assert editor.wait(first) == {"stopReason": "cancelled"}
    assert editor.of("tool_call_update")[-1]["status"] == "failed"
    assert editor.changed() == {"kept"} and not editor.permissions

    second = editor.begin_prompt("Think.")
    wait_for(editor.model.stalled.is_set)
    editor.choose = lambda request: editor.cancel()
    third = editor.begin_prompt("Fix it.")
    assert editor.wait(second) == editor.wait(third) == {"stopReason": "cancelled"}
    assert len(editor.permissions) == 1 and editor.project.read("answer") == "wrong\n"


def test_another_process_loads_the_session_and_goes_on(start):
    editor = start(say("Mending.", answer("right")), "Mended.")
    editor.prompt("Fix it.")
    editor.ask("session/close", sessionId=editor.session)
    assert editor.prompt("Hello?")["code"] == -32002

    other = start("Yes.")
    assert other.open("session/load", sessionId="acp-unknown")["code"] == -32002
    other.updates.clear()
    other.open("session/load", sessionId=editor.session)
    assert other.text("user_message_chunk") == "Fix it." and "Mended." in other.text()
    assert diffs(other.of("tool_call_update")[0]) == {"answer": ("wrong\n", "right\n")}
    other.updates.clear()
    other.open("session/resume", sessionId=editor.session)
    assert not other.text()
    other.prompt("Is it done?")
    assert "Mended." in other.model.requests[0].text


def test_each_session_has_its_own_box_and_the_commands_work(start):
    editor = start(answer("right"), "Done.", sh("touch planned"), "1. Do it.")
    editor.prompt("Fix it.")
    first = editor.session
    editor.open()
    editor.prompt("/diff")
    assert "There are no changes" in editor.text()
    editor.ask("session/set_mode", sessionId=editor.session, modeId="plan")
    assert editor.of("config_option_update")[0]["configOptions"][0]["currentValue"] == "plan"
    editor.prompt("How?")
    assert not editor.changed() and len(editor.permissions) == 1
    editor.prompt("/plan")
    assert editor.of("current_mode_update")[0]["currentModeId"] == "code"

    editor.session = first
    editor.prompt("/undo")
    assert not editor.changed()
    editor.prompt("/redo")
    editor.prompt("/diff")
    assert diffs(editor.of("tool_call_update")[0]) == {"answer": ("wrong\n", "right\n")}
    editor.prompt("/verify")
    assert "verified" in editor.text()
    assert editor.prompt("/aply") == "end_turn" and "did you mean /apply" in editor.text()
    editor.prompt("/apply")
    assert editor.project.read("answer") == "right\n"


def test_links_are_read_in_the_jail_and_pictures_reach_the_model(start, project):
    project.write({"a b.txt": "in the project\n", ".env": "TOKEN=hidden-in-the-project\n"})
    project.write({"diary": "outside the project\n"}, project.home)
    paths = [project.root / "a b.txt", project.root / ".env", project.home / "diary"]
    links = [{"type": "resource_link", "name": "f", "uri": path.as_uri()} for path in paths]
    data = base64.b64encode(PNG).decode()
    editor = start("Seen.", model="gpt-4o")
    editor.prompt("Look:", *links, {"type": "image", "mimeType": "image/png", "data": data})
    (request,) = editor.model.requests
    assert "in the project" in request.last and data in json.dumps(request.body)
    assert "hidden-in" not in request.text and "outside the project" not in request.text


def test_the_editors_mcp_server_runs_in_the_jail(start, project):
    project.write({"server.py": (SOURCE / "tests/programs/mcp_server.py").read_text()})
    server = {"name": "calc", "command": "python3", "args": ["-S", "server.py"]}
    server["env"] = [{"name": "WORD", "value": "sum"}]
    steps = [call("calc__add_up", n=2), "Two.", "Two.", call("calc__add_up", n=3), "Five.", "Five."]
    editor = start(*steps, servers=[server])
    editor.prompt("Add.")
    editor.prompt("Again.")
    assert "sum 5" in editor.model.requests[4].last
    assert editor.changed() == {"total"} and not (project.root / "total").exists()


def test_a_refused_host_is_asked_about(start, mirror):
    editor = start(sh(fetch(mirror)), sh(fetch(mirror)), "Got it.")
    editor.choose = lambda request: "allow_always"
    editor.prompt("Fetch it.")
    assert [each["title"] for each in editor.permissions] == [f"Let the jail reach {mirror}"]
    assert "a package" in editor.model.requests[2].last
    assert editor.project.sh(fetch(mirror), "-b", "other") == "a package\n"


def test_failures_and_limits_end_only_the_turn(start):
    editor = start(fail(401), refuse(), sh("true"), "Fine.", flags=["--max-steps", "1"])
    assert editor.prompt("One.")["code"] == -32603
    assert editor.prompt("Two.") == "refusal"
    assert editor.prompt("Three.") == "max_turn_requests"
    assert editor.prompt("Four.") == "end_turn"


def test_bad_messages_get_errors_and_the_session_goes_on(start):
    editor = start("Still here.")
    lines = {
        "{": -32700,
        "[" * 100: -32700,
        "[]": -32600,
        '{"id": null, "jsonrpc": "2.0", "method": "initialize"}': -32600,
        '{"jsonrpc": "2.0", "pad": "' + "x" * (17 << 20) + '"}': -32600,
    }
    for line, code in lines.items():
        editor.write(line)
        assert editor.wait(None)["code"] == code
    editor.write("")
    editor.send(method="no/such")
    editor.send(id="unasked", result={})
    session, root = {"sessionId": editor.session}, str(editor.project.root)
    for method, params, code in [
        ("fs/read_text_file", {}, -32601),
        ("session/new", {"cwd": "relative", "mcpServers": []}, -32602),
        ("session/new", {"cwd": root, "mcpServers": [{"type": "http", "name": "x"}]}, -32602),
        ("session/new", {"cwd": f"{root}/absent", "mcpServers": []}, -32002),
        ("session/load", {"cwd": root, "sessionId": "../x", "mcpServers": []}, -32603),
        ("session/prompt", {"sessionId": "other", "prompt": []}, -32002),
        ("session/prompt", {**session, "prompt": "text"}, -32602),
        ("session/prompt", {**session, "prompt": [{"type": "audio"}]}, -32602),
        ("session/set_mode", {**session, "modeId": "other"}, -32602),
    ]:
        assert editor.ask(method, **params)["code"] == code, (method, params)
    editor.prompt("x" * (2 << 20))
    assert "longer than 1 MiB" in editor.text()
    assert editor.prompt("Hello?") == "end_turn" and "Still here." in editor.text()
