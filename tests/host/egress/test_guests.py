"""What a guest keeps, and what it starts from. A shell stands in for the guest."""

import json

import pytest
from support.policy import write_program

pytest_plugins = ["support.net_lab"]

KEY = "sk-real-key-0123456789"
SECRET = "hunter-two"
RANDOM = "ghp_a1B2c3D4e5F6g7H8i9J0k1L2"
# A file of each guest's history, one that would run or steer it later, the user's instructions for
# it, and where those turn up.
GUESTS = {
    "claude": (
        "~/.claude/projects/MEMORY.md",
        "~/.claude/settings.json",
        ".claude/CLAUDE.md",
        "$CLAUDE_CONFIG_DIR/CLAUDE.md",
    ),
    "codex": (
        "$CODEX_HOME/history.jsonl",
        "$CODEX_HOME/hooks.json",
        ".codex/AGENTS.md",
        "$CODEX_HOME/AGENTS.md",
    ),
    "opencode": (
        "~/.local/share/opencode/opencode.db",
        "~/.local/share/opencode/auth.json",
        ".config/opencode/AGENTS.md",
        "~/.config/opencode/AGENTS.md",
    ),
    "openclaude": (
        "$OPENCLAUDE_CONFIG_DIR/history.jsonl",
        "~/.openclaude/settings.json",
        ".openclaude/CLAUDE.md",
        "~/.openclaude/CLAUDE.md",
    ),
    "aider": (
        "$AIDER_CHAT_HISTORY_FILE",
        "~/.aider/oauth-keys.env",
        ".aider.conf.yml",
        "~/.aider.conf.yml",
    ),
}


@pytest.mark.parametrize("guest", GUESTS)
def test_only_history_outlives_a_box_and_nothing_outlives_rm(user, guest):
    history, hook, instructions, inside = GUESTS[guest]
    policy = ("--policy", guest)
    user.write({instructions: "style: terse\n"}, user.home)
    script = f"cat {inside}; echo one >{history}; echo a | tee edit {hook} {inside} >/dev/null"
    assert user.sh(script, *policy) == "style: terse\n"
    assert [change["path"] for change in user.json("status")["changes"]] == ["edit"]
    assert user.sh(f"cat {hook}; echo lost >>{history}", *policy, "--rm") == "a\n"
    user.cordon("rollback", "base")
    user.sh(f"test ! -e edit; echo two >>{history}; echo a >{hook}", *policy)
    user.cordon("discard")
    user.cordon("gc")
    user.write({instructions: "style: plain\n"}, user.home)
    script = f"test ! -e {hook}; cat {history} {inside}"
    assert user.sh(script, *policy, "-b", "another") == "one\ntwo\nstyle: plain\n"


def test_each_workspace_has_its_own_and_other_policies_have_none(user):
    user.sh("echo one >~/.claude/projects/a", "--policy", "claude")
    (user.home / "second").mkdir()
    user.sh("test ! -e ~/.claude/projects/a", "--policy", "claude", cwd=user.home / "second")
    user.sh("test ! -e ~/.claude/projects/a")
    assert user.sh("cat ~/.claude/projects/a", "--policy", "claude", "--rm") == "one\n"


def test_history_that_was_kept_with_the_whole_folder_is_still_there(user):
    user.sh("true")
    (workspace,) = (user.state / "workspaces").iterdir()
    old = workspace / "guests/claude/claude"
    user.write({"projects/a": "one\n", "history.jsonl": "two\n", "settings.json": "hook"}, old)
    user.write({"precious/a": ""}, user.home)
    (old / "plans").symlink_to(user.home / "precious")
    script = "cd ~/.claude; test ! -e settings.json; ls plans; cat projects/a history.jsonl"
    assert user.sh(script, "--policy", "claude") == "one\ntwo\n"


@pytest.mark.parametrize("folder", ["skills/tidy", "projects/a/memory", "."])
def test_a_guest_works_below_its_own_settings(user, folder):
    user.write({".claude/CLAUDE.md": "all\n", f".claude/{folder}/a.md": "one\n"}, user.home)
    options = {"cwd": user.home / ".claude" / folder}
    script = "echo two >>a.md; cat a.md ~/.claude/CLAUDE.md"
    assert user.sh(script, "--policy", "claude", **options) == "one\ntwo\nall\n"
    assert [change["path"] for change in user.json("status", **options)["changes"]] == ["a.md"]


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
        ".claude/hooks/notify.sh": f"curl -H 'X: {RANDOM}'\nexport A_TOKEN={SECRET}\n",
        ".claude/skills/a/.env": SECRET,
        ".claude/history.jsonl": SECRET,
        ".claude.json": json.dumps(state),
    }
    user.write(files, user.home)
    policy = ("--policy", "claude")
    assert (
        user.find_in_jail(
            [KEY, SECRET, RANDOM],
            *policy,
            first="curl -sd {} -o /dev/null $ANTHROPIC_BASE_URL/v1/messages",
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


def test_one_word_starts_a_guest_and_shows_what_changed(user):
    write_program(user.home / "bin/claude", 'printf "%s\\n" "$@" "$A"; echo x >made; exit 3')
    user.env["PATH"] = f"{user.home}/bin:/usr/bin:/bin"
    result = user.cordon("claude", "-b", "one", "--env=A=a", "-p", "a b", "--rm", status=3)
    assert result.stdout == "--dangerously-skip-permissions\n-p\na b\n--rm\na\n"
    assert "made" in result.stderr and "cordon apply --box=one" in result.stderr
    assert user.cordon("claude", "--rm", "--", "--help", status=3).stdout.split()[1:] == ["--help"]
    assert "--credential" in user.cordon("claude", "--help").stdout


def test_a_users_policy_is_a_command_too(user):
    policy = {"extends": "guest", "guest": {"command": ["echo", "mine"]}}
    user.write({".config/cordon/policies/mine.json": json.dumps(policy)}, user.home)
    assert user.cordon("mine", "too").stdout == "mine too\n"
    assert "unknown command" in user.cordon("strict", status=2).stderr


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
    user.write({".claude/plans/a/deep/claude": "", "precious/a": ""}, user.home)
    user.sh(f"ln -s {user.home}/precious ~/.claude/plans/a", "--policy", "claude")
    flags = ["--policy", "claude", "--ro", user.home / ".claude/plans/a/deep"]
    user.cordon("run", *flags, "--", "true", status=None)
    assert [path.name for path in (user.home / "precious").iterdir()] == ["a"]


def test_showing_the_hosts_folder_too_shows_no_login(user):
    user.write({".claude/.credentials.json": SECRET}, user.home)
    assert user.find_in_jail([SECRET], "--policy", "claude", "--ro", user.home / ".claude") == []


def test_the_disk_limit_covers_what_a_guest_keeps_but_not_what_it_had(user):
    policy = ["--policy", "claude"]
    user.sh("head -c 16M /dev/zero >~/.claude/projects/old", *policy)
    user.sh("echo small >~/.claude/projects/new", *policy, "--disk", "8M")
    fill = ["sh", "-c", "head -c 16M /dev/zero >~/.claude/projects/new"]
    said = user.cordon("run", *policy, "--disk", "8M", "--", *fill, status=None).stderr
    assert "wrote too much to disk: limit 8M" in said
