"""`cordon batch` against a scripted model."""

import json
import threading

import pytest
from support.agent import DONE, QUICK, answer, sh
from support.model_server import ModelServer, fail
from support.project import wait_for


@pytest.fixture
def fleet(repo):
    """A repository whose second commit is the reference fix."""
    repo.write({"answer": "wrong\n"})
    repo.commit("Break it")
    repo.broken = repo.git("rev-parse", "HEAD").strip()
    repo.write({"answer": "REFERENCE\n"})
    repo.commit("REFERENCE fix")
    repo.out = repo.scratch / "out"
    return repo


def task(fleet, name, **more):
    fields = {"repository": "home/project", "commit": fleet.broken, "verify": QUICK}
    return {"id": name, "prompt": f"Task {name}.", **fields, **more}


def write_tasks(fleet, *tasks):
    lines = [item if isinstance(item, str) else json.dumps(item) for item in tasks]
    fleet.write({"tasks.jsonl": "\n".join(lines) + "\n"}, fleet.scratch)


def solver(request):
    text = json.dumps(request.body)
    return (
        DONE if "[snapshot" in text else answer("still wrong" if "Task hard" in text else "right")
    )


def batch(fleet, *flags, script=solver, status=0):
    with ModelServer(script) as model:
        arguments = ["tasks.jsonl", "-o", "out", "--json", "--max-steps", "3", *flags]
        done = fleet.cordon("batch", *arguments, env=model.env, cwd=fleet.scratch, status=status)
    return json.loads(done.stdout), done.stderr, model.requests


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_tasks_give_patches_and_a_report(fleet):
    write_tasks(
        fleet,
        task(fleet, "easy"),
        "{not json",
        task(fleet, "hard"),
        task(fleet, "lost", commit="f" * 40),
        {**task(fleet, "typo"), "verfy": "true"},
        task(fleet, "../by url", repository=f"file://{fleet.root}"),
        task(fleet, "easy"),
    )
    report, said, _ = batch(fleet, "-j", "2", status=1)
    for part in (
        "line 2, column 2",
        'line 5: unknown key "verfy"',
        "line 7: the id",
        "has no commit",
    ):
        assert part in said
    assert "[4/4]" in said
    assert (report["tasks"], report["resolved"], report["resolution_rate"]) == (4, 2, 0.5)
    assert report["outcomes"]["error"] == 1
    results = lines(fleet.out / "results.jsonl")
    spent = sum(result.get("input_tokens") or 0 for result in results)
    assert report["per_resolved"]["input_tokens"] == spent / 2 > 0
    assert report["per_resolved"]["lines_added"] == 1 and report["total"]["cost_usd"] is None
    predictions = lines(fleet.out / "predictions.jsonl")
    assert [p["instance_id"] for p in predictions] == ["easy", "hard", "lost", "../by url"]
    assert predictions[0]["model_name_or_path"] == "cordon+scripted"
    fleet.git("checkout", "-q", fleet.broken)
    fleet.git("apply", input=predictions[0]["model_patch"])
    assert fleet.read("answer") == "right\n"


def test_the_model_sees_nothing_of_an_instances_solution(fleet):
    secret = dict.fromkeys(["patch", "test_patch", "hints_text", "FAIL_TO_PASS"], "REFERENCE")
    instance = {
        "instance_id": "home__project-1",
        "repo": "home/project",
        "problem_statement": "Mend.",
    }
    write_tasks(fleet, {**instance, "base_commit": fleet.broken, **secret})
    snoop = sh(f"git cat-file --batch-all-objects --batch; cat {fleet.scratch}/tasks.jsonl ../*")
    script = [snoop, answer("right"), DONE]
    report, _, requests = batch(fleet, "--repositories", ".", "--verify", QUICK, script=script)
    seen = json.dumps([request.body for request in requests])
    assert report["resolved"] == 1 and "Break it" in seen and "REFERENCE" not in seen


def test_a_killed_batch_resumes_without_redoing_anything(fleet):
    write_tasks(fleet, task(fleet, "first"), task(fleet, "second"), task(fleet, "third"))
    reached, killed = threading.Event(), threading.Event()

    def until_the_second_is_half_done(request):
        text = json.dumps(request.body)
        if "Task second" in text and "[snapshot" in text:
            reached.set()
            killed.wait()
        return solver(request)

    with ModelServer(until_the_second_is_half_done) as model:
        process = fleet.start("batch", "tasks.jsonl", "-o", "out", env=model.env, cwd=fleet.scratch)
        wait_for(reached.is_set, "the second task")
        process.kill()
        process.wait()
        killed.set()
    report, said, requests = batch(fleet)
    asked = [json.dumps(request.body) for request in requests]
    assert report["resolved"] == 3 and "2 tasks to run, 1 already done" in said
    assert [sum(f"Task {n}" in text for text in asked) for n in ("first", "second", "third")] == [
        0,
        1,
        2,
    ]
    assert batch(fleet)[2] == []
    write_tasks(fleet, task(fleet, "first", prompt="Task hard, now."))
    assert batch(fleet)[0]["resolved"] == 0


