"""Guided mode: cordon finds the suspects, and the model only writes lines and functions."""

import itertools
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support.agent import CALC, DONE, TESTS, UNITTEST, changed, run_agent
from support.model_server import call, cut_off, say
from support.project import SOURCE, need

TOOLS = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"), "toolchains")
GUIDED = ["--mode", "guided"]
OLLAMA = {"provider": "ollama"}
DATES = (SOURCE / "examples/demo/dates.py").read_text()
WRONG = "year % 4 == 0 and year % 100 != 0"
RIGHT = "year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)"


@pytest.fixture
def demo(project):
    project.write(
        {"dates.py": DATES, "test_dates.py": (SOURCE / "examples/demo/test_dates.py").read_text()}
    )
    return project


def started(request):
    last = request.messages[-1]
    return last["text"].split("\n", 1)[1] if last["role"] == "assistant" else None


def asked_for(request):
    return re.findall(r"function `(\w+)`", request.messages[0]["text"])[-1]


def recites(source):
    """A model that continues any start with what follows it in `source`, if that has it."""

    def step(request):
        _, found, rest = source.partition(started(request))
        for stop in request.body["options"]["stop"]:
            rest = rest.split(stop)[0]
        return rest if found else ""

    return step


def leap_year(*bodies):
    """A chat model with an answer for each request about is_leap_year, and none for the others."""
    answers = iter(bodies)

    def step(request):
        if asked_for(request) != "is_leap_year":
            return "That one looks right to me."
        return f"Sure:\n```python\ndef is_leap_year(year):\n    {next(answers)}\n\nprint(1)\n```\n"

    return step


def results(run):
    return [sample["result"] for sample in run.of("sample")]


def test_a_line_is_repaired_in_a_function_that_the_traceback_does_not_name(demo):
    right = DATES.replace(WRONG, RIGHT)
    run = run_agent(demo, recites(right), *GUIDED, "--verify", UNITTEST, server=OLLAMA)
    assert (run.outcome, run.result["summary"]) == ("verified", "Fix is_leap_year in dates.py")
    assert demo.read("dates.py") == DATES
    demo.cordon("apply")
    assert demo.read("dates.py") == right

    prompts = [request.messages[0]["text"] for request in run.requests]
    (shared,) = {prompt.split("From dates.py")[0] for prompt in prompts}
    assert 'parse_date("2000-02-29")' in shared
    assert "ValueError: there is no date 2000-02-29" in shared
    assert WRONG not in run.requests[-1].text
    assert not any(request.tools for request in run.requests)


def test_repeats_copies_and_fragments_are_not_tested_and_wrong_answers_leave_nothing(demo):
    script = leap_year(
        f"return {WRONG}  # unchanged",
        "return open('litter', 'w') is None",
        "return open( 'litter','w' ) is None",
        "return (year",
        "return True",
        f"return {RIGHT}",
    )
    run = run_agent(demo, script, *GUIDED, "--verify", UNITTEST)
    assert [result == "passes" for result in results(run)] == [False, False, True]
    assert run.outcome == "verified"
    assert changed(demo) == {"dates.py"}
    assert demo.cordon("log").stdout.count("repair") == 1


def test_of_a_rewrite_only_the_part_that_mends_is_kept_and_line_endings_stay(demo):
    old = DATES.replace(
        f"    return {WRONG}", f"    year = int(year)\n    pass\n    return {WRONG}"
    )
    demo.write({"dates.py": old.replace("\n", "\r\n")})
    script = leap_year(f"year = abs(year)\n    pass\n    return {RIGHT}")
    assert run_agent(demo, script, *GUIDED, "--verify", UNITTEST).outcome == "verified"
    demo.cordon("apply")
    expected = old.replace(WRONG, RIGHT).replace("\n", "\r\n")
    assert (demo.root / "dates.py").read_bytes() == expected.encode()


