"""The tools as the model meets them: commands, wrong arguments, snapshots and rollback."""

import json
import os
import re

import pytest
from support.agent import DONE, QUICK, answer, changed, run_agent, sh, write
from support.model_server import KEY, call, say
from support.project import tree
from support.web import fetch


def answers(project, *steps, flags=()):
    project.write({"code": ""})
    return run_agent(project, [*steps, DONE], *flags).answers


def wait_until(condition):
    return f"until {condition}; do sleep 0.01; done"


def alive(pid_file):
    return sh(f"grep -s State /proc/$(cat {pid_file})/status || echo gone")


def test_the_tools_are_those_of_the_design(project):
    run = run_agent(project, [DONE])
    expected = "view_file write_file edit_file apply_patch run_command grep_search list_files"
    assert run.requests[0].tools == [
        *expected.split(),
        "find_symbol",
        "repo_map",
        "diagnostics",
        "rollback",
    ]


def test_commands_run_once_with_bash_or_else_with_sh(project):
    step = sh('echo "$0" >>$CORDON_ROOT/tmp/shells; echo $(cat $CORDON_ROOT/tmp/shells); exit 127')
    assert answers(project, step)[0].startswith("bash\n[exit status 127]")
    tools = project.root / "tools"
    tools.mkdir()
    for name in ("sh", "cat"):
        (tools / name).symlink_to(f"/bin/{name}")
    run = run_agent(project, [step, DONE], "--env", f"PATH={tools}")
    assert run.answers[0].startswith("sh\n[exit status 127]")


def test_nothing_waits_for_a_pager(repo):
    repo.git("config", "core.pager", "sleep 999")
    (text,) = answers(repo, sh("git --paginate log --format=%s; test -t 1"))
    assert text.startswith("Start\n[exit status 1]")


def test_nothing_waits_for_a_person(repo):
    repo.git("config", "core.editor", "sleep 999")
    read, terminal, password, editor = answers(
        repo,
        sh("cat; read line"),
        sh("read line </dev/tty"),
        sh("printf 'protocol=https\\nhost=example.invalid\\n' | git credential fill"),
        sh("git commit --allow-empty"),
    )
    assert read == "[exit status 1]"
    assert "No such device" in terminal
    assert "terminal prompts disabled" in password
    assert "empty commit message" in editor


def test_a_background_child_does_not_hold_the_step_and_lives_on(project):
    started, state = answers(
        project,
        sh("(while :; do echo x; sleep 0.05; done) & echo $! >$CORDON_ROOT/tmp/a"),
        alive("$CORDON_ROOT/tmp/a"),
    )
    assert started.endswith("[exit status 0]")
    assert "State:" in state


def test_a_timeout_kills_that_commands_whole_tree_and_no_other(project):
    stubborn = "(setsid sh -c 'trap \"\" TERM; echo $$ >$CORDON_ROOT/tmp/b; exec sleep 999' &)"
    _, killed, bystander, child = answers(
        project,
        sh("sleep 999 & echo $! >$CORDON_ROOT/tmp/a"),
        sh(f"echo begun; {stubborn}; sleep 999", timeout=1),
        alive("$CORDON_ROOT/tmp/a"),
        alive("$CORDON_ROOT/tmp/b"),
    )
    assert killed == "begun\n[timed out after 1s and was killed]"
    assert "State:" in bystander
    assert child.startswith("gone")


def test_a_server_lives_until_a_rollback_ends_it_and_says_so(project):
    def read_its_log(request):
        log = re.search(r"/[^ ]*background-\w+\.log", request.last)[0]
        return sh(wait_until(f"grep serving {log}"))

    *_, state, rolled, after, broken = answers(
        project,
        sh("echo $$ >$CORDON_ROOT/tmp/a; echo serving; exec sleep 999", background=True),
        read_its_log,
        write("a", "x"),
        alive("$CORDON_ROOT/tmp/a"),
        call("rollback"),
        alive("$CORDON_ROOT/tmp/a"),
        sh("echo bad port; exit 4", background=True),
    )
    assert "State:" in state
    assert "ended 1 background process" in rolled
    assert after.startswith("gone")
    assert broken == "bad port\n[exit status 4]"


