"""Caps, stopping, resuming, bad input, and what the terminal shows."""

import itertools
import json
import os
import pty
import re
import signal
import socket
import subprocess

import pytest
from support.agent import DONE, QUICK, answer, changed, run_agent, sh, write
from support.model_server import KEY, ModelServer, call, fail, raw, say, stall
from support.project import PATIENCE


@pytest.fixture
def wrong(project):
    project.write({"answer": "wrong\n"})
    return project


def configure(project, name, content):
    project.write({f".config/cordon/{name}.json": json.dumps(content)}, project.home)


def price(project):
    rates = {"input": 3, "cache_read": 0.3, "output": 15}
    configure(
        project, "models", {"models": {"scripted": {"context_tokens": 10**6, "price": rates}}}
    )


def endless(**usage):
    return (say(call("view_file", path=f"file{n}"), usage=usage) for n in itertools.count())


def test_steps_are_capped_by_default(wrong):
    run = run_agent(wrong, endless())
    assert (run.outcome, run.result["steps"]) == ("budget", 100)


def test_cost_is_capped_by_default(wrong):
    price(wrong)
    run = run_agent(wrong, endless(input=1000, cached=0, output=100_000))
    assert (run.outcome, run.result["steps"]) == ("budget", 4)
    assert run.result["cost_usd"] == pytest.approx(4 * 1.503)


def test_cost_is_capped_by_an_estimate_when_the_server_reports_no_usage(wrong):
    price(wrong)
    silent = {"input": 0, "cached": 0, "written": 0, "output": 0}
    script = (say("word " * 2000, sh(f"echo {n}"), usage=silent) for n in itertools.count())
    run = run_agent(wrong, script, "--max-cost", "0.2")
    assert "is spent (--max-cost)" in run.result["reason"]
    assert 2 < run.result["steps"] < 8
    assert run.remarks.count("reports no usage") == 1


@pytest.mark.parametrize("priced, cap", [(True, "$5 (--max-cost) or"), (False, "not known")])
def test_the_caps_are_announced(wrong, priced, cap):
    if priced:
        price(wrong)
    with ModelServer([DONE]) as model:
        said = wrong.cordon("agent", "Look.", env=model.env, status=None).stderr
    assert cap in said
    assert "5000000 tokens (--max-tokens)" in said


def test_cache_reads_count_towards_the_token_cap(wrong):
    run = run_agent(wrong, endless(input=2000, cached=1990, output=1), "--max-tokens", "5000")
    assert (run.outcome, run.result["steps"]) == ("budget", 3)
    assert run.result["cached_tokens"] == 3 * 1990


@pytest.mark.parametrize("step", [sh("sleep 999"), stall()], ids=["command", "model"])
def test_time_is_capped(wrong, step):
    run = run_agent(wrong, [step], "--timeout", "300ms")
    assert run.outcome == "budget"
    assert "--timeout" in run.result["reason"]


def test_settings_come_from_the_configuration_and_flags_win(wrong):
    configure(wrong, "config", {"agent": {"max_steps": 2, "verify": QUICK, "temperature": 0}})
    run = run_agent(wrong, endless())
    assert run.requests[0].body["temperature"] == 0
    assert (run.result["steps"], run.of("checks")[0]["commands"]) == (2, [QUICK])
    run = run_agent(wrong, endless(), "--max-steps", "1", "--verify", "true")
    assert (run.result["steps"], run.of("checks")[0]["commands"]) == (1, ["true"])


def start_until(project, model, wanted, *flags):
    """Returns the process once it has printed an event that holds the text."""
    arguments = ["agent", "--json", "Fix it.", "--verify", QUICK, *flags]
    process = project.start(*arguments, env=model.env, start_new_session=True)
    assert any(wanted in line for line in process.stdout)
    return process


@pytest.mark.parametrize("step", [sh("sleep 999"), stall()], ids=["command", "model"])
def test_ctrl_c_stops_cleanly_and_the_task_can_go_on(wrong, step):
    def script(request):
        return step if len(request.messages) > 1 else answer("right")

    with ModelServer(script) as model:
        waits = step.fault if hasattr(step, "fault") else None
        process = start_until(wrong, model, '"answer"' if waits else "sleep 999")
        assert not waits or model.stalled.wait(PATIENCE)
        os.killpg(process.pid, signal.SIGINT)
        result = json.loads(process.stdout.readlines()[-1])
        assert (process.wait(PATIENCE), result["outcome"]) == (130, "interrupted")
    assert changed(wrong) == {"answer"}
    assert run_agent(wrong, [answer("right"), DONE], "--resume", task=None).outcome == "verified"


