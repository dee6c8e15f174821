"""Policy files, the user's settings, and `cordon policy`."""

import json
import os
import re

import pytest
from support.policy import configure, effective, planned, settings_file, shown, write_policy
from support.project import SOURCE


def refusal(folder, *args, **options):
    return folder.cordon("policy", *args, status=2, **options).stderr


def test_shipped_policies_are_valid(folder):
    files = sorted(map(str, (SOURCE / "policy").glob("*.json")))
    assert folder.json("policy", "check", *files)["files"] == files
    assert folder.cordon("policy", "check", "strict").stdout == "strict: valid\n"


def test_manual_describes_every_key(folder):
    manual = (SOURCE / "man/cordon-policy.5").read_text()
    table = (SOURCE / "src/host/policy/keys.c").read_text()
    keys = re.findall(r'^\s*\{(?:"\w*"|AGENT), "(\w+)", &policy_kind', table, re.M)
    assert len(keys) > 40
    assert [key for key in keys if not re.search(rf"\bCm .*\b{key}\b", manual)] == []


def test_a_file_builds_on_the_default_unless_it_says_otherwise(folder):
    implied = write_policy(folder, "a.json", {"hide": ["x"]})
    bare = write_policy(folder, "b.json", {"extends": [], "hide": ["x"]})
    assert planned(folder, "--policy", implied)["/usr"] == "read-only"
    assert "/usr" not in planned(folder, "--policy", bare)


def test_extends_takes_names_and_files_and_merges_each_once(folder):
    write_policy(folder, "sub/left.json", {"extends": "strict", "hide": "l", "limits": {"pids": 7}})
    write_policy(folder, "sub/right.json", {"extends": "left.json", "limits": {"pids": 8}})
    top = write_policy(
        folder, "top.json", {"extends": ["sub/right.json", "sub/left.json"], "hide": ["t"]}
    )
    report = shown(folder, "--policy", top)
    names = [os.path.basename(file) for file in report["files"]]
    assert names[-4:] == ["strict.json", "left.json", "right.json", "top.json"]
    assert report["policy"]["hide"] == ["l", "t"]
    assert report["policy"]["limits"]["pids"] == 8


def test_entries_can_be_taken_from_inherited_lists(folder):
    one = write_policy(folder, "one.json", {"host": {"toolchains": ["!~/.cargo"]}})
    none = write_policy(folder, "none.json", {"host": {"toolchains": ["!*", "~/mine"]}})
    inherited = effective(folder)["host"]["toolchains"]
    assert set(inherited) - set(effective(folder, "--policy", one)["host"]["toolchains"]) == {
        "~/.cargo"
    }
    assert effective(folder, "--policy", none)["host"]["toolchains"] == ["~/mine"]


def test_relative_paths_start_at_the_file(folder):
    file = write_policy(folder, "sub/p.json", {"ro": ["data"]})
    (folder.scratch / "sub/data").mkdir()
    assert planned(folder, "--policy", file)[str(folder.scratch / "sub/data")] == "read-only"


def test_own_policies_have_names_and_can_replace_shipped_ones(folder):
    own = {"work.json": '{"hide": "w"}', "default.json": '{"hide": "d"}'}
    folder.write(own, folder.home / ".config/cordon/policies")
    assert effective(folder, "--policy", "work")["hide"] == ["d", "w"]
    assert effective(folder, "--policy", "agent")["hide"] == ["d"]
    assert planned(folder)["/usr"] == "read-only"
    assert "did you mean 'work'?" in refusal(folder, "show", "--policy", "wrok")


def test_extends_is_bounded(folder):
    write_policy(folder, "b.json", {"extends": "a.json"})
    assert "extends itself" in refusal(
        folder, "check", write_policy(folder, "a.json", '{"extends": "b.json"}')
    )
    files = [write_policy(folder, f"{n}.json", {"extends": f"{n + 1}.json"}) for n in range(20)]
    assert "limit of 16 levels" in refusal(folder, "check", files[0])


