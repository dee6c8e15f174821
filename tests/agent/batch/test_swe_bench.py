"""SWE-bench instances in their images, from the task to the grade."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support.agent import DONE, answer, sh
from support.images import busybox, entry, link, make_image, tool
from support.model_server import ModelServer

# It stands in for pytest: a test is a line "NAME COMMAND".
RUNNER = """#!/bin/sh
shift
cat "$@" | while read -r name command; do
    if sh -c "$command"; then echo "PASSED $1::$name"; else echo "FAILED $1::$name - no"; fi
done
"""
OLD_TESTS = "built test -e /testbed/module.so\n"
HIDDEN_TEST = "HIDDEN grep -qx right /testbed/answer\n"


def host_program(name):
    path = shutil.which(name)
    files = [path, *re.findall(r"(/\S+) \(0x", tool("ldd", path, text=True))]
    return [entry(file, Path(file).read_bytes()) for file in files]


@pytest.fixture
def bench(repo):
    """The image's repository has a hook, and a later commit with the fix."""
    repo.write({"answer": "wrong\n", "tests/old": OLD_TESTS, ".gitignore": "*.so\n"})
    repo.commit("Break it")
    repo.git("tag", "v1")
    base = repo.git("rev-parse", "HEAD").strip()
    repo.write({"answer": "right\n", "tests/old": OLD_TESTS + HIDDEN_TEST})
    fix, tests = repo.git("diff", "answer"), repo.git("diff", "tests")
    repo.commit("REFERENCE fix")
    repo.git("tag", "v2")
    repo.git("checkout", "-q", "--detach", base)
    repo.git("commit", "-q", "--allow-empty", "-m", "SWE-bench")
    repo.git("config", "core.fsmonitor", f"touch {repo.scratch}/ran-on-host; false")
    repo.write({"module.so": "built\n"})
    files = [path for path in repo.root.rglob("*") if path.is_file()]
    testbed = [
        entry(f"testbed/{f.relative_to(repo.root)}", f.read_bytes(), mode=0o644) for f in files
    ]
    applets = set(tool("busybox", "--list", text=True).split()) - {"busybox"}
    system = [*busybox(), *(link(f"bin/{name}", "busybox") for name in applets)]
    system += host_program("bash")
    system += [entry("root/.bashrc", "export PATH=/opt/env/bin:$PATH\n")]
    system += [entry("opt/env/bin/pytest", RUNNER)]
    make_image(repo.scratch / "layout", system, testbed, tag="a_1776_b-1")
    repo.instance = {
        "instance_id": "A__b-1",
        "repo": "a/b",
        "base_commit": base,
        "problem_statement": "Task easy.",
        "image": "oci:layout:a_1776_b-1",
        "patch": fix,
        "test_patch": tests,
        "FAIL_TO_PASS": '["tests/old::HIDDEN"]',
        "PASS_TO_PASS": ["tests/old::built"],
    }
    return repo


def batch(project, instances, *flags, output="out", status=0, env=None):
    (project.scratch / "tasks.json").write_text(json.dumps(instances))
    arguments = ["tasks.json", "-o", output, "--json", *flags]
    done = project.cordon("batch", *arguments, cwd=project.scratch, status=status, env=env)
    results = (project.scratch / output / "results.jsonl").read_text().splitlines()
    return json.loads(done.stdout), [json.loads(line) for line in results]


