"""A guest gets the credential and the provider that it would use outside, or cordon asks."""

import base64
import json

import pytest
from support.policy import configure, effective
from support.project import wait_for

pytest_plugins = ["support.net_lab"]

KEY = "made-up-key-0123456789"
LOGIN = "made-up-login-0123456789"
FUTURE = 4102444800
CLAUDE = "curl -sd {} $ANTHROPIC_BASE_URL/v1/messages"


def claude_login(token=LOGIN, expiry=FUTURE):
    login = {"accessToken": token, "refreshToken": "once", "expiresAt": expiry * 1000}
    return {".claude/.credentials.json": json.dumps({"claudeAiOauth": login})}


def codex_login(expiry=FUTURE):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expiry}).encode()).decode().rstrip("=")
    tokens = {"access_token": f"head.{claims}.signature", "account_id": "account"}
    return {".codex/auth.json": json.dumps({"OPENAI_API_KEY": None, "tokens": tokens})}


def settings(**members):
    return {".claude/settings.json": json.dumps(members)}


API_KEY = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
USE_LOGIN = ["--credential", "login"]


@pytest.mark.parametrize(
    ("guest", "files", "env", "flags", "said"),
    [
        ("claude", claude_login(), {}, [], "only if asked to"),
        ("claude", claude_login(), API_KEY, [], "both a login"),
        ("claude", {}, {"CLAUDE_CODE_OAUTH_TOKEN": LOGIN, **API_KEY}, [], "both a login"),
        ("claude", claude_login(expiry=1), API_KEY, USE_LOGIN, "has expired"),
        ("claude", {}, API_KEY, USE_LOGIN, "found no login"),
        ("claude", {}, {"CLAUDE_CODE_USE_BEDROCK": "1", **API_KEY}, [], "USE_BEDROCK is set"),
        ("claude", settings(env={"CLAUDE_CODE_USE_VERTEX": 1}), API_KEY, [], "USE_VERTEX in"),
        ("claude", settings(apiKeyHelper="pass") | claude_login(), {}, [], "apiKeyHelper"),
        ("claude", {}, {"ANTHROPIC_CUSTOM_HEADERS": "no colon", **API_KEY}, [], "NAME: VALUE"),
        ("claude", {}, {}, ["--credential", "both"], "key, login or none"),
        ("codex", codex_login(), API_KEY, [], "both a login"),
        ("codex", codex_login(expiry=1), {}, USE_LOGIN, "has expired"),
        ("codex", {".codex/config.toml": 'cli_auth_credentials_store="auto"'}, API_KEY, [], "both"),
        ("aider", {"project/.env": "OPENAI_API_BASE=https://a.test"}, API_KEY, [], "export the"),
    ],
)
def test_a_doubt_stops_the_run(user, guest, files, env, flags, said):
    user.write(files, user.home)
    error = user.cordon(guest, *flags, env=env, status=125).stderr
    assert said in error and KEY not in error and LOGIN not in error


@pytest.mark.parametrize(
    ("env", "choice", "header", "said"),
    [
        (API_KEY, "key", ("x-api-key", KEY), "API key ($ANTHROPIC_API_KEY)"),
        (API_KEY, "login", ("Authorization", f"Bearer {LOGIN}"), "login (claudeAiOauth"),
        ({"CLAUDE_CODE_OAUTH_TOKEN": KEY}, None, ("Authorization", f"Bearer {KEY}"), "login ($"),
    ],
)
def test_the_chosen_credential_is_named_and_relayed(lab, user, env, choice, header, said):
    provider = lab.site("api.anthropic.com", tls=True)
    user.write(claude_login(), user.home)
    configure(user, {"guest": {"credential": choice}})
    more = {"ANTHROPIC_CUSTOM_HEADERS": "X-A: 1\r\nX-B: b c", "CLAUDE_CODE_USE_BEDROCK": "0"}
    result = user.cordon("run", "--policy", "claude", "sh", "-c", CLAUDE, env=env | more)
    assert f"https://api.anthropic.com gets your {said}" in result.stderr
    headers = provider.requests[0].headers
    assert (headers[header[0]], headers["X-A"], headers["X-B"]) == (header[1], "1", "b c")
    user.sh("true")


def test_a_login_that_the_host_renews_is_followed_and_never_copied(lab, user):
    provider = lab.site("api.anthropic.com", tls=True)
    user.write(claude_login(), user.home)
    flags = ["--policy", "claude", *USE_LOGIN]
    assert user.find_in_jail([LOGIN], *flags) == []
    jail = user.start("run", *flags, "sh", "-c", f"while read a; do {CLAUDE}; done")

    def sent():
        jail.stdin.write("\n")
        jail.stdin.flush()
        assert jail.stdout.readline() == "hello\n"
        return provider.requests[-1].headers["Authorization"]

    assert sent() == f"Bearer {LOGIN}"
    user.write(claude_login("renewed-0123456789"), user.home)
    wait_for(lambda: sent() == "Bearer renewed-0123456789")