def test_resume_after_a_kill(wrong):
    with ModelServer([say("My plan.", write("first", "")), sh("sleep 999")]) as model:
        process = start_until(wrong, model, "sleep 999")
        process.kill()
        process.wait()
    (transcript,) = wrong.state.glob("**/transcript.jsonl")
    with transcript.open("a") as file:
        file.write('{"entry":"res')
    run = run_agent(wrong, [answer("right"), DONE], "--resume", task=None)
    assert all(part in run.requests[0].text for part in ("Fix it.", "My plan.", "interrupted"))
    assert (run.outcome, run.result["steps"]) == ("verified", 4)
    assert changed(wrong) == {"first", "answer"}
    assert all(json.loads(line) for line in transcript.read_text().splitlines())


def boxes(project):
    return sorted(box["name"] for box in project.json("list")["boxes"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_attempts_that_are_stopped_keep_their_work_and_resume(wrong, stop):
    def number(request):
        return re.search(r"attempt (\d) of 2", request.text)[1]

    def first(request):
        return sh("sleep 999") if len(request.messages) > 1 else write(f"by{number(request)}", "")

    def then(request):
        return answer("right") if number(request) == "2" and "Go on." in request.last else DONE

    with ModelServer(first) as model:
        flags = ["--attempts", "2", "--setup", "touch tool", "--verify", "test -f tool"]
        process = start_until(wrong, model, "sleep 999", *flags)
        assert any("sleep 999" in line for line in process.stdout)
        os.killpg(process.pid, stop)
        assert process.wait(PATIENCE) == (130 if stop == signal.SIGINT else -stop)
    one, two, _ = boxes(wrong)
    assert [changed(wrong, "-b", box) - {"tool"} for box in (one, two)] == [{"by1"}, {"by2"}]
    run = run_agent(wrong, then, "--resume", task="Go on.")
    assert (run.outcome, run.result["steps"]) == ("verified", 4)
    assert (changed(wrong), boxes(wrong)) == ({"by2", "answer"}, ["default"])


def test_attempts_outlast_a_server_that_fails(wrong):
    def script(request):
        begins = "attempt 1" in request.text and len(request.messages) == 1
        return answer("right") if begins else fail(400)

    run = run_agent(wrong, script, "--attempts", "2")
    kept, _ = boxes(wrong)
    assert run.outcome == "error" and run.remarks.endswith(kept)
    assert changed(wrong, "-b", kept) == {"answer"}
    assert kept in run_agent(wrong, [DONE]).remarks


def test_a_follow_up_is_verified_against_the_same_start(wrong):
    run_agent(wrong, [answer("right"), "First."], "--verify", QUICK)
    run = run_agent(wrong, [answer("no"), DONE, DONE, DONE], "--resume", task="Now say no.")
    assert "Now say no." in run.requests[0].last
    assert run.outcome == "failed"


@pytest.mark.parametrize("name", ["state.json", "transcript.jsonl"])
def test_an_unknown_format_is_refused_untouched(wrong, name):
    run_agent(wrong, [DONE])
    (path,) = wrong.state.glob(f"**/agent/*/{name}")
    content = path.read_text().replace('"format":1', '"format":2')
    path.write_text(content)
    run = run_agent(wrong, [], "--resume", task=None)
    assert run.outcome == "error"
    assert "format" in run.stderr
    assert path.read_text() == content


def test_no_event_holds_a_key_that_a_check_prints(wrong):
    wrong.write({"notes": f"error: key={KEY}\n"})
    run = run_agent(wrong, [answer("right"), DONE], "--verify", "cat notes; false", "--max-steps=2")
    assert "key=" in str(run.of("check")) and KEY not in str(run.events)


def test_nothing_on_disk_holds_the_key(wrong):
    wrong.write({"notes": f"key={KEY}\n"})
    script = [call("view_file", path="notes"), fail(401, f"bad key {KEY}")]
    run = run_agent(wrong, script, task=f"Use {KEY}.")
    assert "key=" in run.answers[0]
    files = [path for path in wrong.state.glob("**/agent/**/*") if path.is_file()]
    assert len(files) >= 3
    assert not [path for path in files if KEY in path.read_text()]
    assert KEY not in json.dumps(run.events) + run.stderr


def test_a_new_task_refuses_unapplied_changes(wrong):
    wrong.sh("touch mine")
    with ModelServer([]) as model:
        refusal = wrong.cordon("agent", "Fix it.", env=model.env, status=2).stderr
    assert "mine" in refusal
    assert "--continue" in refusal
    assert run_agent(wrong, [DONE], "--continue").outcome == "no_change"
    assert changed(wrong) == {"mine"}


def test_the_task_may_come_from_a_file_or_standard_input(wrong):
    (wrong.scratch / "task").write_bytes("Réparez ça.\r\n".encode("utf-16"))
    run = run_agent(wrong, [DONE], "-f", str(wrong.scratch / "task"), task=None)
    assert "Réparez ça." in run.requests[0].last
    run = run_agent(wrong, [DONE], task="-", input="From a {pipe} {text}.")
    assert "From a {pipe} {text}." in run.requests[0].last


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([], "needs a task"),
        ([" "], "the task is empty"),
        (["fix", "it"], "in quotes"),
        (["-f", "absent"], "cannot read the task from absent"),
        (["-f", "/dev/zero"], "longer than 1 MiB"),
        (["x", "--verify", ""], "--verify needs a command"),
        (["x", "--max-steps", "0"], "--max-steps"),
        (["x", "--max-cost", "free"], "--max-cost"),
        (["x", "--max-cost", "1", "--provider", "ollama"], "the price of scripted is not known"),
        (["x", "--attempts", "99"], "--attempts"),
        (["x", "--setup-allow", "a b"], "--setup-allow"),
        (["x", "--provider", "opneai"], "openai"),
        (["x", "--verfy", "true"], "did you mean --verify"),
        (["x", "--policy", "./absent.json"], "absent.json"),
        (["x", "-C", "absent"], "absent"),
        (["--resume"], "no task to resume"),
    ],
)
def test_wrong_usage(wrong, arguments, cause):
    with ModelServer([]) as model:
        done = wrong.cordon("agent", *arguments, env=model.env, status=2)
    assert cause in done.stderr
    assert not done.stdout


