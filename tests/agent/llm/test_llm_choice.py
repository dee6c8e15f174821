"""Which provider, model, server and sizes are chosen, and what a reply costs."""

import json
import socket

import pytest
from support.llm_driver import ASK, drive
from support.model_server import KEY, MODEL, ModelServer, raw, say
from support.project import SOURCE

SHIPPED = json.loads((SOURCE / "data/models.json").read_text())


@pytest.fixture
def nobody():
    """A port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def model():
    with ModelServer(lambda _: "Done.", key=None, window=131072) as server:
        yield server


def own_models(folder, content):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    folder.write({".config/cordon/models.json": text}, folder.home)


@pytest.mark.parametrize(
    ("variables", "provider"),
    [
        ("ANTHROPIC_API_KEY OPENAI_API_KEY GEMINI_API_KEY", "anthropic"),
        ("ANTHROPIC_AUTH_TOKEN", "anthropic"),
        ("OPENAI_API_KEY GEMINI_API_KEY", "openai-responses"),
        ("GEMINI_API_KEY", "gemini"),
        ("GOOGLE_API_KEY", "gemini"),
    ],
)
def test_a_key_chooses_its_provider(folder, nobody, variables, provider):
    info = drive(folder, {"OLLAMA_HOST": nobody, **dict.fromkeys(variables.split(), KEY)}).info
    assert (info["provider"], info["model"]) == (provider, SHIPPED["defaults"][provider])
    assert info["reason"] == f"{variables.split()[0]} is set"
    assert info["priced"] and not info["context_guessed"] and info["reply_tokens"] == 32000


@pytest.mark.parametrize(
    ("name", "provider"),
    [("gemini-9", "gemini"), ("gpt-5.5", "openai-responses"), (f"{MODEL}:7b", "ollama")],
)
def test_a_model_chooses_its_provider(folder, model, name, provider):
    model.models.append(name)
    keys = dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"], KEY)
    assert (
        drive(folder, {"OLLAMA_HOST": model.url, **keys}, model=name).info["provider"] == provider
    )


@pytest.mark.parametrize(
    ("variable", "provider"),
    [
        ("OPENAI_API_BASE", "openai"),
        ("ANTHROPIC_BASE_URL", "anthropic"),
        ("GOOGLE_GEMINI_BASE_URL", "gemini"),
        ("AZURE_OPENAI_ENDPOINT", "azure"),
    ],
)
def test_a_server_that_is_set_up_beats_any_key(folder, model, nobody, variable, provider):
    keys = dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"], KEY)
    info = drive(folder, {"OLLAMA_HOST": nobody, variable: model.url, **keys}, model=MODEL).info
    assert info["provider"] == provider and info["base_url"].startswith(model.url)


@pytest.mark.parametrize(
    ("cloud", "key", "name"),
    [
        ("CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_API_KEY", "claude-opus-5"),
        ("CLAUDE_CODE_USE_VERTEX", "OPENAI_API_KEY", None),
        ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_API_KEY", None),
    ],
)
def test_a_stray_key_does_not_replace_the_users_cloud(folder, nobody, cloud, key, name):
    env = {"OLLAMA_HOST": nobody, cloud: "true", key: KEY}
    error = drive(folder, env, fails=True, model=name).error
    assert error["usage"] and f"{cloud} is set" in error["message"]
    provider = drive(folder, {**env, cloud: "0"}, model=name).info["provider"]
    assert drive(folder, env, model=name, provider=provider).info["reason"] == "as asked"


@pytest.mark.parametrize(
    ("name", "window", "priced"),
    [
        ("gpt-5", 272000, True),
        ("gpt-7-nova", 272000, False),
        ("google/gemini-2.5-pro", 1048576, True),
        ("anthropic/claude-sonnet-4.6", 1000000, True),
        ("us.anthropic.claude-sonnet-4-6-20260101-v1:0", 1000000, True),
        ("vertex_ai/claude-haiku-4-5@20251001", 200000, True),
        ("openai/gpt-4.1", 1047576, True),
        ("openai/gpt-4.1:free", 128000, False),
    ],
)
def test_a_model_is_known_under_a_gateways_name_for_it(folder, model, name, window, priced):
    info = drive(folder, model.env, model=name).info
    assert (info["context_tokens"], info["priced"]) == (window, priced)


def test_a_gateway_serves_any_family(folder, model, nobody):
    env = {"OLLAMA_HOST": nobody, "OPENAI_BASE_URL": model.base_url}
    for name in ("claude-opus-5", "gpt-5.5", "vendor/model"):
        assert drive(folder, env, model=name).info["provider"] == "openai"


@pytest.mark.parametrize("form", ["127.0.0.1:{}", ":{}", "http://localhost:{}/"])
def test_ollama_is_found_with_its_default_model(folder, model, form):
    model.models.append("qwen2.5-coder:7b")
    run = drive(folder, {"OLLAMA_HOST": form.format(model.port)}, *ASK)
    assert (run.info["provider"], run.info["model"]) == ("ollama", "qwen2.5-coder:7b")
    assert run.reply["text"] == "Done."


def test_ollama_model_beats_a_key(folder, model):
    env = {"OLLAMA_HOST": model.url, "OLLAMA_MODEL": MODEL, "ANTHROPIC_API_KEY": KEY}
    run = drive(folder, env, *ASK)
    assert (run.info["provider"], run.info["reason"]) == ("ollama", "OLLAMA_MODEL is set")
    assert KEY not in str(model.requests[0].headers)


def test_a_model_that_ollama_lacks_gets_the_command_to_fetch_it(folder, model):
    error = drive(folder, {"OLLAMA_HOST": model.url}, fails=True).error
    assert error["usage"] and "ollama pull qwen2.5-coder:7b" in error["hint"]
    assert error["hint"].endswith(MODEL)


@pytest.mark.parametrize(
    ("trained", "saved", "asked", "sent"),
    [(131072, 0, 0, 32768), (8192, 0, 0, 8192), (8192, 0, 20000, 8192), (131072, 50000, 0, 50000)]
    + [(131072, 50000, 4096, 4096)],
)
def test_ollama_is_always_told_the_window_and_never_to_cut(folder, trained, saved, asked, sent):
    with ModelServer(["Done."], "ollama", window=trained) as model:
        if saved:
            model.pages["/api/show"]["parameters"] = f'stop "x"\nnum_ctx     {saved}'
        run = drive(folder, model.env, *ASK, context_tokens=asked)
    request = model.requests[0]
    assert request.path == "/api/chat" and run.info["context_tokens"] == sent
    assert request.body["options"] == {"num_ctx": sent, "num_predict": sent // 4}
    assert request.body["truncate"] is False and request.body["shift"] is False


def test_settings_beat_the_environment_which_beats_the_configuration(folder, model, nobody):
    saved = {"provider": "anthropic", "model": "saved", "base_url": model.url, "reply_tokens": 99}

    def chosen(env, **settings):
        info = drive(folder, {"OLLAMA_HOST": nobody, **env}, fallback=saved, **settings).info
        return info["provider"], info["model"], info["base_url"] == model.url

    assert chosen({"GEMINI_API_KEY": KEY}) == ("anthropic", "saved", True)
    assert chosen({"ANTHROPIC_MODEL": "env"}) == ("anthropic", "env", True)
    assert chosen({"ANTHROPIC_MODEL": "env"}, model="flag") == ("anthropic", "flag", True)
    # The configured server is for another provider, and must not be sent this one's key.
    other = ("gemini", SHIPPED["defaults"]["gemini"], False)
    assert chosen({"LLM_PROVIDER": "gemini", "GEMINI_API_KEY": KEY}) == other
    assert chosen({"LLM_PROVIDER": "ollama", "GEMINI_API_KEY": KEY}, provider="gemini") == other


def test_a_base_url_alone_is_enough(folder, model, nobody):
    run = drive(folder, {"OLLAMA_HOST": nobody}, *ASK, base_url=model.base_url + "/")
    assert (run.info["provider"], run.info["model"]) == ("openai", MODEL)
    assert run.info["context_guessed"] and not run.info["priced"]
    assert "Authorization" not in model.requests[0].headers


def test_a_server_with_several_models_lists_them(folder, model, nobody):
    model.pages["/v1/models"]["data"].append({"id": "big", "max_model_len": 65536})
    env = {"OLLAMA_HOST": nobody, "OPENAI_BASE_URL": model.base_url}
    assert drive(folder, env, fails=True).error["hint"].endswith(f"{MODEL}, big")
    assert drive(folder, env, model="big").info["context_tokens"] == 65536


def test_llama_cpp_is_awaited_and_asked_about_its_template(folder, model):
    loading = raw(json.dumps({"error": {"code": 503, "type": "unavailable_error"}}), 503)
    listed = {"data": [{"id": "any.gguf", "owned_by": "llamacpp"}]}
    model.pages["/v1/models"] = lambda: listed if model.probes[1:] else loading
    model.pages["/props"] = {
        "default_generation_settings": {"n_ctx": 4096},
        "chat_template_caps": {"supports_tools": False},
    }
    assert drive(folder, model.env, *ASK, context_tokens=9000).info["context_tokens"] == 4096
    assert not model.requests[0].tools and "view_file {path" in model.requests[0].system


def test_a_password_in_the_url_is_used_but_not_shown(folder, model):
    url = f"http://me:hunter2hunter2@127.0.0.1:{model.port}/v1?api-version=1"
    run = drive(folder, model.env, *ASK, base_url=url)
    assert run.info["base_url"] == model.base_url and "hunter2" not in json.dumps(run.events)
    assert model.requests[0].headers["Authorization"].startswith("Basic ")
    assert model.requests[0].path == "/v1/chat/completions?api-version=1"


def test_a_proxy_is_not_used_for_loopback(folder, model, nobody):
    assert drive(folder, {**model.env, "http_proxy": f"http://{nobody}"}, *ASK).reply["text"]


def test_a_bearer_token_for_anthropic_and_a_key_with_a_newline(folder):
    with ModelServer(["Done."], "anthropic") as model:
        env = {**model.env, "ANTHROPIC_API_KEY": None, "ANTHROPIC_AUTH_TOKEN": KEY + "\r\n"}
        drive(folder, env, *ASK)
    assert model.requests[0].headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("env", "settings", "words"),
    [
        ({}, {"provider": "antropic"}, "did you mean anthropic?"),
        ({"LLM_PROVIDER": "x"}, {}, "LLM_PROVIDER: there is no provider"),
        ({}, {"provider": "gemini"}, "set GEMINI_API_KEY"),
        ({"GEMINI_API_KEY": KEY}, {"model": "claude-opus-5"}, "set ANTHROPIC_API_KEY"),
        ({}, {"base_url": "file:///etc/passwd"}, "is not an http or https URL"),
        ({}, {"base_url": "http://"}, "is not an http or https URL"),
        ({"GEMINI_API_KEY": "a\nX: b"}, {}, "GEMINI_API_KEY holds a character"),
        ({"GEMINI_API_KEY": KEY}, {"temperature": "warm"}, "not a number from 0 to 2"),
        ({"GEMINI_API_KEY": KEY}, {"context_tokens": 10}, "at least 512"),
    ],
)
def test_wrong_settings_are_usage_errors(folder, nobody, env, settings, words):
    error = drive(folder, {"OLLAMA_HOST": nobody, **env}, fails=True, **settings).error
    assert error["usage"] and words in error["message"] + error["hint"]


@pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama"])
def test_an_unreachable_server_is_named(folder, nobody, provider):
    settings = {"provider": provider, "base_url": f"http://{nobody}", "tries": 1}
    error = drive(folder, {"OLLAMA_HOST": nobody}, *ASK, fails=True, **settings).error
    assert f"cannot reach the model server at http://{nobody}" in error["message"]
    assert error["hint"] and not error["usage"]


@pytest.mark.parametrize(
    ("provider", "place", "wanted"),
    [
        ("openai", [], {"reasoning_effort": "low", "temperature": 0}),
        ("openai-responses", [], {"reasoning": {"effort": "low"}, "temperature": 0}),
        ("anthropic", [], {"output_config": {"effort": "low"}, "temperature": 0}),
        ("gemini", ["generationConfig"], {"thinkingConfig": {"thinkingLevel": "low"}}),
        ("ollama", [], {"think": "low"}),
    ],
)
def test_effort_and_temperature_are_sent_when_set(folder, provider, place, wanted):
    with ModelServer(["Done."], provider) as model:
        drive(folder, model.env, *ASK, effort="low", temperature="0")
    body = model.requests[0].body
    assert (body[place[0]] if place else body).items() >= wanted.items()


@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic"])
def test_cost_counts_reads_and_writes_of_the_cache(folder, provider):
    price = {"input": 2, "output": 10, "cache_read": 0.5, "cache_write": 4}
    above = {"above_tokens": 1000, "above": {"input": 4, "output": 20}}
    own_models(folder, {"models": {MODEL: {"price": price | above}}})
    usage = {"input": 1000, "cached": 600, "written": 300, "output": 50}
    for more, micros in (({}, 200 + 300 + 1200 + 500), ({"input": 1001}, 4004 + 1000)):
        with ModelServer([say("Done.", usage=usage | more)], provider) as model:
            assert drive(folder, model.env, *ASK).reply["cost"] == pytest.approx(micros / 1e6)


def test_the_users_models_lie_over_the_shipped_ones(folder, nobody):
    def info(**settings):
        found = drive(folder, {"OLLAMA_HOST": nobody, "ANTHROPIC_API_KEY": KEY}, **settings).info
        return found["model"], found["context_tokens"], found["priced"]

    assert info(model="claude-haiku-4-5-20251001")[1:] == (200000, True)
    assert info(model="claude-haiku-4-5-next")[1:] == (200000, False)
    models = {"claude-*": {"context_tokens": 5000}, "claude-opus-*": {"context_tokens": 7000}}
    models["claude-opus-5"] = {"price": None}
    content = json.dumps({"defaults": {"anthropic": "claude-opus-5"}, "models": models})
    own_models(folder, content.encode("utf-16"))
    assert info() == ("claude-opus-5", 7000, False)
    assert info(model="claude-sonnet-5") == ("claude-sonnet-5", 5000, True)


def test_the_users_models_can_change_the_request(folder):
    request = {"keep_alive": "1h", "options": {"num_thread": 2, "num_predict": None}}
    own_models(folder, {"models": {"*": {"request": request, "printed_calls": True}}})
    with ModelServer(["Done."], "ollama") as model:
        drive(folder, model.env, *ASK)
    body = model.requests[0].body
    assert (body["keep_alive"], body["options"]) == ("1h", {"num_ctx": 32768, "num_thread": 2})
    assert "tools" not in body


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"models": {', "line 1"),
        ([], "expected an object"),
        ({"model": {}}, 'unknown key "model"'),
        ({"defaults": {"claude": "x"}}, 'defaults: there is no provider named "claude"'),
        ({"models": {"m": {"context_tokens": 0.5}}}, "m: context_tokens: expected a whole"),
        ({"models": {"m": {"price": {"input": 1}}}}, "m: price: output: it is missing"),
        ({"models": {"m": {"price": {"input": -1, "output": 1}}}}, "input: expected dollars"),
        ({"models": {"m": {"request": {"messages": []}}}}, '"messages" cannot be set'),
    ],
)
def test_a_broken_models_file_is_named_with_the_place(folder, nobody, content, words):
    own_models(folder, content)
    error = drive(folder, {"OLLAMA_HOST": nobody, "GEMINI_API_KEY": KEY}, fails=True).error
    assert error["usage"] and "cordon/models.json: " in error["message"]
    assert words in error["message"]
