"""Going nowhere is noticed, undone and ended; and several attempts can run at once."""

import itertools
import re
import threading

import pytest
from support.agent import DONE, QUICK, answer, changed, run_agent, sh, write
from support.model_server import call, cut_off, empty, refuse, say
from support.project import PATIENCE

# One failure for each line of the answer that is not "right".
LINES = "! grep -vx right answer | sed 's/^/FAIL: /' | grep ."
LOOK = call("view_file", path="answer")


@pytest.fixture
def wrong(project):
    project.write({"answer": "a\nb\n"})
    return project


def test_the_model_plans_first_and_thinks_again_after_a_failure(wrong):
    run = run_agent(wrong, [answer("c"), DONE, answer("right"), DONE], "--verify", QUICK)
    assert "plan" in run.requests[0].system
    assert "cause" in run.requests[2].last


def test_a_repeated_call_is_warned_once_and_then_stopped(wrong):
    run = run_agent(wrong, itertools.repeat(LOOK), "--verify", QUICK)
    assert (run.outcome, run.result["steps"]) == ("stuck", 6)
    warned = ["not making progress" in request.last for request in run.requests]
    assert warned == [False, False, False, True, False, False]


@pytest.mark.parametrize(
    "cycle",
    [
        [LOOK, call("list_files"), sh("echo took 0.$RANDOM s")],
        [answer("c"), answer("d")],
        [sh("mkdir -p __pycache__; echo $RANDOM >__pycache__/a; false")],
        [say(*[LOOK] * 20)],
    ],
    ids=["reads", "edits", "products", "one reply"],
)
def test_a_short_cycle_is_stopped(wrong, cycle):
    run = run_agent(wrong, itertools.cycle(cycle), "--verify", QUICK)
    assert run.outcome == "stuck"
    assert len(run.of("call")) <= 7 * len(cycle)


def test_the_same_call_on_other_files_is_no_loop(wrong):
    run = run_agent(wrong, [*[sh("echo x >>list")] * 8, DONE])
    assert not run.of("recovery")


def test_looping_after_a_fix_is_not_verified_and_keeps_the_fix(wrong):
    run = run_agent(
        wrong, itertools.chain([answer("right")], itertools.repeat(LOOK)), "--verify", QUICK
    )
    assert run.outcome == "stuck"
    assert "the checks pass" in run.requests[4].last
    assert changed(wrong) == {"answer"}


def test_a_growing_failure_goes_back_to_the_best_snapshot(wrong):
    script = [
        *(answer("a"), "Perhaps b is to blame."),
        *(answer("a\nc\nd"), "It needs c and d."),
        *(answer("a\nc\nd\ne"), "And e."),
        *(LOOK, answer("right"), DONE),
    ]
    run = run_agent(wrong, script, "--verify", LINES)
    (recovery,) = run.of("recovery")
    assert recovery["snapshot"] == run.of("verdict")[0]["snapshot"]
    assert "rolled back" in run.requests[6].last
    assert 'changed answer ("It needs c and d.")' in run.requests[6].last
    assert run.answers[3].split() == ["1", "a"]
    assert run.outcome == "verified"
    assert recovery["left"] == run.of("verdict")[2]["snapshot"]


def test_an_unchanged_failure_ends_stuck_and_keeps_the_work(wrong):
    script = (step for n in itertools.count() for step in (write(f"idea{n}", "x"), DONE))
    run = run_agent(wrong, script, "--verify", LINES)
    assert (run.outcome, run.result["steps"]) == ("stuck", 12)
    assert changed(wrong) == {f"idea{n}" for n in range(6)}


def test_a_worse_state_is_not_rolled_back_to_the_start(wrong):
    script = [answer("a\nb\nc"), *[LOOK] * 6]
    assert run_agent(wrong, script, "--verify", LINES).outcome == "stuck"
    assert changed(wrong) == {"answer"}


def test_an_unchanged_failure_of_the_models_own_runs_is_noticed(wrong):
    script = (step for n in itertools.count() for step in (write("idea", str(n)), sh(LINES)))
    run = run_agent(wrong, script, "--verify", LINES)
    assert run.outcome == "stuck"
    assert "fails in the same way" in run.result["reason"]


def test_half_a_feature_is_not_rolled_back_to_a_start_that_passed(wrong):
    script = [write("half", ""), LOOK, LOOK, LOOK, write("whole", ""), DONE, DONE]
    run = run_agent(wrong, script, "--verify", "test ! -f half || test -f whole")
    assert "snapshot" not in run.of("recovery")[0]
    assert changed(wrong) == {"half", "whole"}
    assert "as they did before" in run.result["reason"]


def test_a_cut_off_or_empty_reply_is_never_done(wrong):
    script = [cut_off(write("half", "")), empty(), answer("right"), DONE]
    run = run_agent(wrong, script, "--verify", QUICK, "--tries", "1")
    assert "too long" in run.requests[1].last
    assert "empty" in run.requests[2].last
    assert len(run.of("verdict")) == 1
    assert changed(wrong) == {"answer"}


@pytest.mark.parametrize("step, outcome", [(cut_off(), "stuck"), (refuse(), "failed")])
def test_a_model_that_gives_nothing(wrong, step, outcome):
    assert run_agent(wrong, itertools.repeat(step)).outcome == outcome


def by_attempt(scripts):
    """No attempt gets its first reply until all have asked, so they must run at once."""
    together = threading.Barrier(len(scripts))

    def reply(request):
        number = int(re.search(r"attempt (\d)", request.text)[1])
        turn = sum(message["role"] == "assistant" for message in request.messages)
        if turn == 0:
            together.wait(PATIENCE)
        return scripts[number - 1][turn]

    return reply


def test_attempts_keep_the_smallest_verified_patch(wrong):
    scripts = [
        [say(answer("right"), write("extra", "a\nb\n")), "Large."],
        [write("tiny", ""), DONE, DONE, DONE],
        [answer("right"), "Small."],
    ]
    run = run_agent(wrong, by_attempt(scripts), "--attempts", "3", "--verify", QUICK)
    outcomes = {event["attempt"]: event["outcome"] for event in run.of("attempt")}
    assert outcomes == {1: "verified", 2: "failed", 3: "verified"}
    assert (run.outcome, run.result["summary"]) == ("verified", "Small.")
    assert run.result["output_tokens"] == sum(reply["output_tokens"] for reply in run.of("reply"))
    assert changed(wrong) == {"answer"}
    assert [box["name"] for box in wrong.json("list")["boxes"]] == ["default"]

    more = run_agent(wrong, [write("more", ""), DONE], "--resume", task="Add more.")
    assert "Small." in more.requests[0].text
    assert more.outcome == "verified"
    wrong.cordon("rollback")
    assert changed(wrong) == set()
