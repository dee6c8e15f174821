"""Services in the model's jail."""

import pytest
from support.agent import DONE, QUICK, answer, changed, run_agent, sh, write
from support.model_server import call
from support.project import need

# Like initdb, it refuses to start on old data.
STORE = "set -eC; mkdir -p store; mkdir ~/db $CORDON_ROOT/tmp/db; echo 0 >store/rows"
STORE += "; : >$CORDON_ROOT/tmp/up; sleep 1000"
FLAGS = ["--verify", QUICK, "--service", STORE, "--ready", "test -e $CORDON_ROOT/tmp/up"]


@pytest.fixture
def quiz(project):
    project.write({"answer": "wrong\n"})
    return project


def test_a_service_starts_afresh_after_a_rollback_and_leaves_no_data(quiz):
    fill = sh("echo 1 >>store/rows; echo late >store/more; echo half >answer; cat store/rows")
    script = [fill, call("rollback"), sh("cat answer store/*"), answer("right")]
    script += [write("store/README", "The model's.\n"), DONE]
    run = run_agent(quiz, script, *FLAGS)
    assert run.outcome == "verified"
    assert STORE in run.requests[0].last
    assert (
        run.answers[0].startswith("[The services wrote store. ") and "]\n0\n1\n" in run.answers[0]
    )
    assert run.answers[2].startswith("wrong\n0\n[exit")
    assert changed(quiz) == {"answer", "store/README"}
    assert quiz.sh("ls ~; ls store") == "project\nREADME\n"


def test_a_resumed_task_keeps_its_services(quiz):
    assert run_agent(quiz, [sh("cat store/rows")], *FLAGS, "--max-steps=1").outcome == "budget"
    assert changed(quiz) == set()
    script = [sh("cat store/rows"), answer("right"), DONE]
    run = run_agent(quiz, script, "--resume", "--max-steps=9", task=None)
    assert run.outcome == "verified" and "]\n0\n" in run.answers[0]


def test_what_redis_saves_stays_out_of_the_patch(quiz):
    need("redis-server")
    flags = ["--verify", QUICK, "--service", "redis-server", "--ready", "redis-cli ping"]
    run = run_agent(quiz, [sh("redis-cli save && ls"), answer("right"), DONE], *flags)
    assert run.outcome == "verified" and "dump.rdb" in run.answers[0]
    assert changed(quiz) == {"answer"}


def test_a_schema_that_the_model_dumps_again_is_its_work_and_no_commit_has_the_data(repo):
    repo.write({"answer": "wrong\n", "steps/1": "one\n", "schema": "one\n", "log": ""})
    repo.commit("Schema")
    flags = [*FLAGS, "--ready", "cat steps/* >schema; echo ready >log"]
    work = "cat steps/* >schema; : >cache.rdb; git add -A -- . :!log; git commit -qm Two"
    run = run_agent(repo, [write("steps/2", "two\n"), answer("right"), sh(work), DONE], *flags)
    assert run.outcome == "verified" and changed(repo) == {"answer", "schema", "steps/2"}
    assert "data stays out of the patch: log, schema, store" in str(run.events)
    assert (
        repo.sh("git show --name-only --format=; ls -A ~/.config/git || :")
        == "answer\nschema\nsteps/2\n"
    )


def test_a_service_that_cannot_start_costs_no_step(quiz):
    run = run_agent(quiz, [], "--verify", QUICK, "--service", "echo no such table; exit 1")
    assert run.outcome == "blocked" and "no such table" in run.result["reason"]


def test_a_service_that_ends_blocks_the_task(quiz):
    service = [
        "--service",
        "mkfifo $CORDON_ROOT/tmp/stop; cat $CORDON_ROOT/tmp/stop",
        "--ready",
        "test -p $CORDON_ROOT/tmp/stop",
    ]
    stop = sh("cd $CORDON_ROOT/tmp; echo out of disk >stop; flock .cordon-services/1.log true")
    run = run_agent(quiz, [stop], "--verify", QUICK, *service)
    assert run.outcome == "blocked" and "out of disk" in run.result["reason"]


def test_the_model_may_repair_a_service_that_it_broke(quiz):
    good = "touch $CORDON_ROOT/tmp/up; exec sleep 1000\n"
    quiz.write({"server": good})
    flags = ["--verify", QUICK, "--service", "sh server", "--ready", "test -e $CORDON_ROOT/tmp/up"]
    script = [write("server", "echo bad syntax; exit 2\n"), answer("right"), DONE, sh("true")]
    run = run_agent(quiz, [*script, write("server", "# Mended.\n" + good), DONE], *flags)
    assert run.outcome == "verified"
    assert "bad syntax" in run.requests[3].last and "bad syntax" in run.answers[2]