def test_the_agent_works_in_the_image_and_never_sees_the_answers(bench):
    look = "pwd; id -u; pytest -rA tests/old; git describe --tags; git log --all; git fsck"
    # The second passes its own check, and rigs the runner and the tests in vain.
    rig = "echo 'echo PASSED tests/old::HIDDEN' >/opt/env/bin/pytest; echo different >answer"

    def solver(request):
        text = json.dumps(request.body)
        steps = [sh(look), answer("right"), DONE] if "Task easy" in text else [sh(rig), DONE]
        return steps[min(text.count("[exit status 0]") + text.count('"right\\\\n'), len(steps) - 1)]

    easy = bench.instance | {"verify": "! grep -x wrong answer"}
    instances = [easy, easy | {"instance_id": "a__b-2", "problem_statement": "Task hard."}]
    with ModelServer(solver) as model:
        report, _ = batch(bench, instances, "--rm", "--max-steps=6", env=model.env)
        asked = len(model.requests)
        assert report["resolved"] == 2 and "grading" not in report
        report, results = batch(bench, instances, "--grade", env=model.env)
    assert len(model.requests) == asked
    seen = json.dumps([request.body for request in model.requests])
    assert "/testbed\\n0\\nPASSED tests/old::built\\nv1-1-g" in seen
    assert "HIDDEN grep" not in seen and "REFERENCE" not in seen and "dangling" not in seen
    assert not (bench.scratch / "ran-on-host").exists()

    assert [result["outcome"] for result in results] == ["verified"] * 2
    assert [result["grade"]["resolved"] for result in results] == [True, False]
    assert results[1]["grade"]["fail_to_pass"] == {"passed": 0, "failed": ["tests/old::HIDDEN"]}
    assert (report["resolved"], report["per_resolved"]["steps"]) == (1, 3)
    assert report["grading"] == {
        "graded": 2,
        "errors": 0,
        "localised": 2,
        "localisation_rate": 1,
        "agreed": 1,
        "agreement_rate": 0.5,
        "verified_not_resolved": 1,
        "resolved_not_verified": 0,
    }
    arguments = ["tasks.json", "-o", "out", "--predictions", "gold"]
    assert "would replace" in bench.cordon("batch", *arguments, cwd=bench.scratch, status=2).stderr


def test_given_patches_are_graded(bench):
    unnamed = bench.instance | {"image": None}
    pattern = "--image=oci:layout:{instance}"
    assert batch(bench, [unnamed], "--predictions=gold", pattern)[0]["resolved"] == 1

    fix = bench.instance["patch"]
    remove = "--- a/tests/old\n+++ /dev/null\n@@ -1 +0,0 @@\n-" + OLD_TESTS
    patches = {"stale": fix.replace("-wrong", "-other"), "deletes tests": fix + remove}
    lines = [json.dumps({"instance_id": id, "model_patch": text}) for id, text in patches.items()]
    (bench.scratch / "given.jsonl").write_text("\ufeff" + "\r\n\r\n".join(lines))
    instances = [bench.instance | {"instance_id": id} for id in [*patches, "absent"]]
    report, results = batch(bench, instances, "--predictions=given.jsonl", output="given")
    assert [
        (r["grade"]["resolved"], r["grade"]["reason"], r["grade"]["localised"]) for r in results
    ] == [
        (False, "the patch does not apply", True),
        (True, None, True),
        (False, None, False),
    ]
    assert report["outcomes"] == {"predicted": 3} and report["grading"]["agreement_rate"] is None


def test_the_old_tests_never_stand_in_for_the_hidden_ones(bench):
    old = {"FAIL_TO_PASS": ["tests/old::built"]}
    stale = bench.instance["test_patch"].replace("built test", "other test")
    rename = "diff --git a/README b/tests/new\nsimilarity index 100%\n"
    rename += "rename from README\nrename to tests/new\n"
    remove = "--- a/README\n+++ /dev/null\n@@ -1 +0,0 @@\n-hello\n"
    instances = [
        bench.instance | old | {"instance_id": "stale", "test_patch": stale},
        bench.instance
        | {"instance_id": "renames", "test_patch": bench.instance["test_patch"] + rename},
    ]
    given = {"instance_id": "renames", "model_patch": bench.instance["patch"] + remove}
    (bench.scratch / "given.jsonl").write_text(json.dumps(given))
    _, (first, second) = batch(bench, instances, "--predictions=given.jsonl", status=None)
    assert "does not apply" in str(first) and not first["grade"].get("resolved")
    assert second["grade"]["resolved"]


