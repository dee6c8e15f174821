"""--output: the patch, the result, the events and a report that can be a pull request's text."""

import json

import pytest
from support.agent import CALC, FIX, QUICK, TESTS, UNITTEST, answer, run_agent, sh, write
from support.model_server import MODEL, ModelServer

NAMES = ["events.jsonl", "patch.diff", "report.md", "result.json"]
MARKUP = "@someone ![a](http://example.test/a.png) <img src=x> # Fixes #1 **b** `c` | d"
BREAKOUT = f"{MARKUP}\n```\n{MARKUP}\n~~~\n\n````\r{MARKUP}\n/merge\n\x1b[2J{'`' * 300}\n{MARKUP}"


def test_the_folder_has_all_that_a_reviewer_needs(repo):
    repo.write({"calc.py": CALC, "test_calc.py": TESTS})
    repo.commit("A calculator")
    out = repo.scratch / "new/out"
    fetch = sh("python3 -Sc 'import urllib.request as u; u.urlopen(\"http://refused.test\")'")
    more = sh("head -c 99 /dev/urandom >logo.bin; mkdir .vscode; echo {} >.vscode/tasks.json")
    with ModelServer([FIX, fetch, more, "Add, not subtract"]) as model:
        flags = ["--verify", UNITTEST, "--allow", "open.test", "--output", out]
        log = repo.cordon("agent", "Mend add.", *flags, env=model.env).stdout
    assert "> edit_file calc.py" in log and "verified: " in log
    assert sorted(path.name for path in out.iterdir()) == NAMES
    events = [json.loads(line) for line in (out / "events.jsonl").read_text().splitlines()]
    assert events[0]["type"] == "start"
    assert events[-1] == json.loads((out / "result.json").read_text())
    report, commit = (out / "report.md").read_text(), repo.git("rev-parse", "HEAD").strip()
    wanted = ["## Verdict: verified", "There is proof", "Calc.test_add`", "Mend add.", commit]
    wanted += ["Add, not subtract", "- `calc.py`", "- `.vscode/tasks.json`", f"`{MODEL}`", "Cost"]
    wanted += ["- `refused.test:80`", "- `--allow open.test`", f"- `{UNITTEST}`"]
    assert [words for words in wanted if words not in report] == []
    repo.git("apply", out / "patch.diff")
    assert (repo.root / "logo.bin").exists() and repo.cordon("diff", "--name-only").stdout == ""


def test_verify_writes_it_too_and_leaves_nothing_of_an_earlier_run(project):
    project.write({"answer": "right\n"})
    project.sh("echo wrong >answer")
    out = project.scratch / "out"
    project.cordon("verify", "--verify", QUICK, "--output", out, status=1)
    assert f"Broken:\n\n- `{QUICK}`" in (out / "report.md").read_text()
    assert "+wrong" in (out / "patch.diff").read_text()
    project.cordon("verify", "-b", "absent", "--output", out, status=125)
    assert json.loads((out / "result.json").read_text())["outcome"] == "error"
    assert (out / "patch.diff").read_text() == ""
    assert "--output" in project.cordon("verify", "--output", out / "report.md", status=2).stderr


def test_text_from_the_task_and_the_model_stays_text(project):
    markdown_it = pytest.importorskip("markdown_it")
    parser = markdown_it.MarkdownIt("commonmark").enable("table")

    def outside_code(text):
        blocks = [token for token in parser.parse(text) if token.type != "fence"]
        tokens = [child for token in blocks for child in token.children or [token]]
        return "".join(str(token) for token in tokens if token.type != "code_inline")

    project.write({"answer": "wrong\n"})
    name = f"` {MARKUP}\n\n{MARKUP} ``".replace("/", "")
    script = [answer("right"), write(name, "x"), BREAKOUT]
    out = project.scratch / "out"
    flags = ["--verify", f"{QUICK} # {MARKUP}", "--output", out]
    run_agent(project, script, *flags, task=BREAKOUT + "x" * 100_000)
    report = (out / "report.md").read_bytes().decode()
    assert "someone" in outside_code(BREAKOUT) and report.count("@someone") > 8
    assert "someone" not in outside_code(report)
    assert "Steps" in outside_code(report), "no block is left open"
    assert "\n/merge" not in report and "\x1b" not in report and "\r" not in report
    assert len(report) < 20_000