def test_wrong_calls_get_an_answer_to_act_on(project):
    expected = [
        (call("browse", url="x"), 'no tool "browse". The tools are view_file,'),
        (call("view_file", what="a"), '"path" is missing. view_file takes path (string),'),
        (call("write_file", path="a"), '"content" is missing'),
        (call("view_file", path="code", line_start="top"), '"line_start" must be a whole number'),
        (call("run_command", command={"ls": 1}), '"command" must be a string'),
        (call("run_command", '{"command": "ls"'), "JSON"),
        (sh("true", timeout=-1), "in seconds"),
        (sh(""), "1 to 65536 bytes"),
        (sh("#" * 70000), "1 to 65536 bytes"),
        (call("rollback"), "no step to undo"),
        (call("rollback", snapshot=77), "no such snapshot"),
        (sh("echo fine", timeout="5", background=None), "fine\n[exit status 0]"),
    ]
    given = answers(project, *(step for step, _ in expected), flags=["--context-tokens", "200000"])
    for text, (_, part) in zip(given, expected, strict=True):
        assert part in text


def test_the_key_is_nowhere_in_the_jail(project):
    (text,) = answers(project, sh("cat /proc/[0-9]*/{environ,cmdline} | tr '\\0' '\\n' | rev"))
    assert "=HTAP" in text
    assert KEY[::-1] not in text


def test_file_tools_follow_links_only_inside_the_jail(project):
    outside = project.scratch / "outside"
    project.write({"note": "private words\n"}, outside)
    project.write({"a": ""})
    (project.root / "link").symlink_to(outside)
    assert project.read("link/note") == "private words\n"
    script = [
        call("view_file", path="link/note"),
        call("grep_search", pattern="priv.te", path="link"),
        call("edit_file", path="link/note", old_str="words", new_str="deeds"),
        write("link/note", "lost\n"),
        write(str(outside / "new"), "lost\n"),
        DONE,
    ]
    run = run_agent(project, script)
    assert "private" not in "".join(run.answers)
    assert {path.name: path.read_text() for path in outside.iterdir()} == {
        "note": "private words\n"
    }
    shown = run_agent(project, [script[0], DONE], "-b", "shown", "--ro", str(outside))
    assert "private words" in shown.answers[0]


def test_no_model_output_changes_the_writable_roots(project):
    outside = project.scratch / "outside"
    project.write({"note": "kept\n"}, outside)
    project.write({"a": ""})
    settings = json.dumps({"cow": [str(outside)]})
    touch = f"echo lost >{outside}/note"
    script = [
        write(str(project.home / ".config/cordon/config.json"), settings),
        write("config.json", settings),
        sh(touch, cwd=str(outside), workdir=str(outside)),
        sh(f"cd {outside}"),
        DONE,
    ]
    run_agent(project, script, "--ro", str(outside))
    again = [sh(f"pwd; {touch}"), DONE]
    run = run_agent(project, again, "--resume", "--ro", str(outside), task=None)
    assert f"{project.root}\n" in run.answers[0]
    assert re.search("Read-only file system|Permission denied", run.answers[0])
    run = run_agent(project, again, "--resume", "--cow", str(outside), task=None)
    assert "[exit status 0]" in run.answers[0]
    assert (outside / "note").read_text() == "kept\n"


def test_a_folder_of_another_group_is_explained(project):
    others = set(os.getgroups()) - {os.getgid()}
    if not others:
        pytest.skip("the user has no supplementary group")
    project.write({"shared/file": ""})
    project.host("chgrp", "-R", str(min(others)), "shared")
    (text,) = answers(project, sh("touch shared/new"))
    assert "shared belongs to " in text


