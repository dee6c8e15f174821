"""What every wire format must do, against a server that rejects what the real API rejects."""

import email.utils
import json
import time

import pytest
from support.llm_driver import ASK, SEND, START, SYSTEM, TOOLS, drive, result
from support.model_formats import FORMATS
from support.model_server import (
    KEY,
    PROVIDERS,
    ModelServer,
    break_off,
    call,
    cut_off,
    disconnect,
    empty,
    fail,
    garble,
    overflow,
    raw,
    refuse,
    say,
    stall,
    unfinished,
)

pytestmark = pytest.mark.parametrize("provider", PROVIDERS)

AWKWARD = 'naïve 日本語 🙂 "quoted" \\ \t\r\n\ndata: [DONE]\n\u2028 end'
VIEW = call("view_file", path="a.c")
DANGER = call("run_command", command="rm -rf build")


def converse(folder, provider, script, *operations, server=None, **options):
    with ModelServer(script, provider, **server or {}) as model:
        return drive(folder, model.env, *operations or ASK, **options), model


@pytest.mark.parametrize("split", [False, True], ids=["whole", "every-byte"])
def test_a_conversation_with_parallel_calls(folder, provider, split):
    write = call("write_file", path="b.c", content=AWKWARD)
    script = [say(AWKWARD, VIEW, write, reasoning="Hm, ü."), call("list_files"), "Done."]
    steps = (*ASK, result("first"), result(AWKWARD, True), SEND, result("third"), SEND)
    run, model = converse(folder, provider, script, *steps, server={"split": split})

    assert [reply["end"] for reply in run.replies] == ["complete"] * 3
    assert [reply["text"] for reply in run.replies] == [AWKWARD, "", "Done."]
    assert run.replies[0]["calls"] == [vars(VIEW), vars(write)]
    assert run.replies[1]["calls"] == [{"name": "list_files", "arguments": {}}]
    assert run.joined("text") == AWKWARD + "Done."
    assert run.joined("reasoning") == "Hm, ü."
    assert not split or len(run.of("text")) > 3
    assert not run.of("retry") and not run.of("warning")

    last = model.requests[-1]
    assert (last.system, last.prompt.tools) == (SYSTEM, TOOLS)
    assert [(each["role"], each["text"]) for each in last.messages] == [
        ("user", "the task"),
        ("assistant", AWKWARD),
        ("tool", "first"),
        ("tool", AWKWARD),
        ("assistant", ""),
        ("tool", "third"),
    ]
    assert last.messages[1]["calls"] == [vars(VIEW), vars(write)]
    assert last.messages[3]["failed"] == (provider in ("anthropic", "gemini"))
    assert len(model.connections) == 1
    assert "temperature" not in json.dumps(last.body)


def test_usage_counts_the_whole_prompt_and_the_cache(folder, provider):
    script = [say(VIEW, usage={"output": 7}), say("Done.", usage={"output": 9})]
    run, model = converse(folder, provider, script, *ASK, result("text"), SEND)
    first, second = (request.tokens for request in model.requests)
    counts = [(each["input"], each["cached"], each["output"]) for each in run.replies]
    cached = (-1, -1) if provider == "ollama" else (0, first)
    assert counts == [(first, cached[0], 7), (second, cached[1], 9)]
    assert run.reply["tokens"] == second + 9
    assert run.reply["cost"] < 0


@pytest.mark.parametrize("status", [408, 429, 500, 503, 529])
def test_a_passing_error_is_retried_with_the_same_request(folder, provider, status):
    run, model = converse(folder, provider, [fail(status, "busy"), fail(status), "Done."])
    assert run.reply["text"] == "Done."
    assert run.of("retry")[0] == {"type": "retry", "text": f"HTTP {status}: busy", "wait_ms": 1}
    assert [request.body for request in model.requests] == [model.requests[0].body] * 3


def test_retries_end(folder, provider):
    run, model = converse(folder, provider, lambda _: fail(500, "it broke"), fails=True)
    assert len(model.requests) == 8
    assert "after 8 tries: HTTP 500: it broke" in run.error["message"]
    assert model.base_url in run.error["message"]


