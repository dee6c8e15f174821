"""What a guest keeps, and what it starts from. A shell stands in for the guest."""

import json

import pytest

pytest_plugins = ["support.net_lab"]

KEY = "sk-real-key-0123456789"
SECRET = "hunter-two"
RANDOM = "ghp_a1B2c3D4e5F6g7H8i9J0k1L2"
# The folder that each guest keeps, the user's instructions for it, and where they turn up.
GUESTS = {
    "claude": ("$CLAUDE_CONFIG_DIR", ".claude/CLAUDE.md", "$CLAUDE_CONFIG_DIR/CLAUDE.md"),
    "codex": ("$CODEX_HOME", ".codex/AGENTS.md", "$CODEX_HOME/AGENTS.md"),
    "opencode": (
        "~/.local/share/opencode",
        ".config/opencode/AGENTS.md",
        "~/.config/opencode/AGENTS.md",
    ),
    "openclaude": ("$OPENCLAUDE_CONFIG_DIR", ".openclaude/CLAUDE.md", "~/.openclaude/CLAUDE.md"),
    "aider": ("~/.aider", ".aider.conf.yml", "~/.aider.conf.yml"),
}


@pytest.mark.parametrize("guest", GUESTS)
def test_history_outlives_rollback_and_discard_and_is_no_change(user, guest):
    kept, instructions, inside = GUESTS[guest]
    policy = ("--policy", guest)
    user.write({instructions: "style: terse\n"}, user.home)
    assert (
        user.sh(f"cat {inside}; echo one >{kept}/history; echo a >edit", *policy)
        == "style: terse\n"
    )
    assert [change["path"] for change in user.json("status")["changes"]] == ["edit"]
    user.cordon("rollback", "base")
    user.sh(f"test ! -e edit; echo two >>{kept}/history", *policy)
    user.cordon("discard")
    user.cordon("gc")
    assert user.sh(f"cat {kept}/history", *policy, "-b", "another") == "one\ntwo\n"
    assert not list(user.home.glob(".*/history"))


def test_each_workspace_has_its_own_and_other_policies_have_none(user):
    user.sh("echo one >~/.claude/history", "--policy", "claude")
    (user.home / "second").mkdir()
    user.sh("test ! -e ~/.claude/history", "--policy", "claude", cwd=user.home / "second")
    user.sh("test ! -e ~/.claude/history")


def test_showing_the_policy_writes_nothing(user):
    assert ".claude" in user.cordon("policy", "show", "--policy", "claude").stdout
    assert not list(user.state.glob("**/guests"))


def test_a_guests_own_settings_stay_and_its_links_are_not_followed(user):
    user.write({".claude/CLAUDE.md": "first", "precious": "mine"}, user.home)
    user.sh(f"ln -sf {user.home}/precious ~/.claude/CLAUDE.md", "--policy", "claude")
    user.write({".claude/CLAUDE.md": "second"}, user.home)
    user.sh("test -h ~/.claude/CLAUDE.md", "--policy", "claude")
    assert (user.home / "precious").read_text() == "mine"


def test_claude_starts_from_settings_without_credentials(lab, user):
    provider = lab.site("gateway.example.test", tls=True)
    env = {
        "ANTHROPIC_BASE_URL": "https://gateway.example.test",
        "ANTHROPIC_AUTH_TOKEN": KEY,
        "ANTHROPIC_MODEL": "claude-sonnet-4-5-20250929",
        "DB_PASSWORD": SECRET,
        "DB": f"postgres://me:{SECRET}@db/a",
        "GH": RANDOM,
    }
    rules = {"deny": ["Bash(echo token=*)"]}
    server = {"args": ["--api-key", SECRET, f"--token={SECRET}", "-v"], "headers": {"A": SECRET}}
    state = {"theme": "dark", "projects": {"/other": SECRET}, "mcpServers": {"a": server}}
    files = {
        ".claude/settings.json": json.dumps({"env": env, "permissions": rules}),
        ".claude/.credentials.json": json.dumps({"claudeAiOauth": {"accessToken": SECRET}}),
        ".claude/skills/a/SKILL.md": f"Use {KEY}.",
        ".claude/skills/a/.env": SECRET,
        ".claude/history.jsonl": SECRET,
        ".claude.json": json.dumps(state),
    }
    user.write(files, user.home)
    policy = ("--policy", "claude")
    assert (
        user.find_in_jail(
            [KEY, SECRET, RANDOM], *policy, first="curl -so /dev/null $ANTHROPIC_BASE_URL"
        )
        == []
    )
    assert provider.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert json.loads(user.sh("cat ~/.claude/settings.json", *policy)) == {
        "env": {"ANTHROPIC_MODEL": env["ANTHROPIC_MODEL"]},
        "permissions": rules,
    }
    copied = json.loads(user.sh("cat ~/.claude/.claude.json", *policy))
    assert copied["theme"] == "dark" and copied["mcpServers"] == {
        "a": {"args": ["--api-key", "-v"]}
    }
    assert user.sh("cat ~/.claude/skills/a/*", *policy) == "Use cordon-placeholder."


