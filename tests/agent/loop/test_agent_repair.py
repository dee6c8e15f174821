"""The main job: a task, a wrong fix, a right one, and the patch on the host."""

import json

import pytest
from support.agent import CALC, DONE, FIX, TESTS, UNITTEST, changed, run_agent
from support.model_server import PROVIDERS, call, say
from support.project import tree


def test_wrong_fix_then_right_fix_then_apply(repo):
    repo.write({"calc.py": CALC, "test_calc.py": TESTS})
    repo.commit("Add calc")
    before = tree(repo.root)
    script = [
        say("I will read the code first.", call("view_file", path="calc.py")),
        call("edit_file", path="calc.py", old_str="a - b", new_str="a * b"),
        "That should do it.",
        call("edit_file", path="calc.py", old_str="a * b", new_str="a + b"),
        "Add the numbers in add().",
    ]
    run = run_agent(repo, script, "--verify", UNITTEST)

    assert "-1 != 5" in run.requests[0].last
    assert "2\t    return a - b" in run.requests[1].last
    assert "6 != 5" in run.requests[3].last
    assert "self.assertEqual(calc.add(2, 3), 5)" in run.requests[3].last.split("near line 8")[1]
    assert [verdict["outcome"] for verdict in run.of("verdict")] == ["failed", "verified"]
    expected = {
        "outcome": "verified",
        "summary": "Add the numbers in add().",
        "steps": 5,
        "repair_rounds": 1,
        "files_changed": 1,
        "lines_added": 1,
        "lines_removed": 1,
        "cost_usd": None,
    }
    assert {key: run.result[key] for key in expected} == expected
    assert run.result["input_tokens"] == sum(reply["input_tokens"] for reply in run.of("reply"))
    assert tree(repo.root) == before

    (latest,) = repo.state.glob("**/agent/task.json")
    assert json.loads(latest.read_text()) == {
        "id": run.events[0]["task"],
        "summary": "Add the numbers in add().",
    }
    assert changed(repo) == {"calc.py"}
    repo.cordon("apply")
    assert repo.read("calc.py") == CALC.replace("a - b", "a + b")
    repo.host("sh", "-c", UNITTEST)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_every_provider(project, provider):
    project.write({"calc.py": CALC})
    script = [say("Two at once.", call("list_files"), FIX), DONE]
    run = run_agent(project, script, "--verify", "grep + calc.py", server={"provider": provider})
    assert run.outcome == "verified"
    assert run.events[0]["provider"] == provider
