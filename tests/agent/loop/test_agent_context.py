"""What the model gets to read: cut output, failures with their source, notes and the ledger."""

import itertools
import json
import re
from pathlib import Path

import pytest
from support.agent import CALC, DONE, QUICK, answer, run_agent, sh, write
from support.model_server import ModelServer, call, overflow, say
from support.project import PATIENCE, SOURCE

SMALL = ["--context-tokens", "4096"]
TASK = "Mend the answer;  keep ünïcode {and} `this`\n\tword for word."


@pytest.fixture
def wrong(project):
    project.write({"answer": "wrong\n"})
    return project


def test_long_output_keeps_its_head_errors_tail_and_status(wrong):
    noisy = sh("seq 50000; echo 'a.c:1:1: error: buried'; seq 50001 100000; exit 3")

    def read_the_log(request):
        log = re.search(r"whole log: (\S+)]", request.last)[1]
        return call("view_file", path=log, line_start=70001, line_end=70001)

    run = run_agent(
        wrong, [noisy, read_the_log, noisy, sh("rm $CORDON_ROOT/run/cordon/logs/*"), DONE]
    )
    first, line, second, removal = run.answers
    assert first.startswith("1\n2\n3\n")
    assert "\nline 50001: a.c:1:1: error: buried\n" in first
    assert re.search(r"\n100000\n\[whole log: \S*/run/cordon/logs/1.log]\n\[exit status 3]$", first)
    assert len(first) < 17000
    assert second == first.replace("1.log", "2.log")
    assert "70001\t70000" in line
    assert re.search("Read-only|Permission denied", removal)


def test_escapes_are_stripped_and_repeats_folded(wrong):
    command = r"printf '\033[31mred\033[0m\n10%%\r100%%\n\xff\n'; yes same | head -n 9000; echo end"
    (text,) = run_agent(wrong, [sh(command), DONE]).answers
    assert text.split("\n") == [
        *("red", "100%", "\ufffd", "same", "[the line above repeats 8999 more times]", "end"),
        "[exit status 0]",
    ]


# A recording of the tool's output, the source that it points at, and the error that must survive.
FAILURES = [
    ("gcc", "calc.c", 3, "'c' undeclared"),
    ("clang", "calc.c", 3, "undeclared identifier"),
    ("pytest", "test_calc.py", 7, "AssertionError: -1 != 5"),
    ("unittest", "test_calc.py", 7, "AssertionError: -1 != 5"),
    ("tsc", "calc.ts", 2, "TS2322"),
    ("jest", "calc.spec.js", 3, "Received: -1"),
    ("node", "main.js", 3, "calc.sum is not a function"),
    ("node-test", "calc-test.js", 5, "not ok 1 - adds"),
    ("cargo-build", "src/lib.rs", 2, "cannot find value `c`"),
    ("cargo-test", "src/lib.rs", 9, "left: -1"),
    ("go-build", "calc/calc.go", 3, "undefined: c"),
    ("go-test", "calc/calc_test.go", 7, "got -1"),
    ("maven-build", "src/main/java/demo/Calc.java", 3, "cannot find symbol"),
    ("maven-test", "src/test/java/demo/CalcTest.java", 5, "expected:<5> but was:<-1>"),
]


def test_failures_are_extracted_and_their_source_attached(project):
    for tool, path, _, _ in FAILURES:
        recording = (SOURCE / "tests/data/failures" / f"{tool}.txt").read_text()
        source = "".join(f"{path}@{number}.\n" for number in range(1, 21))
        project.write({tool: recording.replace("/project", str(project.root)), path: source})
    script = [sh(f"seq 9000; cat {tool}; seq 9000; false") for tool, *_ in FAILURES]
    run = run_agent(project, [*script, DONE], "--context-tokens", "500000", "--verify", "true")
    for text, (tool, path, line, error) in zip(run.answers, FAILURES, strict=True):
        assert error in text, tool
        assert f"{line}\t{path}@{line}." in text, tool
        assert f"{path}@20." not in text, tool


@pytest.mark.parametrize(
    "tool, ran",
    [("jest", 2), ("node-test", 2), ("cargo-test", 2), ("go-test", 1), ("maven-test", 2)],
)
def test_each_runners_count_of_tests_is_read(project, tool, ran):
    project.write({"report": (SOURCE / "tests/data/failures" / f"{tool}.txt").read_text()})
    run = run_agent(project, [write("report", ""), DONE, DONE], "--verify", "! grep '' report")
    assert f"runs 0 tests where it ran {ran} before" in run.result["reason"]


def test_a_failure_cannot_point_at_a_file_outside_the_jail(wrong):
    wrong.write({"secret.c": "the secret\n", "project/open.c": "no secret\n"}, wrong.home)
    (wrong.root / "link.c").symlink_to(wrong.home / "secret.c")
    files = f"open.c ../secret.c link.c {wrong.home}/secret.c"
    (text,) = run_agent(wrong, [sh(f"printf '%s:1:1: error: x\\n' {files}; false"), DONE]).answers
    assert "no secret" in text
    assert "the secret" not in text