def test_an_answer_that_never_ends_is_bounded_and_the_search_goes_on(demo):
    script = leap_year("while True:\n        __import__('time').sleep(1)", f"return {RIGHT}")
    run = run_agent(demo, script, *GUIDED, "--verify", UNITTEST)
    assert (run.outcome, results(run)) == ("verified", ["fails", "passes"])
    assert all(request.body["max_tokens"] < 600 for request in run.requests)


def test_a_model_that_reasons_first_gets_room_for_it(demo):
    chat = leap_year(f"return {RIGHT}")

    def step(request):
        short = request.body["max_tokens"] < 600
        return say(reasoning="Let me think.", stop="length") if short else chat(request)

    assert run_agent(demo, step, *GUIDED, "--verify", UNITTEST).outcome == "verified"


def test_a_model_with_nothing_new_is_stopped_and_the_cap_on_steps_holds(demo):
    run = run_agent(demo, itertools.repeat(cut_off("def")), *GUIDED, "--verify", UNITTEST)
    assert (run.outcome, run.result["files_changed"]) == ("stuck", 0)
    flags = [*GUIDED, "--resume", "--max-steps", "3"]
    run = run_agent(demo, itertools.repeat("No."), *flags, task=None)
    assert (run.outcome, len(run.requests)) == ("budget", 3)


TWO_BUGS = {
    "calc.py": "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 3\n",
    "test_calc.py": TESTS,
}


@pytest.mark.parametrize(
    "task, outcome, summary",
    [
        ("Fix it.", "verified", "Fix add in calc.py, double in calc.py"),
        ("Make test_double pass.", "old_failures", "Fix double in calc.py"),
    ],
)
def test_failures_are_mended_in_turn_unless_the_task_names_one(project, task, outcome, summary):
    project.write(TWO_BUGS)
    model = recites(CALC.replace("a - b", "a + b"))
    run = run_agent(project, model, *GUIDED, "--verify", UNITTEST, task=task, server=OLLAMA)
    assert (run.outcome, run.result["summary"]) == (outcome, summary)


def test_with_no_failing_test_it_says_so(demo):
    run = run_agent(demo, [], *GUIDED, "--verify", "true")
    assert run.outcome == "blocked"
    assert "no failing test to steer by" in run.result["reason"]
    assert "no failing test to steer by" in run_agent(demo, [DONE], "--verify", "true").remarks


def test_tests_are_never_suspects(project):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        1 / 0\n"
    project.write({"test_it.py": test})
    run = run_agent(project, [], *GUIDED, "--verify", UNITTEST)
    assert run.outcome == "failed"
    assert "found no function" in run.result["reason"]


@pytest.mark.parametrize("fumble, count", [("Change the rule.", 2), (call("fix_it"), 4)])
def test_auto_moves_to_guided_mode_when_the_model_cannot_call_tools(demo, fumble, count):
    guided = leap_year(f"return {RIGHT}")
    run = run_agent(demo, lambda r: fumble if r.tools else guided(r), "--verify", UNITTEST)
    assert run.outcome == "verified"
    assert sum(bool(request.tools) for request in run.requests) == count
    assert "goes on in guided mode" in run.remarks


@pytest.mark.parametrize("content, samples", [("garbled(", 1), (DATES.replace(WRONG, RIGHT), 0)])
def test_a_model_without_tools_of_its_own_is_guided_and_keeps_only_edits_that_mend(
    demo, content, samples
):
    models = {"models": {"*": {"printed_calls": True}}}
    demo.write({".config/cordon/models.json": json.dumps(models)}, demo.home)
    arguments = json.dumps({"path": "dates.py", "content": content})
    misses = [f'<tool_call>view_file {{"path": "absent{n}"}}</tool_call>' for n in range(4)]
    fix = f"def is_leap_year(year):\n    return {RIGHT}"
    script = [f"<tool_call>write_file {arguments}</tool_call>", *misses, *[fix] * 9]
    run = run_agent(demo, script, "--verify", UNITTEST)
    assert (run.outcome, len(run.of("sample"))) == ("verified", samples)
    assert "goes on in guided mode" in run.remarks