def test_claudes_login_is_relayed(lab, user):
    provider = lab.site("api.anthropic.com", tls=True)
    login = json.dumps({"claudeAiOauth": {"accessToken": KEY, "refreshToken": SECRET}})
    user.write({"elsewhere/.credentials.json": login}, user.home)
    script = "curl -s $ANTHROPIC_BASE_URL/v1/messages; echo $CLAUDE_CODE_OAUTH_TOKEN"
    output = user.sh(
        script, "--policy", "claude", env={"CLAUDE_CONFIG_DIR": f"{user.home}/elsewhere"}
    )
    assert output == "hello\ncordon-placeholder\n"
    assert provider.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_opencode_starts_from_settings_with_comments(user):
    settings = f"""{{ // "a": "{SECRET}"
        "model": "a//b", /* note */
        "provider": {{"mine": {{"options": {{"apiKey": "{{env:MINE}}", "token": "{SECRET}",}}}}}},
    }}"""
    keys = {"anthropic": {"key": KEY}, "openrouter": {"key": KEY}, "other": {"key": SECRET}}
    files = {
        "xdg/opencode/opencode.jsonc": settings,
        "xdg/opencode/broken.json": f'{{"apiKey": "{SECRET}"',
        ".local/share/opencode/auth.json": json.dumps(keys),
    }
    user.write(files, user.home)
    user.env["XDG_CONFIG_HOME"] = f"{user.home}/xdg"
    policy = ("--policy", "opencode")
    result = user.cordon("run", *policy, "--", "sh", "-c", "cat $XDG_CONFIG_HOME/opencode/*")
    assert "broken.json is not copied for the guest" in result.stderr
    provider = {"mine": {"options": {"apiKey": "{env:MINE}"}}}
    assert json.loads(result.stdout) == {"model": "a//b", "provider": provider}
    assert json.loads(user.sh("echo $OPENCODE_CONFIG_CONTENT", *policy))["provider"] == {
        "anthropic": {"options": {"baseURL": "http://127.0.0.1:61081/v1"}},
        "openrouter": {"options": {"baseURL": "http://127.0.0.1:61082/api/v1"}},
    }
    assert user.find_in_jail([KEY, SECRET], *policy) == []


def test_codex_starts_from_toml_without_credentials(user):
    kept = ['model = "gpt-5"', "model_auto_compact_token_limit = 9000", "[mcp_servers.a]"]
    kept += ['command = "serve"', "[tui]", 'notes = """', "", "[not a table", '"""']
    settings = [
        *kept[:2],
        f'# token = "{SECRET}"',
        *kept[2:4],
        f'env = {{ API_KEY = "{SECRET}" }}',
        f'args = [\n  "--token",\n  "{SECRET}",\n]',
        f'bearer_token = """\n{SECRET}\n"""',
        f'[mcp_servers.a.http_headers]\nX = "{SECRET}"',
        *kept[4:],
    ]
    user.write({".codex/config.toml": "\n".join(settings)}, user.home)
    assert user.sh("cat $CODEX_HOME/config.toml", "--policy", "codex").splitlines() == kept