def test_retry_after_is_obeyed_and_can_be_cancelled(folder, provider):
    date = email.utils.formatdate(time.time() + 250, usegmt=True)
    script = [fail(429, headers={"Retry-After": value}) for value in ("200", "90.5", date)]
    script += [fail(429, "Please retry in 34.5s.", {}), fail(503, headers={})]
    sends = [{"send": {"cancel_after": 1}}] * len(script)
    run, _ = converse(folder, provider, script, *ASK[:2], *sends)
    waits = [event["wait_ms"] for event in run.of("retry")]
    assert waits[:2] == [200_000, 90_500] and 100_000 < waits[2] <= 250_000
    assert waits[3] == 34_500 and 375 <= waits[4] <= 500
    assert {reply["end"] for reply in run.replies} == {"cancelled"}


def test_a_very_long_pause_is_not_sat_out(folder, provider):
    run, _ = converse(folder, provider, [fail(429, headers={"Retry-After": "7200"})], fails=True)
    assert "a pause of 2h" in run.error["hint"]


@pytest.mark.parametrize("status", [400, 402, 404])
def test_a_final_error_is_not_retried(folder, provider, status):
    run, model = converse(folder, provider, [fail(status, "no good")], fails=True)
    assert f"HTTP {status}: no good" in run.error["message"]
    assert len(model.requests) == 1 and not run.error["usage"]


def test_a_wrong_key_is_named_but_never_shown(folder, provider):
    with ModelServer([], provider) as model:
        (variable,) = (name for name, value in model.env.items() if value == KEY)
        run = drive(folder, {**model.env, variable: "sk-wrong-1"}, *ASK, fails=True)
        assert model.rejected.pop()
    assert run.error["hint"] == f"check the key in {variable}"
    assert "sk-wrong-1" not in json.dumps(run.events)


def test_the_key_is_in_no_message_entry_or_prompt(folder, provider):
    script = [fail(500, f"I got {KEY}"), VIEW, fail(400, "x" * 580 + KEY)]
    steps = (START, {"user": f"use {KEY}"}, SEND, result(f"KEY={KEY}"), SEND)
    run, model = converse(folder, provider, script, *steps, fails=True)
    assert run.of("retry")[0]["text"] == "HTTP 500: I got [key]"
    assert KEY[:9] not in json.dumps(run.events)
    assert model.requests[-1].last == "KEY=[key]"
    assert KEY not in json.dumps(model.requests[-1].body) + model.requests[-1].path


def test_a_redirect_is_not_followed(folder, provider):
    with ModelServer([], provider) as elsewhere:
        moved = raw("", 307, {"Location": elsewhere.url + "/there"})
        run, _ = converse(folder, provider, [moved], fails=True)
    assert f"a redirect to {elsewhere.url}/there" in run.error["message"]
    assert not elsewhere.connections


def test_overflow_is_its_own_result(folder, provider):
    run, model = converse(folder, provider, [overflow()], server={"window": 2048})
    assert (run.reply["end"], run.reply["window"]) == ("overflow", 2048)
    assert len(model.requests) == 1


def test_a_prompt_beyond_a_known_window_is_not_sent(folder, provider):
    steps = (START, {"user": "word " * 3000}, SEND)
    run, model = converse(folder, provider, [], *steps, context_tokens=2048)
    assert run.reply["end"] == "overflow" and not model.requests
    run, model = converse(folder, provider, ["Done."], *steps, context_tokens=8192)
    assert run.reply["end"] == "complete"


def test_a_reply_that_fills_the_window_is_an_overflow(folder, provider):
    script = [say("Let me", stop="length", usage={"input": 2000, "output": 48})]
    run, _ = converse(folder, provider, script, context_tokens=2048)
    assert run.reply["end"] == "overflow"


def test_a_cut_off_reply_has_no_calls_and_is_not_kept(folder, provider):
    printed = '<tool_call>{"name": "list_files", "arguments": {}}</tool_call>'
    script = [cut_off("Now", DANGER), cut_off(printed), "Done."]
    run, model = converse(folder, provider, script, *ASK, SEND, {"user": "shorter"}, SEND)
    assert [(each["end"], each["calls"]) for each in run.replies[:2]] == [("cut_off", [])] * 2
    assert run.replies[0]["output"] > 0
    assert [each["text"] for each in model.requests[-1].messages] == ["the task\n\nshorter"]