def codex_script(user):
    """Stands in for Codex: it calls the provider that its arguments name."""
    url = '$(echo "$*" | sed -n \'s/.*base_url="\\([^"]*\\).*/\\1/p\')'
    user.write(
        {"bin/codex": f'#!/bin/sh\nu={url}\n[ -z "$u" ] || curl -sd x $u/responses'}, user.home
    )
    (user.home / "bin/codex").chmod(0o755)
    user.env["PATH"] = f"{user.home}/bin:/usr/bin:/bin"


def test_codexs_login_goes_to_chatgpt(lab, user):
    provider = lab.site("chatgpt.com", tls=True)
    codex_script(user)
    user.write(codex_login(), user.home)
    assert user.cordon("codex", *USE_LOGIN, env=API_KEY).stdout == "hello\n"
    (request,) = provider.requests
    assert request.path == "/backend-api/codex/responses"
    assert request.headers["ChatGPT-Account-ID"] == "account"
    assert request.headers["Authorization"].startswith("Bearer head.")


@pytest.mark.parametrize(
    ("config", "relayed"),
    [
        ('model_provider = "ollama"', False),
        ('profile = "a"\n[profiles.a]\nmodel_provider = "azure"', False),
        ('model_provider = "openai"\n[profiles.a]\nmodel_provider = "azure"', True),
    ],
)
def test_codex_keeps_the_provider_that_the_user_set_up(lab, user, config, relayed):
    provider = lab.site("api.openai.com", tls=True)
    codex_script(user)
    user.write({".codex/config.toml": config}, user.home)
    said = user.cordon("codex", env={"OPENAI_ORG_ID": "org", **API_KEY}).stderr
    assert [each.headers["OpenAI-Organization"] for each in provider.requests] == ["org"] * relayed
    assert ("is not relayed" in said) != relayed


@pytest.mark.parametrize(
    "files",
    [
        {".env": f"DEEPSEEK_API_KEY={KEY}\nAIDER_MODEL=deepseek\n"},
        {"project/.env": f"\ufeffexport DEEPSEEK_API_KEY='{KEY}'\r\nAIDER_MODEL=deepseek\r\n"},
        {"project/.aider.conf.yml": f"model: deepseek\napi-key:\n  - a=b\n  - deepseek={KEY}\n"},
        {"project/.aider.conf.yml": f"model: deepseek\napi-key: [a=b, deepseek={KEY}]\n"},
    ],
)
def test_aider_finds_keys_and_settings_where_it_would_outside(lab, user, files):
    provider = lab.site("api.deepseek.com", tls=True)
    user.write(files, user.home)
    env = {"DEEPSEEK_API_KEY": "outranked", "AIDER_DARK_MODE": "true", "AIDER_API_KEY": f"a={KEY}"}
    script = "curl -sd {} $DEEPSEEK_API_BASE/chat/completions; echo $AIDER_MODEL $AIDER_DARK_MODE"
    script += f"; env | cat - .env .aider.conf.yml 2>/dev/null | grep {KEY} || true"
    assert user.sh(script, "--policy", "aider", env=env) == "hello\ndeepseek true\n"
    assert provider.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_each_model_of_opencodes_service_keeps_its_path(lab, user):
    provider = lab.site("opencode.ai", tls=True)
    env = {"OPENCODE_API_KEY": KEY}
    content = user.sh("echo $OPENCODE_CONFIG_CONTENT", "--policy", "opencode", env=env)
    zen, go = (each["options"]["baseURL"] for each in json.loads(content)["provider"].values())
    urls = [f"{zen}/messages", f"{zen}/models/a:generateContent", f"{go}/chat/completions"]
    user.sh(f"curl -sd x {' '.join(urls)}", "--policy", "opencode", env=env)
    assert [each.path for each in provider.requests] == [
        "/inference/anthropic/v1/messages",
        "/inference/google/v1beta/models/a:generateContent",
        "/inference/go/openai/v1/chat/completions",
    ]
    assert provider.requests[0].headers["x-api-key"] == KEY


def test_a_policy_can_let_further_requests_through(lab, user):
    lab.site("api.anthropic.com", tls=True)
    script = "curl -fs $ANTHROPIC_BASE_URL/projects/a || echo refused"
    assert user.sh(script, "--policy", "guest", env=API_KEY) == "refused\n"
    relay = effective(user, "--policy", "guest")["relay"]["anthropic"]
    configure(user, {"relay": {"anthropic": relay | {"requests": ["GET /projects/**"]}}})
    assert user.sh(script, "--policy", "guest", env=API_KEY) == "hello\n"
