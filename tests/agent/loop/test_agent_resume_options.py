"""What --resume keeps, here and after an import."""

import pytest
from support.agent import DONE, QUICK, answer, run_agent, sh
from support.model_server import MODEL, ModelServer
from support.project import Project

SHOW = sh('echo "$GREETING,$API_TOKEN,$DATABASE_URL"; cat ~/shown')


@pytest.fixture
def quiz(repo):
    repo.write({"answer": "wrong\n"})
    repo.commit("A quiz")
    return repo


def stored(project):
    return b"".join(path.read_bytes() for path in project.state.glob("*/*/boxes/**/*.json*"))


def test_options_are_kept_and_later_ones_win(quiz):
    quiz.write({"shown": "from the host\n"}, quiz.home)
    flags = ["--env=GREETING=hi", "--env=DATABASE_URL=postgres://localhost/app", "--max-steps=1"]
    run_agent(quiz, [sh("true")], "--verify", QUICK, *flags, "--ro", quiz.home / "shown")
    run = run_agent(quiz, [SHOW], "--resume", task=None)
    assert run.outcome == "budget"
    assert run.answers[0].startswith("hi,,postgres://localhost/app\nfrom the host\n")
    run_agent(quiz, [sh("true")], "--resume", "--env=GREETING=hello", task=None)
    assert run_agent(quiz, [SHOW], "--resume", task=None).answers[0].startswith("hello,")
    assert run_agent(quiz, [SHOW], "--max-steps=1").answers[0].startswith(",,\n")


@pytest.mark.parametrize("setting", ["API_TOKEN=hunter", "DATABASE_URL=postgres://me:hunter@db/a"])
def test_a_secret_is_not_stored_and_must_be_given_again(quiz, setting):
    name = setting.partition("=")[0]
    run_agent(quiz, [sh("true")], "--verify", QUICK, "--env", setting, "--max-steps=1")
    assert name.encode() in stored(quiz) and b"hunter" not in stored(quiz)
    said = quiz.cordon("agent", "--resume", env={name: "the host's own"}, status=2).stderr
    assert f"--env {name}=VALUE" in said
    run = run_agent(
        quiz, [SHOW, sh("true")], "--resume", "--env", setting, "--max-steps=2", task=None
    )
    assert "hunter" in run.requests[1].last
    run_agent(quiz, [sh("true")], "--resume", f"--env=!{name}", "--max-steps=1", task=None)
    assert run_agent(quiz, [SHOW], "--resume", task=None).answers[0].startswith(",,\n")


def test_the_model_is_kept_however_it_was_chosen(quiz):
    run_agent(quiz, [sh("true")], "--verify", QUICK, "--max-steps=1")
    with ModelServer([sh("true")]) as model:
        env = {**model.env, "LLM_MODEL": "another"}
        said = quiz.cordon("agent", "--resume", env=env, status=1).stderr
    assert f"using {MODEL} " in said


def test_an_imported_task_goes_on_with_the_importers_options_alone(quiz):
    flags = ["--verify", QUICK, "--env=GREETING=hi", "--allow-unproven", "--max-steps=1"]
    run_agent(quiz, [answer("nearly")], *flags, task="Get the answer right.")
    quiz.cordon("export", quiz.scratch / "box")
    other = Project(quiz.scratch / "other")
    other.git("clone", "-q", quiz.root, ".")
    other.cordon("import", quiz.scratch / "box")
    assert b"allow" not in stored(other)
    run = run_agent(other, [SHOW, answer("right"), DONE], "--resume", task=None)
    assert run.outcome == "verified" and "imported file" in run.result["reason"]
    assert run.answers[0].startswith(",,\n")
    assert "nearly" in str(run.requests[0].body), "the conversation goes on"
    assert run.result["instructions"] == ["Get the answer right."]
