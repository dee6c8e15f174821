"""The agent and the MCP server in one jail with other commands."""

import pytest
from support import processes
from support.agent import DONE, QUICK, answer, changed, run_agent, sh
from support.live import Shell
from support.mcp import Server
from support.model_server import call
from support.project import wait_for


@pytest.mark.parametrize("mcp_is_first", [False, True])
@pytest.mark.parametrize("mcp_stays", [False, True])
def test_mcp_shares_a_jail_whoever_comes_or_goes_first(repo, mcp_is_first, mcp_stays):
    seconds = processes.unique_seconds()
    if mcp_is_first:
        server = Server(repo)
        server.call("write_file", path="early", content="1\n")
        shell = Shell(repo)
    else:
        shell, server = Shell(repo), Server(repo)
        server.call("write_file", path="early", content="1\n")
    shell("echo shared >$CORDON_ROOT/tmp/note; echo 2 >shell")
    assert "shared" in server.call(
        "run_command", command=f"cat $CORDON_ROOT/tmp/note; sleep {seconds} &"
    )
    assert "[snapshot" in server.call("write_file", path="tool", content="3\n")
    assert shell("cat early tool") == "1\n3\n"
    assert "1 other command is working" in server.call("rollback", fails=True)
    repo.write({"README": "saved\n"})
    assert "saved" in server.call("view_file", path="README")
    repo.cordon("apply")
    assert repo.read("tool") == "3\n"
    if mcp_stays:
        shell.close()
        server.call("write_file", path="undone", content="")
        assert "Rolled back" in server.call("rollback")
        server.close()
    else:
        assert "exit status 0" in server.call("run_command", command="true")
        server.close()
        wait_for(lambda: not processes.sleepers(seconds))
        assert shell("cat $CORDON_ROOT/tmp/note") == "shared\n"
        shell.close()
    assert repo.json("list")["boxes"][0]["state"] == "idle" and changed(repo) == set()


def test_the_agent_works_beside_a_server_and_leaves_it_running(project):
    project.write({"answer": "wrong\n"})
    shell = Shell(project)
    shell("echo listening >$CORDON_ROOT/tmp/server")
    script = [sh("cat $CORDON_ROOT/tmp/server"), answer("right"), call("rollback"), DONE]
    run = run_agent(project, script, "--verify", QUICK)
    assert run.outcome == "verified"
    assert "listening" in run.answers[0] and "Nothing was rolled back" in run.answers[2]
    assert shell("cat answer") == "right\n"
    assert project.json("apply")["verdict"]["outcome"] == "verified"


def test_what_another_command_writes_during_the_checks_is_kept_and_not_verified(project):
    project.write({"answer": "wrong\n"})
    shell = Shell(project)
    late = "until grep -q right answer; do sleep 0.01; done; while sleep 0.01; do echo >>late; done"
    shell(f"({late}) >/dev/null 2>&1 &")
    run = run_agent(project, [answer("right"), DONE], "--verify", QUICK)
    assert run.outcome == "unchecked" and "changed the patch since" in run.result["reason"]
    assert changed(project) == {"answer", "late"}


def test_an_agent_under_another_policy_needs_join_and_a_second_one_is_refused(project):
    project.write({"answer": "wrong\n"})
    Shell(project, "--env", "WHO=first")
    run = run_agent(project, [], "--verify", QUICK)
    assert run.outcome == "error" and "differs in: env" in run.result["reason"]
    refusals = []

    def second(_):
        refusals.append(run_agent(project, [], "--join", "--continue").result["reason"])
        return DONE

    run = run_agent(
        project, [sh("echo $WHO"), answer("right"), second], "--verify", QUICK, "--join"
    )
    assert run.outcome == "verified" and "first" in run.answers[0]
    assert "another agent is at work" in refusals[0]


def test_an_idle_mcp_server_makes_way_for_another_policy(project):
    server = Server(project)
    server.call("write_file", path="f", content="1\n")
    assert project.sh("cat f; echo $WHO", "--env", "WHO=me") == "1\nme\n"
    assert "restarted" in server.call("view_file", path="f")
    server.close()