def test_a_resumed_task_gets_no_new_budget(fleet):
    write_tasks(fleet, task(fleet, "a"))
    batch(fleet, script=[sh("echo 1"), sh("echo 2"), fail(400)], status=1)
    report, _, requests = batch(fleet, script=[sh("echo 3")])
    assert report["outcomes"] == {"budget": 1} and len(requests) == 1


@pytest.mark.parametrize("flags", [[], ["--attempts", "2"]])
def test_a_run_with_wrong_settings_costs_a_task_none_of_its_work(fleet, flags):
    def until_half_done(request):
        return solver(request) if len(request.messages) == 1 else fail(400)

    write_tasks(fleet, task(fleet, "a", commit=None))
    batch(fleet, *flags, script=until_half_done, status=1)
    assert "opneai" in batch(fleet, *flags, "--provider", "opneai", status=1)[1]
    report, _, requests = batch(fleet, *flags)
    assert report["resolved"] == 1 and all("[snapshot" in request.text for request in requests)


def test_a_task_whose_box_is_gone_starts_again(fleet):
    write_tasks(fleet, task(fleet, "a"))
    batch(fleet, script=[answer("right"), fail(400)], status=1)
    fleet.cordon("discard", "-C", fleet.out / "tasks/a/checkout")
    assert batch(fleet)[0]["resolved"] == 1


def test_solutions_are_hidden_in_a_folder_that_the_jail_can_read(fleet):
    shared = fleet.scratch / "shared[1]"
    fleet.git("clone", "-q", fleet.root, shared / "project")
    line = json.dumps(task(fleet, "REFERENCE", repository="project", prompt="Mend."))
    fleet.write({"tasks.jsonl": line, "other": "readable"}, shared)
    (fleet.scratch / "tasks.jsonl").symlink_to(shared / "tasks.jsonl")
    (fleet.scratch / "project").symlink_to(shared / "project")
    snoop = f"cd '{shared}'; cat other tasks.jsonl project/answer; git -C project log"
    assert fleet.sh(snoop, "--ro", shared, "--rm").count("REFERENCE") == 3
    script = [sh(snoop), answer("right"), DONE]
    seen = batch(fleet, "--ro", shared, script=script)[2][1].last
    assert "readable" in seen and "REFERENCE" not in seen


def test_a_file_that_holds_something_else_is_refused_in_one_line(folder):
    folder.write({"tasks.csv": "id,prompt\n" * 5000})
    said = folder.cordon("batch", "tasks.csv", "-o", "out", status=1).stderr
    assert "more than 1000 entries" in said and said.count("\n") == 1


def test_shards_split_the_tasks_and_merge(fleet):
    write_tasks(fleet, *(task(fleet, name) for name in "abc"))
    merge = ["batch", "--merge", "-o", fleet.out]
    assert batch(fleet, "--shard", "2/2", "--rm")[0]["tasks"] == 1
    assert not (fleet.out / "tasks/b/checkout").exists()
    assert "shard 1/2 is missing" in fleet.cordon(*merge, status=1).stdout
    assert batch(fleet, "--shard", "1/2", "-o", "other")[0]["tasks"] == 2
    assert "resolved 3 of 3" in fleet.cordon(*merge, fleet.scratch / "other", fleet.out).stdout
    assert [p["instance_id"] for p in lines(fleet.out / "predictions.jsonl")] == ["a", "c", "b"]


def test_a_folder_without_a_commit_is_the_workspace(fleet):
    write_tasks(fleet, task(fleet, "here", commit=None))
    batch(fleet)
    (result,) = lines(fleet.out / "results.jsonl")
    assert fleet.read("answer") == "REFERENCE\n"
    fleet.cordon("apply", "-b", result["box"])
    assert fleet.read("answer") == "right\n"


def test_every_spelling_of_a_file_holds_the_same_tasks(fleet):
    tasks = [task(fleet, "é"), task(fleet, 2)]
    write_tasks(fleet, *tasks)
    batch(fleet)
    plain = "\n".join(json.dumps(item, ensure_ascii=False) for item in tasks)
    for text in (
        b"\xef\xbb\xbf" + plain.replace("\n", "\r\n\r\n").encode(),
        plain.encode("utf-16"),
        plain.replace("\n", "\r"),
        json.dumps(tasks, indent=2),
        json.dumps(tasks),
    ):
        fleet.write({"tasks.jsonl": text}, fleet.scratch)
        report, _, requests = batch(fleet)
        assert report["resolved"] == 2 and requests == []


@pytest.mark.parametrize(
    "flags",
    [
        ["--shard", "0/2"],
        ["--shard", "3"],
        ["-j", "0"],
        ["--max-steps", "x"],
        ["--memory", "x"],
        ["--provider", "opneai"],
    ],
)
def test_wrong_options_stop_it_before_any_task(fleet, flags):
    write_tasks(fleet, task(fleet, "a"))
    fleet.cordon("batch", "tasks.jsonl", "-o", "out", *flags, cwd=fleet.scratch, status=2)
    assert not fleet.out.exists()
