"""--service and --ready: servers that start afresh in every jail and leave nothing in the patch."""

import socket

import pytest
from support.agent import QUICK, verify
from support.project import need

RIGHT = {"answer": "right\n"}
REDIS = ["--service", "redis-server", "--ready", "redis-cli ping"]


@pytest.fixture
def quiz(project):
    project.write({"answer": "wrong\n"})
    return project


def test_each_check_gets_a_fresh_redis_by_its_usual_command(quiz):
    need("redis-server")
    check = ["--verify", f'[ "$(redis-cli incr runs)" = 1 ] && {QUICK}']
    assert verify(quiz, RIGHT, *check).outcome == "failed"
    assert verify(quiz, RIGHT, *check, *REDIS).outcome == "verified"
    assert verify(quiz, RIGHT).outcome == "verified", "the box remembers its services"


def test_a_service_may_become_a_daemon(quiz):
    flags = ["--service", "setsid sleep 1000 & echo $! >/run/pid", "--ready", "test -s /run/pid"]
    run = verify(quiz, RIGHT, "--verify", f"kill -0 $(cat /var/run/pid) && {QUICK}", *flags)
    assert run.outcome == "verified"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["seq 5000; exit 7", "--ready=false"], ["has ended", "4999\n5000\n[exit status 7]"]),
        (["echo bye", "--ready=false"], ["has ended", "bye\n[exit status 0]"]),
        (
            ["echo warming up; sleep 1000", "--ready=echo not yet; false", "--check-timeout=1s"],
            ["never ready", "warming up\nnot yet"],
        ),
    ],
)
def test_a_service_that_is_not_up_blocks_with_the_end_of_its_log(quiz, flags, words):
    run = verify(quiz, RIGHT, "--verify", QUICK, "--service", *flags)
    assert run.outcome == "blocked" and not run.of("check")
    assert [word for word in words if word not in run.result["reason"]] == []
    assert len(run.result["reason"]) < 2000


def test_a_pass_does_not_count_if_the_service_ended_during_it(quiz):
    service = "mkfifo $CORDON_ROOT/tmp/stop; cat $CORDON_ROOT/tmp/stop; exit 1"
    stop = (
        "echo crashed >$CORDON_ROOT/tmp/stop && flock $CORDON_ROOT/tmp/.cordon-services/1.log true"
    )
    flags = ["--service", service, "--ready", "test -p $CORDON_ROOT/tmp/stop"]
    run = verify(quiz, RIGHT, "--verify", f"{QUICK} && {stop}", *flags)
    assert run.outcome == "blocked"
    assert run.result["reason"].startswith("with the patch, the service")
    assert "crashed\n[exit status 1]" in run.result["reason"]


def test_a_pass_names_the_ways_out_of_the_jail(quiz):
    assert "--forward" not in verify(quiz, RIGHT, "--verify", QUICK).result["reason"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
        reason = verify(quiz, RIGHT, "--forward", port, "--allow", "db.test").result["reason"]
    assert f"--forward {port}, --allow db.test" in reason


@pytest.mark.heavy
def test_debians_pg_virtualenv_works_in_a_jail(project):
    need("pg_virtualenv")
    assert "42" in project.sh("pg_virtualenv psql -Atc 'select 6 * 7'")
