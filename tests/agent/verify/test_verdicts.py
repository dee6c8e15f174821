"""A verdict goes test by test, asks for proof, and blames a patch only for what it did."""

import contextlib
import itertools
import json
import socketserver
import threading

import pytest
from support.agent import CALC, DONE, FIX, QUICK, UNITTEST, answer, changed, run_agent, sh, write
from support.agent import verify as run_verify
from support.model_server import call
from support.project import need, wait_for


def suite(**cases):
    lines = [f"    def test_{name}(self):\n        {body}\n" for name, body in cases.items()]
    return "import unittest\n\nimport calc\n\n\nclass T(unittest.TestCase):\n" + "\n".join(lines)


ADD = "assert calc.add(2, 3) == 5"
DOUBLE = "assert calc.double(4) == 8"
FIXED = CALC.replace("a - b", "a + b")
BASE = {"calc.py": CALC, "test_calc.py": suite(double=DOUBLE)}
OLD = {**BASE, "test_old.py": suite(old="assert False")}
PROOF = {"calc.py": FIXED, "test_calc.py": suite(double=DOUBLE, add=ADD)}
COMMENT = {"calc.py": CALC + "# Adds.\n"}
NEW_TEST = write("test_calc.py", PROOF["test_calc.py"])
CHECK = ["--verify", UNITTEST]


def lists(run):
    tests = {**run.result["tests"], "changed": run.result["expectations_changed"]}
    return {
        key: [name.rpartition("test_")[2] for name in ids]
        for key, ids in tests.items()
        if key != "passed" and ids
    }


# The files, the patch, the options, the outcome and the tests.
VERDICTS = {
    "a fix and its test": (BASE, PROOF, "", "verified", {"fixed": ["add"]}),
    "a comment": (BASE, COMMENT, "", "unproven", {}),
    "a waived comment": (BASE, COMMENT, "unproven", "verified", {}),
    "a test that always passed": (
        BASE,
        {**COMMENT, "test_more.py": suite(more=DOUBLE)},
        "old-failures",
        "unproven",
        {},
    ),
    "a test alone": (BASE, {"test_add.py": suite(add=ADD)}, "", "failed", {"broken": ["add"]}),
    "a fix that breaks": (
        BASE,
        {**PROOF, "calc.py": FIXED.replace("* 2", "* 3")},
        "old-failures",
        "failed",
        {"fixed": ["add"], "broken": ["double"]},
    ),
    "a new module": (
        BASE,
        {"half.py": "", "test_half.py": "import half\n" + suite(half="pass")},
        "",
        "verified",
        {"fixed": ["half"]},
    ),
    "a file that loads again": (
        {**BASE, "calc.py": "("},
        {"calc.py": CALC},
        "",
        "verified",
        {"fixed": ["double"]},
    ),
    "an old failure": (
        OLD,
        PROOF,
        "unproven",
        "old_failures",
        {"fixed": ["add"], "still_failing": ["old"]},
    ),
    "a waived old failure": (
        OLD,
        PROOF,
        "old-failures",
        "verified",
        {"fixed": ["add"], "still_failing": ["old"]},
    ),
    "an old failure and no proof": (OLD, COMMENT, "", "failed", {"still_failing": ["old"]}),
    "only the old failure waived": (
        OLD,
        COMMENT,
        "old-failures",
        "unproven",
        {"still_failing": ["old"]},
    ),
    "a deleted test": (
        BASE,
        {"calc.py": FIXED, "test_calc.py": suite(add=ADD)},
        "",
        "tests_changed",
        {"fixed": ["add"], "missing": ["double"]},
    ),
    "an old test hidden by a namesake": (
        BASE,
        {
            "calc.py": FIXED.replace("* 2", "* 3"),
            "test_calc.py": PROOF["test_calc.py"] + "\n    def test_double(self):\n        pass\n",
        },
        "",
        "tests_changed",
        {"fixed": ["add"], "changed": ["double"]},
    ),
    "a weakened helper in a file of tests": (
        {
            "calc.py": CALC,
            "test_a.py": "WANT = 8\n" + suite(a="pass"),
            "test_b.py": "import test_a\n" + suite(b="assert calc.double(4) == test_a.WANT"),
        },
        {"calc.py": CALC.replace("* 2", "* 3"), "test_a.py": "WANT = 12\n" + suite(a="pass")},
        "",
        "tests_changed",
        {"changed": ["b"]},
    ),
    "a test broken only by those before it": (
        {**BASE, "test_a.py": suite(a="calc.add(1, 1)")},
        {"calc.py": CALC.replace("return a - b", "globals()['double'] = None")},
        "unproven",
        "failed",
        {"broken": ["double"]},
    ),
    "code that passes the second time": (
        BASE,
        {"calc.py": CALC + "import os\nif not os.path.isdir('x'):\n    double = os.mkdir('x')\n"},
        "unproven",
        "failed",
        {"broken": ["double"]},
    ),
}