@pytest.mark.parametrize(
    ("text", "message", "hint"),
    [
        ('{\n"hide": [],\n"alow": []}', 'line 3: unknown key "alow"', 'did you mean "allow"?'),
        (
            '{"env": ["a:\\":"],\r\n"limits": {\r\n"pids": 9,\r\n"memroy": 1}}',
            'line 4: unknown key "limits.memroy"',
            'did you mean "memory"?',
        ),
        ('{"memory": "1G"}', 'unknown key "memory"', 'belongs inside "limits"'),
        ('{"limit": {}}', 'unknown key "limit"', 'did you mean "limits"?'),
        ('{"extend": "strict"}', 'unknown key "extend"', 'did you mean "extends"?'),
        ('{"git": {"zzzzzz": 1}}', 'unknown key "git.zzzzzz"', "the keys here are: keep, drop"),
        ('{\n"extends": "strcit"}', "line 2: there is no policy named", "did you mean 'strict'?"),
        ('{"extends": "gone.json"}', "line 1: cannot read", ""),
        ('{"extends": [1]}', "extends: expected a name", ""),
        ('{"limits": []}', "limits: expected an object", ""),
        ('{"limits": {"memory": "lots"}}', "limits.memory: 'lots' is not a size", ""),
        ('{"limits": {"memory": null}}', 'a percentage or "none"', ""),
        ('{"limits": {"memory": 0}}', "would leave nothing", "'none'"),
        ('{"limits": {"memory": "120%"}}', "from 1% to 100%", ""),
        ('{"limits": {"pids": 1.5}}', "not a whole number", ""),
        ('{"limits": {"cpus": 0.001}}', "from 0.01", ""),
        ('{"limits": {"timeout": true}}', "expected a duration", ""),
        ('{"limits": {"best_effort": "maybe"}}', "expected true or false", ""),
        ('{"ro": [{}]}', "ro: expected a list of strings", ""),
        ('{"hide": [""]}', "an entry is empty", ""),
        ('{"hide_untracked": ["/etc"]}', "a name in the workspace", ""),
        ('{"env": ["=x"]}', "is not NAME", ""),
        ('{"git": {"set": ["name=x"]}}', "SECTION.NAME=VALUE", ""),
        ('{"allow": ["a b"]}', "line 1: allow:", ""),
        ('{"forward": [70000]}', "line 1: forward:", ""),
        ('{"agent": {"base_url": "x"}}', "cannot set it", "belongs in config.json"),
        ('{"hide": [], "hide": []}', "hide", ""),
        ('{"hide": [],}', "line 1", ""),
        ("[]", "must hold a JSON object", ""),
        ("", "bad.json", ""),
    ],
)
def test_a_broken_policy_is_explained(folder, text, message, hint):
    file = write_policy(folder, "bad.json", text)
    said = refusal(folder, "check", file)
    assert file in said and message in said and hint in said


def test_a_broken_policy_runs_nothing(folder):
    file = write_policy(folder, "bad.json", {"hdie": []})
    result = folder.cordon("run", "--policy", file, "--", "echo", "ran", status=125)
    assert result.stdout == "" and '"hide"' in result.stderr
    report = json.loads(folder.cordon("policy", "check", "--json", file, status=2).stdout)
    assert report["valid"] is False and "hdie" in report["error"]


def test_a_bad_flag_or_variable_is_named(folder):
    assert "--memory: 'x' is not a size" in refusal(folder, "show", "--memory", "x")
    assert "CORDON_PIDS: 'x'" in refusal(folder, "show", env={"CORDON_PIDS": "x"})
    assert "did you mean 'cordon policy show'?" in refusal(folder, "shwo")
    assert "--ro has no meaning" in refusal(folder, "allow", "example.org", "--ro", "/usr")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_bom_and_crlf_read_the_same(folder, encoding):
    text = '{\n  "hide": ["ü"],\n  "limits": {"cpus": 1.5}\n}\n'
    saved = text.replace("\n", "\r\n").encode(encoding)
    plain = effective(folder, "--policy", write_policy(folder, "p.json", text))
    assert plain["hide"] == ["ü"]
    assert effective(folder, "--policy", write_policy(folder, "p.json", saved)) == plain
    folder.write({"config.json": saved}, settings_file(folder).parent)
    assert effective(folder)["limits"]["cpus"] == 1.5