def test_a_shell_commands_changes_can_be_undone(project):
    project.write({"go.sum": "module a\n"})
    removed, _, listed = answers(project, sh("rm go.sum"), call("rollback"), sh("cat go.sum"))
    assert "[snapshot " in removed
    assert listed.startswith("module a")


def test_the_users_uncommitted_work_is_left_alone(repo):
    repo.write({"code": "", "untracked": "mine\n", "README": "edited\n"})
    before = tree(repo.root)
    answers(repo, sh("git reset --hard && git clean -fdx"))
    assert {"untracked", "README"} <= changed(repo)
    assert tree(repo.root) == before


def test_a_rollback_is_exact_and_can_be_undone(repo):
    repo.write({".gitignore": "results\n"})

    def go_forward(request):
        return call(
            "rollback", snapshot=re.search(r"before that is snapshot (\d+)", request.text)[1]
        )

    look = sh("cat results ~/more")
    *_, gone, _, back = answers(
        repo, sh("echo a >results; echo b >~/more"), call("rollback"), look, go_forward, look
    )
    assert gone.count("No such file") == 2
    assert back.startswith("a\nb\n")


def test_the_model_cannot_roll_back_past_its_task(project):
    project.write({"code": ""})
    project.sh("echo one >mine")
    project.sh("echo two >mine")
    script = [
        call("rollback", snapshot="1"),
        call("rollback", snapshot="base"),
        sh("cat mine"),
        DONE,
    ]
    refused, _, kept = run_agent(project, script, "--continue").answers
    assert "no such snapshot" in refused
    assert kept.startswith("two")


def test_a_bare_rollback_undoes_the_whole_task(project):
    project.write({"answer": "wrong\n"})
    project.sh("touch mine")
    script = [say(write("a", ""), sh("touch b c.o")), answer("right"), DONE]
    flags = ["--continue", "--setup", "touch ~/d", "--verify", QUICK]
    assert run_agent(project, script, *flags).outcome == "verified"
    assert "write_file a" in json.dumps(project.json("log"))
    project.cordon("rollback")
    assert changed(project) == {"mine"}


def test_only_the_setup_may_use_setup_allow(project, mirror):
    project.write({"answer": "wrong\n"})
    flags = ["--setup", f"{fetch(mirror)} >~/got", "--setup-allow", mirror]
    check = f"grep package ~/got && ! {fetch(mirror)} && {QUICK}"
    run = run_agent(project, [sh(fetch(mirror)), answer("right"), DONE], *flags, "--verify", check)
    assert "a package" not in run.answers[0]
    assert run.outcome == "verified"


def test_a_task_in_an_empty_folder_installs_its_dependencies_into_the_box(project, mirror):
    npm = f"""#!/bin/sh
case $1 in
install) mkdir -p node_modules && {fetch(mirror)} >node_modules/dep && echo 1 >package-lock.json ;;
test) grep package node_modules/dep ;;
esac
"""
    project.write({"npm": npm}, tools := project.scratch / "bin")
    (tools / "npm").chmod(0o755)
    package = json.dumps({"scripts": {"test": "t"}, "dependencies": {"dep": "1"}})
    flags = ["--allow", mirror, "--ro", str(tools), "--env", f"PATH={tools}:/usr/bin:/bin"]
    run = run_agent(project, [write("package.json", package), sh("npm install"), DONE], *flags)
    assert run.outcome == "verified"
    assert changed(project) == {"package.json", "package-lock.json"}
    assert project.sh("cat node_modules/dep") == "a package\n"


def test_the_model_is_told_of_a_refused_host(project, mirror):
    other = "127.0.0.1:" + str(int(mirror.split(":")[1]) ^ 1)
    refused, allowed = answers(project, sh(fetch(mirror)), sh("true"), flags=["--allow", other])
    assert f"refused connections to {mirror}; only the user can allow" in refused
    assert "refused" not in allowed
    (fetched,) = answers(project, sh(fetch(mirror)), flags=["--allow", mirror])
    assert fetched == "a package\n[exit status 0]"
