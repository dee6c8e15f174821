"""A project's committed .cordon.json, and the trust that it needs."""

import json
import re

import pytest
from support.project import SOURCE

SETTINGS = '{"env": ["GREETING=hello"]}'
ECHO = 'echo "${GREETING-unset}"'


def refused(project, *flags):
    return project.cordon("run", *flags, "--", "true", status=125).stderr


def test_it_counts_only_while_it_is_the_file_that_was_trusted(repo):
    repo.write({".cordon.json": SETTINGS})
    assert "cordon trust" in refused(repo)
    assert "GREETING=hello" in repo.cordon("trust").stdout
    assert repo.sh(ECHO) == "hello\n"
    repo.write({".cordon.json": '{"env": ["GREETING=changed"]}'})
    assert "cordon trust" in refused(repo)
    repo.cordon("trust")
    assert repo.sh(ECHO) == "changed\n"
    repo.cordon("trust", "--revoke")
    assert "cordon trust" in refused(repo)


@pytest.mark.parametrize("command", [("shell",), ("agent", "task"), ("mcp",)])
def test_every_command_that_starts_work_stops(repo, command):
    repo.write({".cordon.json": SETTINGS})
    done = repo.cordon(*command, status=None)
    assert done.returncode != 0 and "cordon trust" in done.stderr


def test_a_box_can_be_applied_without_trust_and_cordon_says_so(repo):
    repo.sh("echo new >file")
    repo.write({".cordon.json": SETTINGS})
    assert "going on without it" in repo.cordon("apply").stderr
    assert repo.read("file") == "new\n"


def test_naming_a_policy_runs_without_it_and_naming_it_needs_no_trust(repo):
    repo.write({".cordon.json": SETTINGS})
    assert repo.sh(ECHO, "--policy", "default") == "unset\n"
    assert repo.sh(ECHO, "--policy", ".cordon.json") == "hello\n"
    assert repo.sh(ECHO, env={"CORDON_POLICY": "./.cordon.json"}) == "hello\n"


def test_trust_covers_work_trees_but_no_other_clone(repo):
    repo.write({".cordon.json": SETTINGS})
    repo.commit("Settings")
    repo.cordon("trust")
    repo.git("worktree", "add", "-q", "../tree")
    repo.git("clone", "-q", ".", "../clone")
    assert repo.sh(ECHO, "-C", "../tree") == "hello\n"
    assert "cordon trust" in refused(repo, "-C", "../clone")


def test_trust_covers_the_seccomp_profile(repo):
    profile = (SOURCE / "policy/seccomp.json").read_text()
    repo.write({".cordon.json": '{"seccomp": "calls.json"}', "calls.json": profile})
    repo.cordon("trust")
    repo.sh("true")
    repo.write({"calls.json": '{"defaultAction": "SCMP_ACT_ALLOW"}'})
    assert "cordon trust" in refused(repo)


def test_a_boxs_version_is_held_back(repo):
    repo.sh("echo {} >.cordon.json")
    repo.cordon("apply", status=None)
    assert not (repo.root / ".cordon.json").exists()


def test_what_it_runs_in_the_jail_is_not_held_but_its_seccomp_profile_is(repo):
    settings = {"seccomp": "calls.json", "agent": {"service": "node server.js"}}
    repo.write({".cordon.json": json.dumps(settings), "server.js": "", "calls.json": ""})
    repo.sh("echo new | tee server.js calls.json", "--policy", "default")
    repo.cordon("apply", status=None)
    assert (repo.read("server.js"), repo.read("calls.json")) == ("new\n", "")


def test_the_users_section_for_the_workspace_has_the_last_word(repo):
    repo.write({".cordon.json": '{"policy": "strict", "env": ["A=project", "B=project"]}'})
    own = {"env": ["A=general"], "workspaces": {str(repo.root): {"env": ["B=own"]}}}
    repo.write({".config/cordon/config.json": json.dumps(own)}, repo.home)
    repo.cordon("trust")
    assert repo.sh("echo $A $B") == "project own\n"
    assert repo.json("policy", "show")["name"] == "strict"


@pytest.mark.parametrize(
    "settings",
    [
        '"agent": {"base_url": "http://127.0.0.1:1"}',
        '"relay": {}',
        '"host": {"system": ["~"]}',
        '"git": {"keep": ["*"]}',
        '"env": ["OPENAI_API_KEY"]',
        '"env": "OPENAI*"',
        '"hide": ["!*"]',
        '"show": ["~/.ssh"]',
        '"policy": "./other.json"',
        '"alow": []',
        '"agent": {"mode": "tool"}',
        '"agent": {"check_timeout": "5 mins"}',
        '"agent": {"setup_allow": ["@npm", "@nmp"]}',
    ],
)
def test_what_it_may_not_hold_is_reported_with_its_line(repo, settings):
    repo.write({".cordon.json": "{\n" + settings + "}", "other.json": "{}"})
    assert ".cordon.json: line 2: " in repo.cordon("trust", status=2).stderr
    assert ".cordon.json: line 2: " in refused(repo, "--policy", ".cordon.json")


def test_what_it_holds_cannot_drive_the_terminal(repo):
    repo.write({".cordon.json": json.dumps({"agent": {"verify": "a\x1b[2J\nb"}})})
    assert "    a\\x1b[2J\\x0ab\n" in repo.cordon("trust").stdout


def test_the_schema_has_just_the_keys_that_it_may_hold():
    table = (SOURCE / "src/host/policy/keys.c").read_text()
    rows = re.findall(r'^\s*\{("\w*"|AGENT), "(\w+)", (&policy_kind[^}]*)', table, re.M)
    keys = {(part.strip('"').lower(), key) for part, key, rest in rows if "is_personal" not in rest}
    keys = {row for row in keys if row[0] not in ("host", "git")}
    top = json.loads((SOURCE / "data/cordon.schema.json").read_text())["properties"]
    listed = {(name, key) for name in top for key in top[name].get("properties", ())}
    listed |= {("", name) for name in top if "properties" not in top[name]}
    assert listed == keys | {("", "$schema"), ("", "policy"), ("", "extends")}