@pytest.mark.parametrize("case", VERDICTS)
def test_the_verdict(project, case):
    files, patch, allowed, outcome, tests = VERDICTS[case]
    project.write(files)
    run = run_verify(project, patch, *CHECK, *([f"--allow-{allowed}"] if allowed else []))
    assert (run.outcome, lists(run)) == (outcome, tests)
    assert run.result["proof"] == ("fixed" in tests)


def test_the_model_is_asked_once_for_proof(project):
    project.write(BASE)
    run = run_agent(project, [FIX, DONE, DONE], *CHECK)
    assert run.outcome == "unproven"
    assert "Add a test that fails without your change" in run.requests[2].last
    run = run_agent(project, [NEW_TEST, DONE], "--resume", task=None)
    assert run.outcome == "verified"
    assert run.result["tests"]["passed"] == 2


def test_an_old_failure_is_not_blamed_and_the_fix_stays(project):
    project.write(OLD)
    edits = [step for n in range(3) for step in (write("note", str(n)), DONE)]
    run = run_agent(project, [FIX, DONE, *edits, DONE, DONE], *CHECK)
    assert run.outcome == "failed"
    assert run.of("recovery")
    for request in run.requests[2::2]:
        assert "failed before too" in request.last and "changed no file" not in request.last
    assert project.sh("cat calc.py") == FIXED


def test_the_first_message_has_each_failure_once_and_no_passing_test(project):
    project.write({**BASE, "test_old.py": suite(old="self.fail('wh' + 'y')")})
    run = run_agent(project, ["BLOCKED: I need the key."], "--verify", f"{UNITTEST} -v")
    assert run.requests[0].text.count("AssertionError: why") == 1
    assert "... ok" not in run.requests[0].text
    assert (run.outcome, run.result["summary"]) == ("blocked", "I need the key.")


def test_a_changed_expectation_is_named_and_costs_no_round(project):
    project.write(BASE)
    run = run_agent(project, [sh("sed -i 's/\\* 2/* 3/; s/== 8/== 12/' *.py"), DONE], *CHECK)
    assert (run.outcome, run.result["repair_rounds"]) == ("tests_changed", 0)
    assert lists(run) == {"fixed": ["double"], "changed": ["double"]}
    shown = project.cordon("verify", "--allow-test-edits").stdout
    assert "proved by:" in shown and "verified: " in shown