def test_agents_md_is_read_from_the_top_down_to_the_current_folder(repo):
    folders = ["", "a b/", "a b/c/", "a b/c/deeper/", "aside/"]
    repo.write({f"{folder}AGENTS.md": f"rule {n}\n" for n, folder in enumerate(folders)})
    run = run_agent(repo, [DONE], "-C", "a b/c")
    notes = run.requests[0].last.split("Map of the code")[0]
    assert re.findall(r"rule (\d)", notes) == ["0", "1", "2"]


def test_agents_md_cannot_lead_out_of_the_jail_or_fill_the_window(repo):
    repo.write({"secret": "the secret\n"}, repo.home)
    (repo.root / "AGENTS.md").symlink_to(repo.home / "secret")
    repo.write({"src/AGENTS.md": "first\n" + "filler\n" * 5000 + "last\n"})
    run = run_agent(repo, [DONE], "-C", "src", *SMALL, server={"window": 4096})
    (request,) = run.requests
    assert "the secret" not in request.text
    assert "first" in request.text
    assert "notes for agents fit" in run.remarks


def test_the_task_comes_with_a_map_and_a_short_prompt(project):
    project.write({"calc.py": CALC})
    (request,) = run_agent(project, [DONE], task="Fix add.").requests
    assert "calc.py" in request.last
    assert request.tokens < 1200


def test_small_files_that_the_task_names_come_with_it(project):
    project.write({"lib/calc.py": CALC, "big.txt": "line\n" * 9000, "other.txt": "unnamed\n"})
    task = "Fix `lib/calc.py`. See big.txt, ./lib/calc.py:2, /etc/passwd and absent.py."
    check = "echo 'lib/calc.py:2:1: error: wrong'; false"
    run = run_agent(project, [DONE], "--verify", check, "--max-steps", "1", task=task)
    text = run.requests[0].last
    assert text.count("2\t    return a - b") == 1
    assert not re.search(r"\t(line|unnamed|root)", text)


def reading(count=None):
    return (sh(f"seq {n}000 {n}999") for n in itertools.islice(itertools.count(1), count))


def test_compaction_keeps_the_task_and_a_ledger(wrong):
    script = [answer("maybe"), "Surely maybe is right.", *reading(6), answer("right"), DONE]
    run = run_agent(wrong, script, "--verify", QUICK, *SMALL, task=TASK, server={"window": 4096})
    assert run.outcome == "verified"
    fresh = [request for request in run.requests[1:] if len(request.messages) == 1]
    assert len(fresh) == len(run.of("compaction")) > 0
    assert max(request.tokens for request in run.requests) < 4096
    for request in fresh:
        assert TASK in request.text
        assert "Files changed so far: answer\n" in request.text
        assert f"Last verdict of the checks: `{QUICK}` fails" in request.text
        assert 'changed answer ("Surely maybe is right.")' in request.text
        assert re.search(r"latest result:\nrun_command seq (\d)000.*\1[9]99", request.text, re.S)


def test_compacting_again_and_again_without_progress_is_stuck(wrong):
    run = run_agent(wrong, reading(), *SMALL)
    assert run.outcome == "stuck"
    assert len(run.of("compaction")) >= 4
    assert run.result["steps"] < 25


def test_a_huge_window_is_not_filled(wrong):
    script = [say(call("list_files"), usage={"input": 200_000}), DONE]
    run = run_agent(wrong, script, "--context-tokens", "1000000")
    assert len(run.of("compaction")) == 1


def test_a_huge_task_still_leaves_room_for_a_conversation(wrong):
    flags = ["--context-tokens", "1000000"]
    run = run_agent(wrong, [call("list_files"), DONE], *flags, task="-", input="word " * 170_000)
    assert not run.of("compaction") and len(run.requests[1].messages) == 3


def test_an_overflow_compacts_and_one_that_cannot_be_helped_is_an_error(wrong):
    run = run_agent(wrong, [answer("right"), overflow(), DONE], "--verify", QUICK)
    assert (run.outcome, len(run.requests[2].messages)) == ("verified", 1)
    run = run_agent(wrong, [], "--continue", task="word " * 9000, server={"window": 4096})
    assert run.outcome == "error"
    assert "does not fit" in run.stderr


def peak_memory(project, steps, *flags):
    """In MB, of cordon and of its jail's init, just before the last reply."""
    peaks = []

    def measure(_):
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        for pid in [process.pid, *children]:
            status = Path(f"/proc/{pid}/status").read_text()
            peaks.append(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000)
        return DONE

    with ModelServer(itertools.chain(steps, [measure])) as model:
        process = project.start("agent", "--json", "Go.", *flags, env=model.env)
        output, _ = process.communicate(timeout=3 * PATIENCE)
    print("peak MB:", peaks)
    return sum(peaks), [json.loads(line) for line in output.splitlines()]