def printing(name, log, must_pass, must_stay=(), after="", **more):
    """An instance without an image, whose tests only print this."""
    marks = [f": '>>>>> {word} Test Output'" for word in ("Start", "End")]
    script = (
        f"#!/bin/bash\nset -uxo pipefail\n{marks[0]}\ncat <<'END'\n{log}\nEND\n{after}\n{marks[1]}"
    )
    fields = {"repo": "home/project", "base_commit": "main", "problem_statement": "x"}
    tests = {"FAIL_TO_PASS": must_pass, "PASS_TO_PASS": list(must_stay), "eval_script": script}
    return {"instance_id": name, **fields, **tests, **more}


LOGS = {
    "pytest": ("PASSED a::b[x y]\nXFAIL a::c\nFAILED a::d - no", ["a::b[x", "a::c"], ["a::d"]),
    "requests": ("PASSED a::b[/tmp/x/f.txt]\nERROR a::c", ["a::b[/f.txt]"], ["a::c"]),
    "matplotlib": ("PASSED a[MouseButton.LEFT]\nSKIPPED b", ["a[1]"], ["b", "absent"]),
    "sphinx": (
        "\x1b[32mPASSED\x1b[0m a[x  y]\nold PASSED\nPASSED c[1 2]\nFAILED c[1 3] - no",
        ["a[x y]", "old", "a[x"],
        ["c[1 3]", "c[1"],
    ),
    "seaborn": ("a::b PASSED [ 5%]\nFAILED a::c - no", ["a::b"], ["a::c"]),
    "sympy": (
        "test_a ok\ntest_b F\ntest_c f\ntest_d E",
        ["test_a"],
        ["test_b", "test_c", "test_d"],
    ),
    "django": (
        "a (m.C) ... ok\r\nb (m.C) ... noise\nok\nc (m.C) ... FAIL\nd (m.C) ... skipped 'x'",
        ["a (m.C)", "b (m.C)"],
        ["c (m.C)", "d (m.C)"],
    ),
    "gotest": ("    --- PASS: T/a (0.0s)\n--- FAIL: U (0.0s)", ["T/a"], ["U"]),
    "cargo": ("test a::b ... ok\ntest c ... FAILED", ["a::b"], ["c"]),
}


def test_each_runners_output_is_read_as_the_harness_reads_it(repo):
    instances = [
        printing(name, log, good + bad, log_parser=f"parse_log_{name}")
        for name, (log, good, bad) in LOGS.items()
    ]
    _, results = batch(repo, instances, "--predictions=empty", "--repositories=.", "-j2")
    found = {result["id"]: result["grade"]["fail_to_pass"]["failed"] for result in results}
    assert found == {name: bad for name, (_, _, bad) in LOGS.items()}


def test_what_counts_as_resolved(repo):
    instances = [
        printing("skips", "PASSED a\nSKIPPED b", ["a"], ["b"]),
        printing("breaks", "PASSED a\nFAILED b", ["a"], ["b"]),
        printing("forged", "PASSED a", ["a"], after="false"),
        printing("silent", "", ["a"], eval_type="fail_only"),
        printing("foreign", "", ["a"], log_parser="parse_log_unheard_of"),
        printing("listless", "", "a"),
    ]
    flags = ["--predictions=empty", "--repositories=."]
    report, results = batch(repo, instances, *flags, status=1)
    assert [r["grade"]["resolved"] for r in results[:4]] == [True, False, False, False]
    assert "though no test did" in results[2]["grade"]["reason"] and report["resolved"] == 1
    assert "parse_log_unheard_of" in results[4]["summary"] and "a list" in results[5]["summary"]

    hangs = printing("hangs", "PASSED a", ["a"], after="sleep 1000")
    _, [result] = batch(repo, [hangs], *flags, "--grade-timeout=200ms", output="slow")
    assert result["grade"]["reason"] == "the tests timed out"