def test_a_call_that_ends_right_at_the_cap_counts_as_cut_off(folder, provider):
    script = [say(DANGER, usage={"output": count}) for count in (100, 99)]
    run, _ = converse(folder, provider, script, *ASK, SEND, reply_tokens=100)
    assert [reply["end"] for reply in run.replies] == ["cut_off", "complete"]


def test_a_refusal_is_not_an_answer(folder, provider):
    run, _ = converse(folder, provider, [refuse()])
    assert run.reply["end"] == ("complete" if provider == "ollama" else "refused")


FAULTS = {
    "disconnect": disconnect("Now", DANGER),
    "unfinished": unfinished("Now", DANGER),
    "malformed": garble("Now", DANGER),
    "error": break_off(529, "Now", DANGER),
    "html": raw("<html>Sign in to the network</html>"),
    "nothing": raw(""),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_reply_is_dropped_and_asked_for_again(folder, provider, fault):
    # The first wait is cancelled, so that the test need not sit through it.
    steps = (*ASK[:2], {"send": {"cancel_on_retry": True}}, SEND)
    run, model = converse(folder, provider, [FAULTS[fault], "Done."], *steps)
    assert run.of("retry") and run.replies[0]["calls"] == []
    assert (run.reply["end"], run.reply["text"], run.reply["calls"]) == ("complete", "Done.", [])
    assert model.requests[-1].body == model.requests[0].body


def test_a_stalled_reply_is_dropped_and_asked_for_again(folder, provider):
    run, _ = converse(
        folder, provider, lambda _: stall("Now", DANGER), idle_timeout_ms=20, fails=True
    )
    assert "after 3 tries: the server sent nothing for 20ms" in run.error["message"]
    assert [entry["entry"] for entry in run.entries] == ["start", "user"]


def test_a_babbling_server_is_quoted(folder, provider):
    run, _ = converse(folder, provider, [raw(b"\xff\x00<h1>Hello</h1>\n")], fails=True, tries=1)
    assert "not valid JSON" in run.error["message"]
    assert "<h1>Hello</h1>" in run.error["message"]
    assert f"speaks the {provider} API" in run.error["hint"]


def test_an_empty_turn_is_retried_and_never_means_done(folder, provider):
    run, _ = converse(folder, provider, [empty(), say(" \n"), "Done."])
    assert run.reply["text"] == "Done." and len(run.of("retry")) == 2
    run, model = converse(folder, provider, lambda _: say(reasoning="Hm."))
    assert run.reply["end"] == "empty" and len(model.requests) == 3
    assert run.reply["input"] == 3 * model.requests[0].tokens


def test_cancelling_in_mid_stream_leaves_the_chat_usable(folder, provider):
    steps = (*ASK[:2], {"send": {"cancel_after": 1}}, SEND)
    run, model = converse(folder, provider, [stall("Now", DANGER), "Done."], *steps)
    assert [reply["end"] for reply in run.replies] == ["cancelled", "complete"]
    assert len(model.requests[1].messages) == 1


def test_the_deadline_cancels(folder, provider):
    run, _ = converse(folder, provider, [stall()], *ASK[:2], {"send": {"timeout_ms": 30}})
    assert run.reply["end"] == "cancelled"


def test_bad_arguments_are_reported_and_do_not_poison_the_history(folder, provider):
    calls = [call("view_file", '{"path": "a'), call("view_file", "[1]"), VIEW]
    steps = (*ASK, result("no", True), result("no", True), result("yes"), SEND)
    run, _ = converse(folder, provider, [say(*calls), "Done."], *steps)
    broken, array, good = run.replies[0]["calls"]
    assert "not valid JSON" in broken["problem"] and "one JSON object" in array["problem"]
    assert good == vars(VIEW) and run.reply["text"] == "Done."


def test_a_nul_in_arguments_is_refused_rather_than_changed(folder, provider):
    literal = call("write_file", path="a", content="\\u0000")
    run, _ = converse(folder, provider, [say(call("write_file", content="a\0b"), literal)])
    assert "NUL" in run.reply["calls"][0]["problem"]
    assert run.reply["calls"][1] == vars(literal)


def test_any_text_can_be_sent_and_open_calls_are_answered(folder, provider):
    steps = (START, {"user": "caf\\xe9"}, SEND, result(""), {"user": " "}, SEND)
    _, model = converse(folder, provider, [say(VIEW, VIEW), "Done."], *steps)
    texts = [each["text"] for each in model.requests[1].messages]
    assert texts[0] == "caf\ufffd" and texts[2] == texts[4] == "(empty)"
    assert "interrupted" in texts[3]


def test_a_chat_needs_no_tools_and_no_system_prompt(folder, provider):
    printed = '{"name": "list_files", "arguments": {}}'
    run, model = converse(folder, provider, [printed], {"start": {"system": ""}}, *ASK[1:])
    assert (run.reply["text"], run.reply["calls"]) == (printed, [])
    assert "tools" not in model.requests[0].body


def test_printed_calls_are_replayed_as_text(folder, provider):
    printed = 'Look.\n<tool_call>{"name": "view_file", "arguments": {"path": "a.c"}}</tool_call>'
    steps = (*ASK, result("int x;"), SEND)
    run, model = converse(folder, provider, [printed, "Done."], *steps, server={"split": True})
    assert (run.replies[0]["text"], run.replies[0]["calls"]) == ("Look.", [vars(VIEW)])
    assert run.joined("text") == "Look.Done."
    assert [(each["role"], each["text"]) for each in model.requests[1].messages[1:]] == [
        ("assistant", printed),
        ("user", "<tool_response>\nint x;\n</tool_response>"),
    ]


def test_a_restored_chat_sends_what_the_first_would_have(folder, provider):
    script = [say("One", VIEW, reasoning="Hm."), "Two", say(VIEW, DANGER), "Done."]
    steps = (*ASK, result("a"), SEND, {"user": "more"}, SEND, result("b"), SEND)
    first, original = converse(folder, provider, script, START, {"user": "dropped"}, *steps)
    crashed = [{"restore": entry} for entry in first.entries[:-2]]
    second, resumed = converse(folder, provider, ["Done."], *crashed, SEND)
    assert resumed.requests[0].body == original.requests[-1].body
    assert [entry["entry"] for entry in second.entries] == ["result", "assistant"]


def test_another_provider_can_take_over(folder, provider):
    first, _ = converse(folder, provider, [say("One", VIEW, reasoning="Hm.")], *ASK, result("a"))
    other = PROVIDERS[PROVIDERS.index(provider) - 1]
    steps = (*({"restore": entry} for entry in first.entries), SEND, result("b"), SEND)
    run, model = converse(folder, other, [VIEW, "Done."], *steps)
    assert run.reply["text"] == "Done."
    assert '{"name":"view_file","arguments":{"path":"a.c"}}' in model.requests[0].text
    assert model.requests[0].last == "<tool_response>\na\n</tool_response>"


def test_a_prompt_that_the_server_cut_is_warned_of_once(folder, provider):
    steps = (START, {"user": "word " * 15_750}, SEND, {"user": "again"}, SEND)
    run, _ = converse(folder, provider, [say("Hi.", usage={"input": 2051})] * 2, *steps)
    (warning,) = run.of("warning")
    assert "counted 2051 tokens" in warning["text"] and run.reply["tokens"] > 15_000
    run, _ = converse(folder, provider, ["Hi."] * 2, *steps)
    assert not run.of("warning")


def test_a_server_that_does_not_stream_is_understood(folder, provider):
    def at_once(request):
        return raw(json.dumps(FORMATS[provider].whole(request, reply)))

    reply = say("Look.", VIEW, usage={"input": 50, "cached": 0, "written": 0, "output": 5})
    run, _ = converse(folder, provider, [at_once, "Done."], *ASK, result("a"), SEND)
    assert (run.replies[0]["calls"], run.replies[0]["input"]) == ([vars(VIEW)], 50)
    assert run.joined("text") == "Look.Done."
