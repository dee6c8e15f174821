"""The scripted server itself: the providers' own SDKs read it, and its strictness can fail."""

import copy
import json
import os
from pathlib import Path

import pytest
from support.llm_driver import ASK, SEND, drive, result
from support.model_formats import FORMATS, Rejected
from support.model_server import PROVIDERS, ModelServer, break_off, call, fail, overflow, say
from support.project import SOURCE

SDKS = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"), "sdks/bin/python")


@pytest.mark.heavy
@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_providers_own_sdk_agrees_with_the_server(folder, provider):
    if not SDKS.exists():
        pytest.skip("the SDKs are not installed: see .ci/setup.d/llm.sh")
    text, usage = 'I will look at "naïve" 🙂.', {"input": 70, "cached": 0, "output": 30}
    calls = [call("view_file", path="a é.c"), call("view_file", path="b.c")]
    script = [say(text, *calls, reasoning="Let me think about it.", usage=usage)]
    script += [fail(429, "slow down"), overflow(), break_off(500), say("Done.", usage=usage)]
    with ModelServer(script, provider, split=True) as model:
        program = SOURCE / "tests/programs/sdk_client.py"
        output = folder.host(SDKS, program, provider, str(len(script)), env=model.env).stdout
    first, limited, too_long, broken, last = map(json.loads, output.splitlines())

    assert first == [text, [[each.name, each.arguments] for each in calls], 70, 30]
    assert limited["status"] == 429 and "slow down" in limited["text"]
    assert too_long["status"] == 400 and "scripted failure" in broken["text"]
    assert last == ["Done.", [], 70, 30]
    assert model.requests[-1].last == "ok\nok"


def history(body):
    return body.get("messages") or body.get("input") or body["contents"]


def replace_text(old, new):
    def change(body):
        body.update(json.loads(json.dumps(body).replace(old, new)))

    return change


@pytest.mark.parametrize(
    ("provider", "change", "words"),
    [
        *((each, lambda body: history(body).pop(), "without results") for each in PROVIDERS),
        *((each, lambda body: body.update(colour=1), "unknown fields") for each in PROVIDERS),
        ("openai", replace_text("reasoning_content", "other"), "must be passed back"),
        ("openai-responses", lambda body: body["input"].pop(1), "lacks its reasoning"),
        ("openai-responses", lambda body: body["input"][1].pop("encrypted_content"), "no such"),
        ("anthropic", replace_text("the task", "a task"), "bound to a different conversation"),
        ("anthropic", replace_text("careful", "rash"), "bound to a different conversation"),
        ("anthropic", lambda body: body["messages"][1]["content"].pop(0), "start with thinking"),
        ("gemini", replace_text("thoughtSignature", "other"), "thought_signature"),
        ("ollama", replace_text('"arguments": {}', '"arguments": "{}"'), "bad arguments"),
    ],
)
def test_a_request_that_the_real_api_rejects_is_rejected(folder, provider, change, words):
    with ModelServer([say(call("list_files"), reasoning="Hm."), "Done."], provider) as model:
        drive(folder, model.env, *ASK, result("1"), SEND)
    accepted = model.requests[1]
    change(body := copy.deepcopy(accepted.body))
    with pytest.raises(Rejected, match=words):
        FORMATS[provider].read(accepted.path, accepted.headers, json.dumps(body).encode(), True)