def test_aider_starts_from_yaml_without_credentials(user):
    settings = f"model: a\napi-key:\n- gemini={SECRET}\nread:\n  - A.md\nopenai-api-key: {KEY}\n"
    user.write({".aider.conf.yml": settings}, user.home)
    script = "cat ~/.aider.conf.yml; echo $OPENAI_API_KEY; touch .aider.tags.cache.v4/a"
    assert user.sh(script, "--policy", "aider") == "model: a\nread:\n  - A.md\ncordon-placeholder\n"
    assert user.json("status")["changes"] == []


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_yaml_loses_only_the_items_with_credentials(user, newline):
    kept = "- name: a\n  extra_params:\n    max_tokens: 8192\n\n"
    settings = f"{kept}- name: b\n  extra_headers:\n\n    # note\n    A: {SECRET}\n"
    user.write({".aider.model.settings.yml": settings.replace("\n", newline)}, user.home)
    assert user.sh("cat ~/.aider.model.settings.yml", "--policy", "aider") == kept


def test_a_program_gets_the_policys_arguments_first(user):
    user.write({"bin/codex": '#!/bin/sh\nprintf "%s\\n" "$@"\n'}, user.home)
    (user.home / "bin/codex").chmod(0o755)
    env = {"PATH": f"{user.home}/bin:/usr/bin:/bin", "OPENAI_API_KEY": KEY}
    lines = user.sh("codex exec 'a b'", "--policy", "codex", env=env).splitlines()
    assert 'base_url="http://127.0.0.1:61081/v1"' in lines[3] and lines[-2:] == ["exec", "a b"]


@pytest.mark.parametrize(
    ("guest", "message"),
    [
        ({"keep": ["~/.a"]}, 'has no "name"'),
        ({"name": "../a"}, "not a plain name"),
        ({"name": "a", "keep": [".a"]}, "does not start with"),
        ({"name": "a", "keep": ["~/"]}, "a folder of its own"),
        ({"name": "a", "seed": [{"from": "~/a"}]}, "seed: to: it is missing"),
    ],
)
def test_a_bad_guest_is_explained(user, guest, message):
    user.write({"p.json": json.dumps({"guest": guest})}, user.home)
    result = user.cordon("run", "--policy", user.home / "p.json", "--", "true", status=125)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("guest", "installed", "on_path"),
    [
        ("claude", ".local/share/claude/versions/1", ".local/bin"),
        ("claude", ".claude/local/claude", ".claude/local"),
        ("codex", ".codex/packages/standalone/current/bin/codex", ".local/bin"),
        ("opencode", ".opencode/bin/opencode", ".opencode/bin"),
        ("aider", ".local/share/uv/tools/aider-chat/bin/aider", ".local/bin"),
    ],
)
def test_a_guest_is_found_where_its_installer_puts_it(user, guest, installed, on_path):
    user.write({installed: "#!/bin/sh\necho started\n", f"{on_path}/other": ""}, user.home)
    (user.home / installed).chmod(0o755)
    if not (user.home / on_path / guest).exists():
        (user.home / on_path / guest).symlink_to(user.home / installed)
    user.env["PATH"] = f"{user.home / on_path}:/usr/bin:/bin"
    assert user.cordon("run", "--policy", guest, "--", guest).stdout == "started\n"


def test_a_link_in_a_kept_folder_leads_no_later_mount_to_the_host(user):
    user.write({".claude/local/deep/claude": "", "precious/a": ""}, user.home)
    user.sh(f"ln -s {user.home}/precious ~/.claude/local", "--policy", "claude")
    flags = ["--policy", "claude", "--ro", user.home / ".claude/local/deep"]
    user.cordon("run", *flags, "--", "true", status=None)
    assert [path.name for path in (user.home / "precious").iterdir()] == ["a"]


def test_showing_the_hosts_folder_too_shows_no_login(user):
    user.write({".claude/.credentials.json": SECRET}, user.home)
    assert user.find_in_jail([SECRET], "--policy", "claude", "--ro", user.home / ".claude") == []


def test_the_disk_limit_covers_what_a_guest_keeps_but_not_what_it_had(user):
    policy = ["--policy", "claude"]
    user.sh("head -c 16M /dev/zero >~/.claude/old", *policy)
    user.sh("echo small >~/.claude/new", *policy, "--disk", "8M")
    fill = ["sh", "-c", "head -c 16M /dev/zero >~/.claude/new"]
    said = user.cordon("run", *policy, "--disk", "8M", "--", *fill, status=None).stderr
    assert "wrote too much to disk: limit 8M" in said
