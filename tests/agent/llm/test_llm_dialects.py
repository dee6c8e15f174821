"""Where real servers stray from the API that they copy, and what only one format has."""

import json

import pytest
from support.llm_driver import ASK, SEND, START, drive, result
from support.model_server import ModelServer, call, fail, raw, say

VIEW = {"name": "view_file", "arguments": {"path": "a"}}
LIST = {"name": "list_files", "arguments": {}}


def stream(*events, end="data: [DONE]\n\n"):
    return raw("".join(f"data: {json.dumps(event)}\n\n" for event in events) + end)


def chunk(reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": reason}]}


def fragment(name=None, arguments=None, **more):
    function = {"name": name, "arguments": arguments}
    return chunk(tool_calls=[{**more, "function": function}])


def talk(folder, script, *operations, provider="openai", **options):
    with ModelServer(script, provider) as model:
        return drive(folder, model.env, *operations or ASK, **options), model.requests


TWO_CALLS = {
    "no index": [
        fragment("view_file", '{"path"', id="a"),
        fragment(None, ':"a"}'),
        fragment("list_files", "", id="b"),
    ],
    "every index 0, as objects": [
        fragment("view_file", {"path": "a"}, id="a", index=0),
        fragment("list_files", {}, id="b", index=0),
    ],
    "no ids": [fragment("view_file", '{"path":"a"}'), fragment("list_files", "{}")],
    "id and name on every fragment": [
        fragment("view_file", '{"path"', id="a", index=0),
        fragment("view_file", ':"a"}', id="a", index=0),
        fragment("list_files", None, id="b", index=1),
    ],
    "one id for both": [
        fragment("view_file", '{"path":"a"}', id="a", index=0),
        fragment("list_files", "{}", id="a", index=1),
    ],
    "one id for both, and no index": [
        fragment("view_file", '{"path":"a"}', id="a"),
        fragment("list_files", "{}", id="a"),
    ],
    "interleaved, with a wild index": [
        fragment("view_file", '{"path"', id="a", index=10**12),
        fragment("list_files", "{", id="b", index=1),
        fragment("", ':"a"}', id="", index=10**12),
        fragment(None, "}", index=1),
    ],
    "encoded twice": [
        fragment("view_file", json.dumps('{"path":"a"}'), id="a"),
        fragment("list_files", "null", id="b"),
    ],
}


@pytest.mark.parametrize("dialect", TWO_CALLS)
def test_calls_are_put_together_and_replayed_well_formed(folder, dialect):
    script = [stream(*TWO_CALLS[dialect], chunk("stop")), "Done."]
    run, requests = talk(folder, script, *ASK, result("1"), result("2"), SEND)
    assert run.replies[0]["calls"] == requests[1].messages[1]["calls"] == [VIEW, LIST]


def test_reasoning_and_signatures_go_back_under_their_own_names(folder):
    signed = {"google": {"thought_signature": "sig"}}
    details = [
        {"type": "reasoning.text", "index": 0, "text": "One "},
        {"type": "reasoning.text", "index": 0, "text": "two."},
        {"type": "reasoning.text", "index": 0, "signature": "s"},
        {"type": "reasoning.encrypted", "index": 1, "data": "xyz"},
    ]
    events = [chunk(reasoning=each.get("text"), reasoning_details=[each]) for each in details]
    events += [fragment("list_files", "{}", id="a", extra_content=signed), chunk("stop")]
    _, requests = talk(folder, [stream(*events), "Done."], *ASK, result("1"), SEND)
    replayed = requests[1].body["messages"][2]
    assert replayed["reasoning"] == "One two." and "reasoning_content" not in replayed
    assert replayed["reasoning_details"] == [{**details[2], "text": "One two."}, details[3]]
    assert replayed["tool_calls"][0]["extra_content"] == signed


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_legal_framing_is_read(folder, newline):
    lines = ["\ufeff: OPENROUTER PROCESSING", "", "id: 1", "retry: 5", 'data:{"choices":']
    lines += ['data: [{"delta":{"content":"Hi"}}]}', "", "event: new", 'data: {"x": 1}', ""]
    run, _ = talk(folder, [raw(newline.join([*lines, "data: [DONE]"]))])
    assert run.reply["text"] == "Hi"
    assert (run.reply["input"], run.reply["cost"]) == (-1, -1) and run.reply["estimated"] > 100


def test_what_a_c_string_cannot_hold_loses_no_chunk(folder):
    run, _ = talk(folder, [stream(chunk(content="a\0b\ud83dc"), chunk("stop"))])
    assert run.reply["text"] == "a\ufffdb\ufffdc"


def test_the_servers_own_cost_and_cache_count_are_taken(folder):
    usage = {"prompt_tokens": 200, "completion_tokens": None, "prompt_cache_hit_tokens": 64}
    last = {"choices": [], "usage": {**usage, "prompt_tokens_details": None, "cost": 0.25}}
    reply = talk(folder, [stream(chunk("stop", content="Hi"), last)])[0].reply
    assert (reply["input"], reply["cached"], reply["output"], reply["cost"]) == (200, 64, -1, 0.25)


@pytest.mark.parametrize(
    ("body", "window"),
    [
        ({"error": {"type": "exceed_context_size_error", "n_ctx": 4096}}, 4096),
        ({"error": "request (9 tokens) exceeds the available context size (2048 tokens)"}, 2048),
        ({"object": "error", "message": "This model's maximum context length is 65536"}, 65536),
        ({"message": "However, the model's context length is only 8000 tokens"}, 8000),
        ({"error": "The number of tokens to keep is greater than the context length"}, 32768),
        ({"error": "the prompt is longer than the context length"}, 32768),
        ({"error": {"code": 400, "message": "Your input exceeds the context window"}}, 32768),
    ],
)
def test_overflow_is_known_by_its_words_under_any_status(folder, body, window):
    script = [raw(json.dumps(body), 500), stream(body if "error" in body else {"error": body})]
    run, _ = talk(folder, script, *ASK, SEND)
    assert [(each["end"], each["window"]) for each in run.replies] == [("overflow", window)] * 2


QUOTA = {"@type": "google.rpc.QuotaFailure", "violations": [{"quotaId": "RequestsPerDay"}]}


@pytest.mark.parametrize(
    "step",
    [
        raw(json.dumps({"error": {"message": "No more.", "code": "insufficient_quota"}}), 429),
        raw(json.dumps([{"error": {"message": "No more.", "details": [QUOTA]}}]), 429),
        raw('{"error": {"message": "No more.", "code": 402}}'),
        raw('error: {"code": 400, "message": "No more."}\n\n'),
        fail(500, "No more.", {"x-should-retry": "false"}),
    ],
)
def test_an_error_that_cannot_pass_is_not_retried(folder, step):
    run, requests = talk(folder, [step], fails=True)
    assert run.error["message"].endswith("No more.") and len(requests) == 1


def test_geminis_wait_is_read_from_the_body(folder):
    body = json.dumps({"error": {"code": 429, "details": [{"retryDelay": "34s"}]}})
    steps = (*ASK[:2], {"send": {"cancel_on_retry": True}})
    run, _ = talk(folder, [raw(body, 429)], *steps, provider="gemini")
    assert run.of("retry")[0]["wait_ms"] == 34_000


@pytest.mark.parametrize(
    ("provider", "step"),
    [
        ("ollama", raw('{"error": "XML syntax error on line 3: element <function> closed"}\n')),
        ("ollama", fail(500, "error parsing tool call: raw='{'")),
        ("openai", fail(500, "Failed to parse input at pos 12: <tool_call>")),
        ("gemini", stream({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, end="")),
    ],
)
def test_a_turn_that_the_server_could_not_parse_counts_as_empty(folder, provider, step):
    run, requests = talk(folder, lambda _: step, provider=provider)
    assert run.reply["end"] == "empty" and len(requests) == 3


def test_a_blocked_prompt_is_a_refusal(folder):
    blocked = stream({"promptFeedback": {"blockReason": "OTHER"}}, end="")
    reply = talk(folder, [blocked], provider="gemini")[0].reply
    assert (reply["end"], reply["detail"]) == ("refused", "OTHER")


def test_a_request_is_put_another_way_once_the_server_objects(folder):
    script = [
        fail(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        fail(422, "Extra inputs are not permitted: stream_options"),
        fail(400, '"auto" tool choice requires --enable-auto-tool-choice'),
        json.dumps(VIEW),
        fail(422, "stream_options again"),
    ]
    run, requests = talk(folder, script, *ASK, result("1"), SEND, fails=True)
    assert run.reply["calls"] == [VIEW] and len(run.of("warning")) == 1
    assert set(requests[4].body) == {"model", "stream", "max_completion_tokens", "messages"}
    assert "<tool_call>" in requests[4].system and "again" in run.error["message"]


def test_anthropic_is_asked_to_cache_up_to_this_request_and_the_last(folder):
    script = [call("list_files")] * 3 + ["Done."]
    _, requests = talk(folder, script, *ASK, *[result("1"), SEND] * 3, provider="anthropic")
    body = requests[-1].body
    marked = ["cache_control" in message["content"][-1] for message in body["messages"]]
    assert marked == [False, False, False, False, True, False, True]
    assert "cache_control" in body["system"][0]


def test_one_cache_key_lasts_for_a_conversation(folder):
    steps = (*ASK, {"user": "more"}, SEND, *ASK)
    _, requests = talk(folder, ["One"] * 3, *steps, provider="openai-responses")
    first, second, third = (request.body["prompt_cache_key"] for request in requests)
    assert first == second != third and requests[0].body["store"] is False


def test_text_that_never_becomes_an_item_is_replayed(folder):
    events = [{"type": "response.output_text.delta", "delta": "Hi"}, {"type": "response.completed"}]
    steps = (*ASK, {"user": "more"}, SEND)
    _, requests = talk(folder, [stream(*events), "Done."], *steps, provider="openai-responses")
    assert [each["text"] for each in requests[1].messages] == ["the task", "Hi", "more"]


def test_redacted_thinking_and_large_numbers_are_replayed_untouched(folder):
    hidden = {"type": "redacted_thinking", "data": "abc"}
    use = {"type": "tool_use", "id": "t", "name": "view_file", "input": {}}
    delta = {"type": "input_json_delta", "partial_json": '{"line_start": 12345678901234567891}'}
    events = [
        {"type": "content_block_start", "index": 0, "content_block": hidden},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_start", "index": 2, "content_block": use},
        {"type": "content_block_delta", "index": 2, "delta": delta},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ]
    with ModelServer([stream(*events, end=""), "Done."], "anthropic", strict=False) as model:
        drive(folder, model.env, *ASK, result("1"), SEND)
    replayed = model.requests[1].body["messages"][1]["content"]
    assert replayed == [hidden, {**use, "input": {"line_start": 12345678901234567891}}]


def test_a_reply_has_limits(folder):
    text = [chunk(content="x" * 2**20)] * 5
    calls = [fragment("list_files", "{}", id=str(number)) for number in range(129)]
    script = [stream(*text, chunk("stop")), stream(*calls, chunk("stop")), json.dumps(LIST) * 129]
    script.append(raw(b"data: " + b"x" * (8 * 2**20 + 1)))
    run, _ = talk(folder, script, *ASK, SEND, SEND, SEND, fails=True, tries=1)
    assert [(each["end"], each["calls"]) for each in run.replies] == [("cut_off", [])] * 3
    assert "larger than 8 MB" in run.error["message"]


@pytest.mark.parametrize(
    "order", [[1], [0, 2], [0, 1, 3], [0, 1, 2, 1], [0, 1, 2, 2], [0, 1, 2, 3, 3]]
)
def test_entries_out_of_order_are_refused(folder, order):
    saved = talk(folder, [say(call("list_files"))], *ASK, result("1"))[0].entries
    run, _ = talk(folder, [], *({"restore": saved[at]} for at in order), fails=True)
    assert "damaged or out of order" in run.error["message"]


@pytest.mark.parametrize("native", ['{"role": ', "", "1"])
def test_a_damaged_turn_is_refused(folder, native):
    *saved, last = talk(folder, ["Done."])[0].entries
    steps = ({"restore": entry} for entry in [*saved, {**last, "native": native}])
    assert "damaged" in talk(folder, [], *steps, fails=True)[0].error["message"]


def test_a_think_block_is_reasoning_and_calls_in_it_are_not_made(folder):
    text = f"\n<think>a < b, so {json.dumps(LIST)}</think>\n\nFine."
    with ModelServer([text], split=True) as model:
        run = drive(folder, model.env, START, {"user": "x"}, SEND)
    assert (run.reply["text"], run.reply["calls"], run.joined("text")) == ("Fine.", [], "Fine.")
    assert run.joined("reasoning") == f"a < b, so {json.dumps(LIST)}"