def test_flags_beat_environment_beats_workspace_beats_settings_beats_policy(folder):
    def pids(*flags, **env):
        return effective(folder, *flags, env=env)["limits"]["pids"]

    file = write_policy(folder, "p.json", {"limits": {"pids": 11}})
    settings = {"policy": file}
    configure(folder, settings)
    assert pids() == 11
    configure(folder, settings := {**settings, "limits": {"pids": 12}})
    assert pids() == 12
    sections = {"~/**": {"limits": {"pids": 13}}, "/elsewhere": {"limits": {"pids": 1}}}
    configure(folder, {**settings, "workspaces": sections})
    assert pids() == 13
    configure(
        folder, {**settings, "workspaces": {"~/project/": {"limits": {"pids": 14}}, **sections}}
    )
    assert pids() == 14
    assert pids(CORDON_PIDS="15") == 15
    assert pids("--pids", "9", "--pids", "16", CORDON_PIDS="15") == 16
    assert shown(folder, env={"CORDON_POLICY": "strict"})["name"] == "strict"
    assert shown(folder, "--policy", "agent", env={"CORDON_POLICY": "strict"})["name"] == "agent"


def test_agent_settings_are_merged_per_workspace(folder):
    mine = {"agent": {"model": "b", "verify": "make check", "max_cost": None}}
    general = {"provider": "ollama", "model": "a", "verify": ["x", "y"], "max_cost": 2}
    configure(folder, {"agent": general, "workspaces": {str(folder.root): mine}})
    assert effective(folder)["agent"] == {
        "provider": "ollama",
        "model": "b",
        "verify": ["make check"],
    }
    configure(folder, {"agent": {"max_steps": "30", "max_cost": "0.5", "temperature": 0}})
    assert effective(folder)["agent"] == {"max_steps": 30, "max_cost": 0.5, "temperature": 0}
    configure(folder, {"agent": {"max_steps": 1.5}})
    assert "agent.max_steps: expected a positive whole number" in refusal(folder, "show")


def test_check_covers_the_sections_of_other_workspaces(folder):
    for section, message in [({"hdie": []}, "hdie"), ({"policy": "nosuch"}, "nosuch")]:
        configure(folder, {"workspaces": {"/elsewhere": section}})
        assert shown(folder)["name"] == "default"
        assert message in refusal(folder, "check")
    configure(folder, {"workspaces": {"relative": {}}})
    assert "must be an absolute path" in refusal(folder, "show")


def test_check_reads_the_seccomp_profile(folder):
    write_policy(folder, "profile.json", {"defaultAction": "SCMP_ACT_NOSUCH"})
    file = write_policy(folder, "p.json", {"seccomp": "profile.json"})
    result = folder.cordon("policy", "check", file, status=None)
    assert result.returncode != 0 and "SCMP_ACT_NOSUCH" in result.stderr


def test_the_printed_policy_is_a_policy_with_the_same_effect(folder):
    flags = [
        "--memory",
        "1234567",
        "--cpus",
        "0.25",
        "--timeout",
        "61s",
        "--hide",
        "x",
        "--best-effort",
    ]
    first = shown(folder, *flags)
    again = shown(folder, "--policy", write_policy(folder, "p.json", first["policy"]))
    assert (again["policy"], again["plan"]) == (first["policy"], first["plan"])
    limits = first["policy"]["limits"]
    assert (limits["memory"], limits["cpus"], limits["timeout"]) == ("1234567", 0.25, "61000ms")


def test_show_agrees_with_the_running_jail(repo):
    repo.write({".cargo/credentials.toml": "k", ".cargo/bin/x": "x", "data/f": "f"}, repo.home)
    repo.write({".env": "k"})
    flags = ["--ro", "~/data", "--env", "A=b"]
    plan = shown(repo, *flags)["plan"]
    assert sorted(repo.cordon("run", *flags, "env").stdout.splitlines()) == plan["env"]
    kinds = {entry["path"]: entry["kind"] for entry in plan["paths"]}
    mounted = set(repo.sh("cut -d' ' -f5 /proc/self/mountinfo", *flags).split())
    wanted = {
        path
        for path, kind in kinds.items()
        if kind not in ("link", "hidden", "generated", "devices")
    }
    assert wanted <= mounted
    binds = tuple(
        f"{path}/" for path, kind in kinds.items() if kind in ("read-only", "proc", "devices")
    )
    assert {path for path in mounted - set(kinds) if not path.startswith(binds)} == {"/"}
    assert kinds[str(repo.root / ".env")] == "hidden"
    text = repo.cordon("policy", "show", *flags).stdout
    assert all(re.search(rf"{kind} +{re.escape(path)}", text) for path, kind in kinds.items())


