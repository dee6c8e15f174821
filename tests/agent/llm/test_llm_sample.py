"""One question without tools, whose reply may have been started for the model."""

import pytest
from support.llm_driver import drive
from support.model_server import ModelServer, cut_off, empty

LINE = {"sample": {"user": "Mend it.", "start": "def f():\n", "stop": "\n", "reply_tokens": 70}}


@pytest.mark.parametrize("provider", ["ollama", "openai"])
def test_a_local_server_continues_a_started_reply(folder, provider):
    script = ["    return 1", "def f():\n    return 2\nmore", cut_off("  a "), empty()]
    with ModelServer(script, provider) as model:
        model.pages["/v1/models"]["data"][0]["owned_by"] = "llamacpp"
        run = drive(folder, model.env, *[LINE] * 4)
    assert [(reply["end"], reply["text"]) for reply in run.replies] == [
        ("complete", "    return 1"),
        ("complete", "    return 2"),
        ("cut_off", "  a "),
        ("complete", ""),
    ]
    body = model.requests[0].body
    assert body["messages"][-1] == {"role": "assistant", "content": "def f():\n"}
    options = body.get("options", body)
    assert options.items() >= {"stop": ["\n"], "temperature": 0.8, "top_k": 40}.items()
    assert options.get("num_predict", options.get("max_tokens")) == 70


@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic", "gemini"])
def test_any_other_server_is_sent_nothing_that_it_may_refuse(folder, provider):
    with ModelServer(["one\ntwo"], provider) as model:
        run = drive(folder, model.env, {"sample": {"user": "Mend it.", "stop": "\n"}})
    assert run.reply["text"] == "one"
    assert not {"stop", "top_k", "temperature"} & set(model.requests[0].body)