@pytest.mark.parametrize(
    "first, flags", [([call("view_file", path="dates.py")], []), ([], ["--mode", "tools"])]
)
def test_a_working_call_or_the_flag_keeps_the_tools(demo, first, flags):
    run = run_agent(demo, [*first, *[DONE] * 3], *flags, "--verify", UNITTEST)
    assert run.outcome == "failed"
    assert all(request.tools for request in run.requests)


def test_an_unknown_mode_is_refused(project):
    assert "auto, tools or guided" in project.cordon("agent", "x", "--mode=y", status=2).stderr


# The source has three functions. The test calls `total`, which calls `add` and never `unused`.
BRACES = """{0}unused{1} {{
    return a * b{2}
}}

{0}add{1} {{
    return a - b{2}
}}

{0}total{1} {{
    if (a < 0) {{
        return unused(a, b){2}
    }}
    return add(a, b){2}
}}
"""
C = BRACES.format("int ", "(int a, int b)", ";")
C_TEST = (
    '#include <assert.h>\n#include "{}"\nint main(void) {{\n    assert(total(2, 3) == 5);\n}}\n'
)
JS_TEST = "if (require('./{}').total(2, 3) !== 5)\n    throw new Error('wrong sum');\n"
LANGUAGES = {
    "calc.c": (C, {"test.c": C_TEST.format("calc.c")}, "cc test.c -o ~/t && ~/t"),
    "calc.cc": (C, {"test.cc": C_TEST.format("calc.cc")}, "c++ test.cc -o ~/t && ~/t"),
    "calc.js": (
        BRACES.format("function ", "(a, b)", "") + "exports.total = total\n",
        {"test.js": JS_TEST.format("calc.js")},
        "node test.js",
    ),
    # Node runs it as it is, since it has no types.
    "calc.ts": (
        BRACES.format("function ", "(a, b)", ";") + "exports.total = total;\n",
        {"test.js": JS_TEST.format("calc.ts")},
        "node test.js",
    ),
    "Calc.java": (
        "class Calc {\n" + BRACES.format("static int ", "(int a, int b)", ";") + "}\n",
        {
            "CalcTest.java": "class CalcTest {\n    public static void main(String[] words) {\n"
            "        assert Calc.total(2, 3) == 5;\n    }\n}\n"
        },
        "javac -J-XX:TieredStopAtLevel=1 -d ~ *.java && java -ea -cp ~ CalcTest",
    ),
    "calc.rs": (
        BRACES.format("fn ", "(a: i32, b: i32) -> i32", ";")
        + "#[cfg(test)]\nmod tests {\n    #[test]\n    fn sums() {\n"
        "        assert_eq!(super::total(2, 3), 5);\n    }\n}\n",
        {},
        "rustc --test calc.rs -o ~/t && ~/t",
    ),
    "calc.go": (
        "package main\n\n" + BRACES.format("func ", "(a, b int) int", ""),
        {
            "go.mod": "module calc\n",
            "test.go": "package main\n\nfunc main() {\n"
            '\tif total(2, 3) != 5 {\n\t\tpanic("sum")\n\t}\n}\n',
        },
        "go run .",
    ),
}


@pytest.mark.heavy
@pytest.mark.parametrize("path", LANGUAGES)
def test_each_language_is_probed_and_repaired(project, path):
    source, tests, check = LANGUAGES[path]
    project.env["PATH"] += f":{TOOLS}/go/root/bin:{TOOLS}/rust/bin"
    need(check.split()[0], path=project.env["PATH"])
    project.write({path: source, **tests})
    right = source.replace("a - b", "a + b")
    flags = [*GUIDED, "--verify", check, "--ro", str(TOOLS / "rust")]
    if path.endswith(".go"):
        cache = shutil.copytree(TOOLS / "go/cache", project.home / "go-cache")
        flags += ["--cow", str(cache), "--env", f"GOCACHE={cache}"]
    run = run_agent(project, recites(right), *flags, server=OLLAMA)
    assert run.outcome == "verified"
    assert "unused" not in run.remarks
    project.cordon("apply")
    assert project.read(path) == right
