"""What gateways, clouds and local servers state, want and refuse, each in its own words."""

import json

import pytest
from support.llm_driver import ASK, SEND, drive, result
from support.model_server import KEY, MODEL, PROVIDERS, ModelServer, call, fail, raw, say

pytest_plugins = ["support.net_lab"]

LIST = call("list_files")
SECRET = "gateway-secret-0123456789"
CHAT_REPLY = {"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]}


def test_headers_come_from_the_sdks_variables_and_the_configuration(folder):
    custom = f"X-Gateway: Other\r\n\n anthropic-workspace-id :{SECRET}\nX-Title: a plain title"
    env = {"ANTHROPIC_CUSTOM_HEADERS": custom, "OPENAI_ORG_ID": "org-1"}
    saved = {"headers": {"x-gateway": "saved", "X-Team": "red"}}
    with ModelServer([f"{SECRET}, a plain title"], "anthropic") as model:
        run = drive(folder, model.env | env, *ASK, fallback=saved)
    sent = model.requests[0].headers
    assert sent.get_all("X-Gateway") == ["Other"] and sent["X-Team"] == "red"
    assert sent["anthropic-workspace-id"] == SECRET and "OpenAI-Organization" not in sent
    assert run.reply["text"] == "[key], a plain title"

    env |= {"OPENAI_PROJECT_ID": "proj-1", "OPENAI_CUSTOM_HEADERS": "Authorization: Basic eA=="}
    with ModelServer(["Done."], key=None) as model:
        elsewhere = saved | {"base_url": f"{model.url}/other"}
        drive(folder, model.env | env | {"OPENAI_API_KEY": KEY}, *ASK, fallback=elsewhere)
    sent = model.requests[0].headers
    assert (sent["OpenAI-Organization"], sent["OpenAI-Project"]) == ("org-1", "proj-1")
    assert sent.get_all("Authorization") == ["Basic eA=="] and "X-Team" not in sent


@pytest.mark.parametrize(
    "given",
    [
        {"fallback": {"headers": {"A": f"{SECRET}\r\nHost: other"}}},
        {"fallback": {"headers": {"A: b\r\nC": SECRET}}},
        {"env": {"OPENAI_CUSTOM_HEADERS": SECRET}},
    ],
)
def test_a_broken_header_is_refused_without_showing_it(folder, given):
    with ModelServer() as model:
        env = model.env | given.get("env", {})
        error = drive(folder, env, fails=True, fallback=given.get("fallback")).error
    assert error["usage"] and SECRET not in json.dumps(error)


DATED = "/openai/deployments/mine/chat/completions?api-version=2025-04-01"
VERSION = {"OPENAI_API_VERSION": "2025-04-01"}


@pytest.mark.parametrize(
    ("env", "settings", "path"),
    [
        ({"AZURE_OPENAI_ENDPOINT": "/", **VERSION}, {"model": "mine"}, DATED),
        ({"AZURE_API_BASE": "/openai", **VERSION}, {"model": "mine"}, DATED),
        ({"AZURE_OPENAI_ENDPOINT": ""}, {"model": "gpt-5.5"}, "/openai/v1/chat/completions"),
        ({}, {"base_url": "/openai/deployments/mine?api-version=2025-04-01"}, DATED),
        (VERSION, {"base_url": "/openai/deployments/mine", "provider": "openai"}, DATED),
    ],
)
def test_azure_gets_its_path_and_its_header(user, lab, env, settings, path):
    site = lab.site("azure.example.test", {"*": CHAT_REPLY}, tls=True)
    url = "https://azure.example.test"
    env = {name: url + value if "AZURE" in name else value for name, value in env.items()}
    env |= {"OLLAMA_HOST": url, "https_proxy": None, "AZURE_OPENAI_API_KEY": KEY}
    settings = {name: url + value if "url" in name else value for name, value in settings.items()}
    assert drive(user, env | {"OPENAI_API_KEY": "other"}, *ASK, **settings).reply["text"] == "Done."
    (seen,) = site.requests
    assert (seen.path, seen.headers["api-key"], seen.headers["Authorization"]) == (path, KEY, None)


def test_a_vendor_is_asked_about_a_model_that_is_not_listed(user, lab):
    types = {"adaptive": {"supported": False}, "enabled": {"supported": True}}
    stated = {"max_input_tokens": 500000, "max_tokens": 9000}
    page = stated | {"capabilities": {"thinking": {"types": types}}}
    site = lab.site("api.anthropic.com", {"/v1/models/claude-new": page}, tls=True)
    env = {"OLLAMA_HOST": "x", "https_proxy": None, "ANTHROPIC_API_KEY": KEY}
    assert drive(user, env, model="claude-opus-5").info and not site.requests

    run = drive(user, env, *ASK, model="claude-new", effort="low", fails=True)
    assert (run.info["context_tokens"], run.info["reply_tokens"]) == (500000, 9000)
    assert json.loads(site.requests[1].body)["thinking"]["type"] == "enabled"

    error = drive(user, env, *ASK, model="llama3", fails=True).error
    assert error["usage"] and "has no model llama3" in error["message"]
    assert [seen.method for seen in site.requests[2:]] == ["GET"]


def listing(**facts):
    return {"/v1/models": {"data": [{"id": MODEL, **facts}]}}


OPENROUTER = listing(
    context_length=99000,
    top_provider={"context_length": 64000, "max_completion_tokens": 4000},
    pricing={"prompt": "0.000002", "completion": "0.00001"},
)
LITELLM = {"max_input_tokens": 64000, "input_cost_per_token": 2e-6, "output_cost_per_token": 1e-5}
LOADED = {"max_context_length": 262144, "loaded_instances": [{"config": {"context_length": 4096}}]}
RUNNING = {"models": [{"name": f"{MODEL}:latest", "context_length": 8192}]}


@pytest.mark.parametrize(
    ("provider", "pages", "window", "reply", "cost"),
    [
        ("anthropic", listing(max_input_tokens=500000, max_tokens=9000), 500000, 9000, -1),
        ("openai", OPENROUTER, 64000, 4000, 0.003),
        ("openai", listing(pricing={"prompt": "-1", "completion": "-1"}), 32768, 8192, -1),
        (
            "openai",
            {"/v1/model/info": {"data": [{"model_name": MODEL, "model_info": LITELLM}]}},
            *(64000, 16000, 0.003),
        ),
        ("openai", {"/api/v1/models": {"models": [{"key": MODEL, **LOADED}]}}, 4096, 1024, -1),
        ("openai", listing(owned_by="library") | {"/api/ps": RUNNING}, 8192, 2048, -1),
        (
            "gemini",
            {f"/v1beta/models/{MODEL}": {"inputTokenLimit": 90000, "outputTokenLimit": 7000}},
            *(90000, 7000, -1),
        ),
    ],
)
def test_limits_and_prices_are_asked_of_the_server(folder, provider, pages, window, reply, cost):
    usage = {"input": 1000, "output": 100}
    with ModelServer([say("Done.", usage=usage)], provider) as model:
        model.pages |= pages
        run = drive(folder, model.env, *ASK)
    assert (run.info["context_tokens"], run.info["reply_tokens"]) == (window, reply)
    assert run.reply["cost"] == pytest.approx(cost)


@pytest.mark.parametrize(
    ("variable", "loaded", "shown", "window"),
    [
        ("64000", 8192, {}, 64000),
        (None, 100000, {}, 100000),
        (None, 4096, {}, 32768),
        ("64000", 0, {"parameters": "num_ctx 9000"}, 9000),
        ("999999", 0, {}, 131072),
        ("8192", 0, {"remote_host": "https://cloud.invalid"}, 131072),
    ],
)
def test_ollama_keeps_the_window_that_the_user_set(folder, variable, loaded, shown, window):
    with ModelServer(["Done."], "ollama", window=131072) as model:
        model.pages["/api/ps"] = {"models": [{"name": MODEL, "context_length": loaded}]}
        model.pages["/api/show"] |= shown
        drive(folder, model.env | {"OLLAMA_CONTEXT_LENGTH": variable}, *ASK)
    assert model.requests[0].body["options"]["num_ctx"] == window


OVERFLOWS = {
    "Prompt contains 40000 tokens, too large for model with 9000 maximum context length": 9000,
    "This model's maximum prompt length is 9000 but the request contains 537812 tokens.": 9000,
    "ValidationException: Input is too long for requested model.": None,
    "Cannot truncate prompt with n_keep (13575) >= n_ctx (4096)": 4096,
    "Please reduce the length of the messages or completion.": None,
    "prompt token count of 140000 exceeds the limit of 9000": 9000,
    "invalid params, context window exceeds limit (2013)": None,
    "Your request exceeded model token limit: 9000 (requested: 291351)": 9000,
    "Range of input length should be [1, 9000]": 9000,
    "Input length (265330) exceeds model's maximum context length (9000).": 9000,
    "The input (20000 tokens) is longer than the model's context length (9000 tokens).": 9000,
    "Current length is 10000 while limit is 9000": 9000,
    "too many tokens: size limit exceeded by 100 tokens": None,
}


@pytest.mark.parametrize("words", OVERFLOWS)
def test_an_overflow_is_known_in_each_servers_words(folder, words):
    with ModelServer([fail(400, words)]) as model:
        reply = drive(folder, model.env, *ASK).reply
    assert (reply["end"], reply["window"]) == ("overflow", OVERFLOWS[words] or 32768)


def test_a_limit_on_the_rate_or_on_the_reply_is_no_overflow(folder):
    script = [
        fail(429, "Too many tokens, please wait before trying again."),
        fail(
            400, "max_tokens is too large: 8192. This model supports at most 4096 completion tokens"
        ),
        "Done.",
    ]
    with ModelServer(script) as model:
        assert drive(folder, model.env, *ASK).reply["text"] == "Done."
    assert [each.body["max_tokens"] for each in model.requests] == [8192, 8192, 4096]


def thinking_in(body):
    body = body | body.get("generationConfig", {})
    keys = ("thinking", "output_config", "thinkingConfig", "think", "reasoning", "reasoning_effort")
    return [body[key] for key in keys if key in body]


SUMMARISED = {"type": "adaptive", "display": "summarized"}


@pytest.mark.parametrize(
    ("provider", "name", "effort", "sent"),
    [
        ("anthropic", "claude-sonnet-5-5", None, [SUMMARISED]),
        ("anthropic", "claude-opus-4-8", None, []),
        ("anthropic", "claude-opus-4-8", "max", [SUMMARISED, {"effort": "max"}]),
        ("anthropic", "claude-haiku-4-5", "high", [{"type": "enabled", "budget_tokens": 16384}]),
        ("anthropic", "claude-sonnet-4-5-20250929", "none", []),
        ("anthropic", "claude-sonnet-4-5", None, []),
        ("gemini", "gemini-2.5-pro", "low", [{"thinkingBudget": 2048, "includeThoughts": True}]),
        ("gemini", "gemini-3.8-flash", "low", [{"thinkingLevel": "low", "includeThoughts": True}]),
        ("openai-responses", "gpt-5.5", "low", [{"effort": "low", "summary": "auto"}]),
        ("openai", "gpt-4o", "low", []),
    ],
)
def test_each_model_is_asked_to_think_in_its_own_way(folder, provider, name, effort, sent):
    with ModelServer(["Done."], provider, model=name) as model:
        run = drive(folder, model.env, *ASK, effort=effort)
    assert ("--effort" in run.joined("warning")) == (name == "gpt-4o")
    assert thinking_in(model.requests[0].body) == sent


@pytest.mark.parametrize(
    ("provider", "words", "sent"),
    [
        ("ollama", '"scripted" does not support thinking', []),
        ("ollama", 'think value "low" is not supported for this model', [True]),
        (
            "openai",
            "Unsupported parameter: 'reasoning_effort' is not supported with this model",
            [],
        ),
        ("openai-responses", "Unsupported parameter: 'reasoning.effort'", []),
        ("gemini", "Thinking level is not supported for this model.", [{"thinkingBudget": 2048}]),
        (
            "anthropic",
            "adaptive thinking is not supported on this model",
            [{"type": "enabled", "budget_tokens": 2048}],
        ),
    ],
)
def test_a_way_of_thinking_that_is_refused_gives_way_to_another(folder, provider, words, sent):
    with ModelServer([fail(400, words), "Done."], provider) as model:
        run = drive(folder, model.env, *ASK, effort="low")
    assert thinking_in(model.requests[1].body) == sent
    assert ("--effort" in run.joined("warning")) == (not sent)


def marked(request):
    messages = request.body["messages"]
    return [at for at, message in enumerate(messages) if "cache_control" in json.dumps(message)]


@pytest.mark.parametrize(
    "name", ["claude-opus-5", "bedrock/us.anthropic.claude-x", "qwen/qwen3-max"]
)
def test_a_gateway_gets_cache_marks_until_it_refuses_them(folder, name):
    script = [LIST, LIST, fail(400, "Extra inputs are not permitted: cache_control"), "Done."]
    with ModelServer(script, model=name) as model:
        drive(folder, model.env, *ASK, result("1"), SEND, result("2"), SEND)
    assert [marked(each) for each in model.requests] == [[0, 1], [0, 1, 3], [0, 3, 5], []]


@pytest.mark.parametrize(("cached", "warnings"), [(0, 1), (4000, 0)])
def test_a_cache_that_is_never_read_is_reported_once(folder, cached, warnings):
    step = say(LIST, usage={"input": 5000, "cached": cached})
    with ModelServer(lambda _: step, model="claude-opus-5") as model:
        run = drive(folder, model.env, *ASK, *[result("1"), SEND] * 6)
    assert run.joined("warning").count("prompt cache") == warnings


def as_mistral(request):
    roles = "".join(message["role"][0] for message in request.messages)
    return fail(400, "Unexpected role 'user' after role 'tool'") if "tu" in roles else LIST


def test_a_nudge_joins_the_last_result_where_no_message_may_follow_one(folder):
    with ModelServer(as_mistral) as model:
        run = drive(folder, model.env, *ASK, result("1"), {"user": "Go on."}, SEND)
        assert model.requests[-1].messages[-1]["text"] == "1\n\nGo on."
        drive(folder, model.env, *({"restore": each} for each in run.entries), result("2"), SEND)
    assert len(model.requests) == 4


def test_mistrals_blocks_of_thinking_are_shown_and_replayed(folder):
    def thinking(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    deltas = [[thinking("Let me ")], [thinking("see."), {"type": "text", "text": "Do"}], "ne."]
    events = [json.dumps({"choices": [{"delta": {"content": each}}]}) for each in deltas]
    with ModelServer(
        [raw("".join(f"data: {e}\n\n" for e in [*events, "[DONE]"])), "Yes."]
    ) as model:
        run = drive(folder, model.env, *ASK, {"user": "Sure?"}, SEND)
    assert run.joined("reasoning") == "Let me see."
    replayed = model.requests[1].body["messages"][2]["content"]
    assert replayed == [thinking("Let me see."), {"type": "text", "text": "Done."}]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_picture_is_sent_unless_the_server_refuses_it(folder, provider):
    script = [LIST, LIST, fail(400, "Could not process image"), "Done."]
    steps = [{"picture": "R29vZA=="}, result("1"), SEND, {"picture": "QmFk"}, result("2"), SEND]
    with ModelServer([*script, "Yes."], provider, model="claude-opus-5") as model:
        model.pages["/api/show"]["capabilities"].append("vision")
        run = drive(folder, model.env, *ASK, *steps)
        restored = [{"restore": each} for each in run.entries]
        drive(folder, model.env, *restored, {"user": "Sure?"}, SEND)
    bodies = [json.dumps(each.body) for each in model.requests]
    assert ["R29vZA==" in each for each in bodies] == [False, True, True, True, True]
    assert ["QmFk" in each for each in bodies] == [False, False, True, False, False]
    assert "you cannot see it" in model.requests[3].last


@pytest.mark.parametrize(
    ("env", "route"),
    [
        ({"HTTP_PROXY": "http://proxy.example.test:3128"}, "proxy"),
        ({"http_proxy": "proxy.example.test:3128", "NO_PROXY": "model.example.test:80"}, "direct"),
        ({"http_proxy": "proxy.example.test:3128", "no_proxy": "model.example.test:81"}, "proxy"),
        ({"ALL_PROXY": "https://proxy.example.test:3129"}, "private"),
        ({"ALL_PROXY": "https://proxy.example.test:3129", "SSL_CERT_FILE": None}, "private"),
    ],
)
def test_the_proxy_and_the_certificates_are_read_as_the_sdks_do(user, lab, env, route):
    name, pages = "proxy.example.test", {"*": CHAT_REPLY}
    sites = {
        "direct": lab.site("model.example.test", pages),
        "proxy": lab.site(name, pages, port=3128),
        "private": lab.site(name, pages, port=3129, tls=True),
    }
    if "SSL_CERT_FILE" in env:
        user.write({"trusted/ca.pem": lab.ca.read_bytes()})
        user.host("openssl", "rehash", "trusted")
        env = env | {"SSL_CERT_DIR": str(user.root / "trusted")}
    settings = {"base_url": "http://model.example.test/v1", "model": MODEL}
    assert drive(user, {"OLLAMA_HOST": "x", **env}, *ASK, **settings).reply["text"] == "Done."
    assert [name for name, site in sites.items() if site.requests] == [route]