def test_show_prints_no_secret_and_changes_nothing(folder):
    flags = ["--env", "API_TOKEN", "--env", "DB_PASSWORD=hunter2", "--env", "X=\x1b[2J"]
    for form in ([], ["--json"]):
        text = folder.cordon("policy", "show", *flags, *form, env={"API_TOKEN": "hunter2"}).stdout
        assert "API_TOKEN" in text and "hunter2" not in text and "\x1b" not in text
    assert not folder.state.exists()


def test_allow_remembers_a_host_for_this_workspace_only(folder):
    folder.cordon("policy", "allow", "a.example.org", "*.b.example.org:8443")
    assert folder.json("policy", "allow", "a.example.org")["added"] == 0
    assert effective(folder)["allow"] == ["a.example.org", "*.b.example.org:8443"]
    assert settings_file(folder).stat().st_mode & 0o777 == 0o600
    (folder.root / "inner").mkdir()
    assert effective(folder, "-C", "inner")["allow"] == []


def test_allow_keeps_the_other_settings_and_writes_through_a_link(folder):
    settings = {
        "description": 'tab\tquote" ü',
        "limits": {"memory": 17179869184, "cpus": 0.1},
        "workspaces": {"/other": {"hide": []}, "~/project": {"allow": "old.example.org"}},
    }
    real = folder.home / "dotfiles/cordon.json"
    folder.write({real.name: json.dumps(settings)}, real.parent)
    real.chmod(0o640)
    settings_file(folder).parent.mkdir(parents=True)
    settings_file(folder).symlink_to(real)
    folder.cordon("policy", "allow", "new.example.org")
    settings["workspaces"]["~/project"]["allow"] = ["old.example.org", "new.example.org"]
    assert json.loads(real.read_text()) == settings
    assert settings_file(folder).is_symlink() and real.stat().st_mode & 0o777 == 0o640


def test_allow_writes_nothing_after_bad_input(folder):
    refusal(folder, "allow", "good.example.org", "not a host")
    assert not settings_file(folder).exists()
    folder.write({"config.json": '{"hide": ['}, settings_file(folder).parent)
    refusal(folder, "allow", "good.example.org")
    assert settings_file(folder).read_text() == '{"hide": ['


def test_allows_at_the_same_time_all_count(folder):
    hosts = [f"h{n}.example.org" for n in range(8)]
    assert [p.wait() for p in [folder.start("policy", "allow", h) for h in hosts]] == [0] * 8
    assert sorted(effective(folder)["allow"]) == hosts


def test_allow_in_a_folder_with_an_odd_name(folder):
    odd = os.fsencode(folder.root) + b"/caf\xe9 [1]\n"
    os.mkdir(odd)
    folder.cordon("policy", "allow", "example.org", cwd=odd)
    assert effective(folder, cwd=odd)["allow"] == ["example.org"]


def test_project_files_never_loosen_the_policy(folder):
    before = shown(folder)
    loose = json.dumps({"ro": ["~"]})
    names = "cordon.json .cordon.json .cordon/config.json .config/cordon/config.json default"
    names += " default.json policy/default.json policies/default.json config.json"
    folder.write(dict.fromkeys(names.split(), loose))
    assert shown(folder) == before
    assert (
        shown(folder, "--policy", "default", env={"XDG_CONFIG_HOME": ".config"})["policy"]["ro"]
        == []
    )
    assert effective(folder, "--policy", "./cordon.json")["ro"] == ["~"]


def test_settings_that_live_in_the_workspace_are_held_back(repo):
    repo.write({"jail.json": "{}", "cordon/config.json": "{}"})
    (repo.home / ".config").symlink_to(repo.root)
    held = effective(repo, "--policy", "jail.json")["held"]
    assert {"jail.json", "cordon/config.json", "cordon/**"} <= set(held)


def test_an_unreadable_settings_file_is_not_skipped(folder):
    configure(folder, {"hide": ["x"]})
    settings_file(folder).chmod(0)
    assert "Permission denied" in refusal(folder, "show")