@pytest.mark.heavy
def test_a_gigabyte_of_output_takes_little_memory(wrong):
    varied = 'yes "$(seq -f %0400g 50)" | head -c 100M'
    repeated = 'yes "$(printf %09999d)" | head -c 860M'
    lines = f'{varied}; {repeated}; head -c 64M /dev/zero | tr "\\0" x'
    peak, events = peak_memory(wrong, [sh(f"{lines}; echo; echo end", timeout=900)])
    (text,) = [event["text"] for event in events if event["type"] == "answer"]
    assert "\nend\n[start of the log" in text
    assert peak < 40


@pytest.mark.heavy
def test_five_hundred_steps_take_little_memory(wrong):
    steps = (sh(f"echo {n} >count; seq {n} {n + 600}") for n in range(499))
    flags = ["--max-steps", "500", "--max-tokens", "999999999", "--context-tokens", "32000"]
    peak, events = peak_memory(wrong, steps, *flags)
    assert (events[-1]["outcome"], events[-1]["steps"]) == ("unchecked", 500)
    assert peak < 40


def test_tools_in_the_prompt_take_a_line_each(wrong):
    models = {"models": {"*": {"printed_calls": True}}}
    wrong.write({".config/cordon/models.json": json.dumps(models)}, wrong.home)
    printed = '<tool_call>view_file {"path": "answer", "line_end": "1"}</tool_call>'
    run = run_agent(wrong, [printed, DONE])
    system = run.requests[0].system
    assert "\nview_file {path, line_start?: integer, line_end?: integer} Show a file" in system
    assert "timeout?: integer (seconds, default 120)" in system
    assert run.answers[0].split() == ["1", "wrong"]


def test_a_folders_notes_come_once_when_a_file_in_it_is_first_touched(repo):
    notes = {"CLAUDE.md": "top", "cpp/AGENTS.md": "cpp", "cpp/CLAUDE.md": "hidden"}
    notes |= {"web/CLAUDE.md": "web", "aside/AGENTS.md": "aside"}
    repo.write({path: f"rule-{word}\n" for path, word in notes.items()} | {"cpp/src/a.c": "\n"})
    view = call("view_file", path="cpp/src/a.c")
    patch = call("apply_patch", patch="--- /dev/null\n+++ b/web/new.txt\n@@ -0,0 +1 @@\n+new\n")
    run = run_agent(repo, [view, view, patch, DONE])
    told = [re.findall(r"rule-(\w+)", request.last) for request in run.requests]
    assert told == [["top"], ["cpp"], [], ["web"]]


@pytest.mark.parametrize(
    "encoding, remark",
    [("utf-16", ""), ("utf-8-sig", ""), ("latin-1", "garbled"), ("utf-16-le", "not given")],
)
def test_notes_reach_the_model_or_the_user_is_told(project, encoding, remark):
    (project.root / "AGENTS.md").write_bytes("Indent with tabs, café.\r\n".encode(encoding))
    run = run_agent(project, [DONE], "--mode", "tools")
    assert ("[AGENTS.md]\nIndent with tabs, café." in run.requests[0].last) == (not remark)
    assert ("AGENTS.md" in run.remarks) == bool(remark)
    assert remark in run.remarks


def test_the_model_is_told_the_setting_as_it_is_now(repo):
    repo.write({"answer": "wrong\n"})
    repo.commit("Begin")
    repo.git("checkout", "-b", "topic")
    view = call("view_file", path="answer")
    (first,) = run_agent(repo, [view], "--verify", QUICK, "--max-steps", "1").requests
    for fact in (str(repo.root), "branch topic", "no network", QUICK, "write that test first"):
        assert fact in first.last

    flags = [
        "--resume",
        "--allow",
        "packages.test",
        "--forward",
        "5432",
        "--verify",
        "test -s other",
    ]
    run = run_agent(repo, [view], *flags, "--max-steps", "1", task=None)
    assert run.outcome == "budget", run.result["reason"]
    (resumed,) = run.requests
    for fact in ("in place of what you were told", "packages.test", "5432", "`test -s other`"):
        assert fact in resumed.last
    assert "no network" not in resumed.system + resumed.last


def test_every_section_that_the_source_names_is_in_a_prompt_file():
    text = "".join(path.read_text() for path in (SOURCE / "data/prompts").glob("*.txt"))
    sections = set(re.findall(r"^== (.*) ==$", text, re.M))
    code = "".join(path.read_text() for path in (SOURCE / "src/agent").glob("**/*.c"))
    calls = re.findall(r"prompts_add\([^,]+,[^,]+,([^,]+),", code)
    assert {name for call in calls for name in re.findall(r'"(.*?)"', call)} <= sections
    assert not {name for name in sections if f'"{name}"' not in code}
