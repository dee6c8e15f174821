"""Several cordons in one jail: joining, --detach, ps and stop."""

import os
import signal
from pathlib import Path

import pytest
from support import loads, processes
from support.project import CORDON, PATIENCE, wait_for
from support.terminal import Terminal


def start(project, script, *flags):
    """Runs the script, then waits for a line of input and exits with that status."""
    process = project.start("run", *flags, "sh", "-c", f"{script}\necho ready; read n; exit $n")
    assert process.stdout.readline() == "ready\n", process.communicate()
    return process


def finish(process, status=0):
    process.stdin.write(f"{status}\n")
    process.stdin.flush()
    assert process.wait(PATIENCE) == status


def labels(project):
    return [each["label"] for each in project.json("log")["snapshots"] if each["id"]]


def test_a_second_command_shares_the_jail_and_has_its_own_status_folder_and_variables(repo):
    first = start(repo, "echo shared >${TMPDIR:-/tmp}/note; echo first >a", "--env", "WHO")
    script = "cat ${TMPDIR:-/tmp}/note ../a; echo $WHO; umask; echo second >b; exit 3"
    options = {"cwd": repo.root / "src", "env": {"WHO": "me"}, "umask": 0o027}
    assert repo.sh(script, "--env", "WHO", status=3, **options) == "shared\nfirst\nme\n0027\n"
    finish(first, 5)
    assert len(labels(repo)) == 1
    assert repo.sh("cat a src/b; ls ${TMPDIR:-/tmp}") == "first\nsecond\n"


@pytest.mark.parametrize("goes_first", [0, 1])
@pytest.mark.parametrize("killed", [False, True])
def test_either_may_go_first_and_takes_only_its_own_processes(project, goes_first, killed):
    seconds = [processes.unique_seconds() for _ in range(2)]
    flags = ["--allow", "a.test"]
    cordons = [start(project, f"touch {n}; setsid sleep {seconds[n]} &", *flags) for n in range(2)]
    wait_for(lambda: all(map(processes.sleepers, seconds)))
    helpers = processes.children(cordons[0].pid)
    if killed:
        cordons[goes_first].kill()
    else:
        finish(cordons[goes_first], 4)
    wait_for(lambda: not processes.sleepers(seconds[goes_first]))
    assert processes.sleepers(seconds[1 - goes_first])
    assert project.sh("getent hosts a.test | wc -l", "--join") == "1\n"
    assert [change["path"] for change in project.json("status")["changes"]] == ["0", "1"]
    finish(cordons[1 - goes_first], 6)
    assert project.json("list")["boxes"][0]["state"] == "idle"
    assert [label[:5] for label in labels(project)] == ["sh -c"]
    wait_for(lambda: all(processes.state(pid) in "XZ" for pid in helpers), "the helpers to end")
    project.cordon("apply")
    assert (project.root / "0").exists() and (project.root / "1").exists()


def test_commands_that_start_at_once_all_run(project):
    project.sh("true")
    cordons = [project.start("run", "sh", "-c", f"touch {n}; echo ready; read n") for n in range(4)]
    assert [each.stdout.readline() for each in cordons] == ["ready\n"] * 4
    for each in cordons:
        finish(each)
    assert project.sh("ls").split() == ["0", "1", "2", "3"]


def test_a_joined_command_sees_what_the_host_has_saved_since(project):
    project.write({"src/replaced": "old\n", "src/removed": ""})
    first = start(project, "cd src; cat replaced removed added >/dev/null 2>&1")
    project.write({"src/added": "added\n", "saved": "new\n"})
    (project.root / "saved").rename(project.root / "src/replaced")
    (project.root / "src/removed").unlink()
    assert project.sh("cd src; test ! -e removed; cat added replaced") == "added\nnew\n"
    finish(first)
    assert project.json("status")["changes"] == []