def test_a_server_that_is_not_there(wrong):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        run = run_agent(wrong, [], "--base-url", f"http://{address}/v1", "--tries", "1")
    assert run.outcome == "error"
    assert address in run.stderr


def test_a_server_that_babbles_loses_no_work(wrong):
    run = run_agent(wrong, [answer("right"), raw("<html>hello</html>")], "--tries", "1")
    assert (run.outcome, run.result["files_changed"]) == ("error", 1)
    assert changed(wrong) == {"answer"}


HOSTILE = "\x1b]0;title\x07\x1b[2J\r\x9b\u202e\nverified: forged"


def shown(project, terminal, **env):
    script = [
        say(f"My plan. {HOSTILE}", sh(f"printf %s '{HOSTILE}'"), write(f"a{HOSTILE}", HOSTILE)),
        answer("right"),
        DONE,
    ]
    price(project)
    with ModelServer(script) as model:
        arguments = ["agent", "Fix it.", "--verify", QUICK, "-b", "other"]
        env = {**model.env, "TERM": "xterm", **env}
        if not terminal:
            return project.cordon(*arguments, env=env, stderr=subprocess.STDOUT).stdout
        ours, theirs = pty.openpty()
        process = project.start(*arguments, env=env, stdout=theirs, stderr=theirs)
        os.close(theirs)
        output = b""
        with pytest.raises(OSError), open(ours, "rb", 0) as screen:
            while True:
                output += screen.read(4096)
        assert process.wait(PATIENCE) == 0
        return output.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("terminal, env", [(False, {}), (True, {"NO_COLOR": "1"})])
def test_what_people_see(wrong, terminal, env):
    text = shown(wrong, terminal, **env)
    for part in (
        "using scripted",
        "| My plan.",
        "> write_file answer",
        "-wrong",
        "+right",
        ", $0.",
    ):
        assert part in text
    assert "cordon apply -b other" in text
    assert not set("\x1b\x07\r\x9b\u202e") & set(text)
    assert [line for line in text.split("\n") if line.startswith("verified")] == [
        f"verified: the checks pass; {QUICK} fails without the patch and passes with it"
    ]


def test_a_terminal_gets_colour_and_no_other_escape(wrong):
    sequences = shown(wrong, True).split("\x1b")[1:]
    assert {part[:4].split("m")[0] for part in sequences} <= {"[0", "[1", "[2", "[31", "[32", "[33"}
    assert sequences


def test_a_closed_pipe_stops_the_task(wrong):
    with ModelServer(endless()) as model:
        process = wrong.start("agent", "Fix it.", env=model.env)
        process.stdout.close()
        assert process.wait(PATIENCE) == 130