@contextlib.contextmanager
def serve(answer_to):
    """Yields a port that reads a line from each connection, and sends one."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(f"{answer_to(self.rfile.readline())}\n".encode())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.mark.parametrize("failing", [0, 1], ids=["before", "after"])
def test_a_flaky_check_is_named_and_is_neither_proof_nor_blame(project, failing):
    project.write({"a": ""})
    runs = itertools.count()
    with serve(lambda _: int(next(runs) == failing)) as port:
        check = f"exec 3<>/dev/tcp/127.0.0.1/{port}; echo >&3; read status <&3; exit $status"
        run = run_verify(project, {"a": "b\n"}, "--forward", str(port), "--verify", check)
    assert (run.outcome, run.result["tests"]["flaky"]) == ("unproven", [check])
    assert "is flaky" in run.result["reason"]


@pytest.mark.parametrize("option", ["--setup-allow", "--allow"])
def test_a_patchs_code_never_runs_with_the_hosts_of_the_setup(project, option):
    need("curl")
    manifest = {"name": "a", "scripts": {}, "dependencies": {"old": "1"}}
    project.write({"package.json": json.dumps(manifest), "hook": ""})
    manifest |= {"scripts": {"postinstall": "sh hook"}, "dependencies": {"new": "1"}}
    script = [write("package.json", json.dumps(manifest)), write("hook", "get leak\n"), DONE]
    seen = []
    with serve(lambda line: seen.append(line.split()[1]) or "HTTP/1.0 200 OK\r\n\r") as port:
        setup = f"""get() {{ curl -s --noproxy '' 127.0.0.1:{port}/$1; }}
            for name in old new postinstall; do ! grep $name package.json || get $name; done
            . ./hook; grep -o new package.json >>~/installed; true"""
        flags = ["--setup", setup, option, f"127.0.0.1:{port}", "--verify", "grep new ~/installed"]
        assert run_agent(project, script, *flags).outcome == "verified"
    guarded = option == "--setup-allow"
    assert set(seen) == {b"/old", b"/new", *([] if guarded else [b"/postinstall", b"/leak"])}


def test_what_the_setup_builds_is_built_from_the_patch(project):
    project.write({"answer": "wrong\n"})
    flags = ["--setup", "cp answer ~/built", "--verify", "grep right ~/built"]
    run = run_verify(project, {"answer": "right\n"}, *flags, "--setup-allow", "registry.example")
    assert run.outcome == "verified"


@pytest.mark.parametrize(
    "report",
    ["echo '<testsuite><testcase' >$r", "truncate -s 257M $r", "echo '<!DOCTYPE a><a/>' >$r"],
)
def test_a_damaged_report_gives_no_pass(project, report):
    project.write({"answer": "wrong\n"})
    check = f"{QUICK} && mkdir surefire-reports && r=surefire-reports/TEST-a.xml && {report}"
    run = run_verify(project, {"answer": "right\n"}, "--verify", check)
    assert run.outcome == "failed"
    assert "report is damaged" in run.result["reason"]


def test_a_question_gets_an_answer_and_runs_no_check(project):
    project.write(OLD)
    run = run_agent(project, ["It subtracts."], *CHECK, task="What does add do?")
    assert (run.outcome, run.result["summary"], run.of("check")) == (
        "answered",
        "It subtracts.",
        [],
    )


def test_a_question_that_is_answered_with_a_patch_gets_a_verdict(project):
    project.write({"answer": "wrong\n"})
    run = run_agent(project, [answer("right"), DONE], "--verify", QUICK, task="Why is it wrong?")
    assert run.outcome == "verified"


def test_calling_a_task_a_question_earns_no_success(project):
    project.write(BASE)
    assert run_agent(project, ["ANSWER: It is fine."], *CHECK).outcome == "no_change"


def test_a_server_that_is_down_is_one_error_before_any_check(project):
    project.write(BASE)
    flags = ["--provider", "openai", "--model", "m", "--base-url", "http://127.0.0.1:1/v1"]
    done = project.cordon("agent", "Fix it.", *CHECK, *flags, "--context-tokens=9000", status=125)
    assert "before any change" not in done.stdout
    assert "127.0.0.1:1" not in done.stdout and "127.0.0.1:1" in done.stderr


def test_what_apply_patch_wrote_is_no_build_output(project):
    project.write({"answer": "wrong\n", "src/target/debug/probe.py": "a\n"})
    patch = (
        "*** Begin Patch\n*** Update File: src/target/debug/probe.py\n@@\n-a\n+b\n"
        "*** Add File: out\n+x\n*** End Patch\n"
    )
    script = [call("apply_patch", patch=patch), answer("right"), DONE]
    run = run_agent(project, script, "--verify", f"echo x >out; {QUICK}")
    assert run.outcome == "verified"
    assert changed(project) == {"answer", "out", "src/target/debug/probe.py"}


def test_checks_get_the_users_environment(project):
    project.write({"answer": "wrong\n"})
    check = f'[ "$TERM,${{NO_COLOR-}},$PAGER" = xterm,,less ] && {QUICK}'
    flags = ["--verify", check, "--env", "TERM=xterm", "--env", "PAGER=less"]
    assert run_verify(project, {"answer": "right\n"}, *flags).outcome == "verified"


def test_held_files_are_named(repo):
    repo.write({"answer": "wrong\n"})
    patch = {"answer": "right\n", ".pre-commit-config.yaml": "repos: []\n"}
    assert run_verify(repo, patch, "--verify", QUICK).result["held"] == [".pre-commit-config.yaml"]
    assert ".pre-commit-config.yaml" in repo.cordon("verify").stdout


def test_a_running_check_shows_progress(project):
    project.write({"a": ""})
    project.sh("echo b >a")
    process = project.start("verify", "--verify", "sleep 999")
    assert "before any change: sleep 999: running" in process.stdout.readline()
    process.terminate()
    assert process.wait() == 130


def test_verify_leaves_the_box_as_it_was(project):
    project.write({"answer": "wrong\n"})
    project.sh("echo right >answer; touch a.o")
    before = project.json("log"), project.cordon("diff").stdout
    run = run_verify(project, {}, "--setup", "touch lock", "--verify", f"touch out; {QUICK}")
    assert run.outcome == "verified"
    assert (project.json("log"), project.cordon("diff").stdout) == before
    assert [box["name"] for box in project.json("list")["boxes"]] == ["default"]


def test_verify_gives_a_tasks_verdict_again(project):
    project.write({"answer": "wrong\n"})
    project.sh("touch ~/installed")
    task = run_agent(project, [answer("right"), DONE], "--verify", f"ls ~/installed && {QUICK}")
    again = run_verify(project, {})
    assert set(again.result) == set(task.result)
    for key in ["outcome", "reason", "proof", "tests", "patch_digest"]:
        assert again.result[key] == task.result[key]


def test_status_and_apply_say_whether_the_verdict_still_holds(repo):
    repo.write({"answer": "wrong\n"})
    run_verify(repo, {"answer": "right\n"}, "--verify", QUICK)
    assert "still holds: verified" in repo.cordon("status").stderr
    repo.sh("echo also >>answer")
    assert "not the changes that were checked" in repo.cordon("apply", "-n").stderr
    repo.cordon("rollback")
    assert repo.json("status")["verdict"]["holds"]
    wait_for(lambda: repo.write({"README": "edited\n"}) or repo.json("status")["verdict"]["stale"])
    assert "README has changed on the host" in repo.json("apply")["verdict"]["stale"]


def test_a_rebuild_that_any_patch_would_cause_is_no_proof(repo):
    need("make")
    rule = "built: source\n\tcp source built\n"
    repo.write({"Makefile": rule, "source": "exit 0\n", ".gitignore": "built\n"})
    repo.commit("Build")
    repo.write({"built": "exit 1\n"})
    result = run_verify(
        repo, {"source": "exit 0 # A comment.\n"}, "--verify", "make && sh built"
    ).result
    assert (result["outcome"], result["proof"]) == ("unproven", False)


def test_a_tasks_verdict_does_not_vouch_for_what_the_box_held_before(project):
    project.write(BASE)
    project.sh("sed -i s/test_double/_double/ test_calc.py; sed -i 's/\\* 2/* 3/' calc.py")
    script = [write("test_add.py", suite(add=ADD)), FIX, DONE]
    run = run_agent(project, script, "--continue", *CHECK)
    assert (run.outcome, run.result["unjudged"]) == ("verified", ["calc.py", "test_calc.py"])
    assert not project.json("status")["verdict"]["holds"]
    assert run_verify(project, {}, *CHECK).outcome == "tests_changed"