def test_limits_and_hiding_outlast_the_first_cordon(project):
    flags = ["--cgroup", "/no/such/cgroup", "--best-effort", "--memory", "48M"]
    first, second = start(project, "", *flags), start(project, "", "--join")
    finish(first)
    project.cordon("run", "--join", *loads.hog(96, PATIENCE / 2), status=137)
    project.write({"deploy.pem": "-----BEGIN PRIVATE KEY-----\n" + "MIIEvQ" * 20, "plain": "seen"})
    wait_for(lambda: project.sh("cat plain deploy.pem || true", "--join") == "seen")
    finish(second)


def test_joining_never_widens_or_ignores_a_policy(project):
    project.write({"shown": "outside"}, project.scratch)
    first = start(project, "", "--pids", "99", "--best-effort")
    more = ["--ro", project.scratch / "shown"]
    assert "differs in: pids" in project.cordon("run", "true", status=125).stderr
    assert "in: ro, pids" in project.cordon("run", "--join", *more, "true", status=125).stderr
    project.cordon("run", "--join", "cat", project.scratch / "shown", status=1)
    project.cordon("run", "--pids", "99", "--timeout", "0.1", "sleep", "900", status=124)
    assert project.sh(f"ls {project.state} || true", "--join") == ""
    finish(first)


def test_a_joined_command_names_the_hosts_that_were_refused_while_it_ran(project):
    fetch = "curl -so /dev/null http://{}.test || true"
    first = start(project, fetch.format("earlier"), "--allow", "a.test")
    said = project.cordon("run", "--join", "sh", "-c", fetch.format("b")).stderr
    assert "--allow b.test" in said and "earlier" not in said
    finish(first)


def test_each_has_its_own_terminal_and_signals(project):
    script = "tty; echo ready; exec cat"
    first = Terminal(project, CORDON, "run", "sh", "-c", script)
    name = first.expect("ready")
    second = Terminal(project, CORDON, "shell", env={"SHELL": "/bin/bash"})
    second.type("sh -c 'tty; echo a$((1+1)); exec sleep 900'\n")
    assert name.strip() not in second.expect("a2")
    second.type("\x1a")
    second.expect("Stopped")
    first.type("\x03")
    assert first.wait() == 128 + signal.SIGINT
    second.type("kill -9 %1; wait; echo b$((1+2)); exit 7\n")
    second.expect("b3")
    second.type("exit 7\n")
    assert second.wait() == 7
    first.close()
    second.close()


def test_suspending_one_leaves_the_other_running(project):
    seconds = [processes.unique_seconds() for _ in range(2)]
    cordons = []
    for each in seconds:
        cordons.append(project.start("run", "sleep", each, process_group=0))
        wait_for(lambda each=each: processes.sleepers(each))
    (other,), (own,) = map(processes.sleepers, seconds)
    os.kill(cordons[1].pid, signal.SIGTSTP)
    wait_for(lambda: processes.state(cordons[1].pid) == processes.state(own) == "T")
    assert project.sh("echo on") == "on\n" and processes.state(other) in "RS"
    os.kill(cordons[1].pid, signal.SIGCONT)
    wait_for(lambda: processes.state(own) == "S")


def test_detach_ps_and_stop(project):
    assert project.json("ps") == {"processes": [], "publish": []}
    script = "trap 'echo bye | tee last; exit' TERM; echo up; sleep 900 & wait"
    try:
        log = Path(project.cordon("run", "--detach", "sh", "-c", script).stdout.strip())
        project.cordon("run", "--detach", "sleep", "901")
        wait_for(lambda: "sleep 900\n" in project.cordon("ps").stdout and log.read_text() == "up\n")
        assert "sleep 901" in [each["command"] for each in project.json("ps")["processes"]]
    finally:
        project.cordon("stop")
    assert log.read_text() == "up\nbye\n"
    project.cordon("apply")
    assert project.read("last") == "bye\n"
    assert "nothing runs" in project.cordon("stop").stderr


def test_a_detached_command_that_cannot_start_says_so(project):
    result = project.cordon("run", "--detach", "--ro", "/no/such/path", "true", status=125)
    assert "/no/such/path" in result.stderr and result.stdout == ""
    project.cordon("ps", "-b", "mistyped", status=1)
