"""The model is told of skills by name and description, and reads the rest when it wants to."""

from support.agent import run_agent
from support.model_server import call


def skill(name, description, folder=None):
    text = f"---\nname: {name}\ndescription: {description}\n---\nThe body of {name}.\n"
    return {f".agents/skills/{folder or name}/SKILL.md": text}


def test_skills_of_the_project_and_the_home(project):
    project.write(skill("deploy", "The project's way."))
    project.write(skill("deploy", "The home's way.") | skill("notes", "Keeps notes."), project.home)
    project.write({".agents/other": "no skill"}, project.home)
    own = project.home / ".agents/skills/notes/SKILL.md"
    reads = [call("view_file", path=str(path)) for path in (own, project.home / ".agents/other")]
    run = run_agent(project, [*reads, "Yes."], task="Any skills?")
    told = run.requests[0].text
    assert "- deploy (.agents/skills/deploy/SKILL.md): The project's way." in told
    assert f"{own}): Keeps notes." in told
    assert "The home's way." not in told and "The body" not in told
    assert "The body of notes." in run.answers[0] and "no skill" not in run.answers[1]


def test_front_matter_as_people_write_it(project):
    forms = {
        "quoted": b'---\ndescription: "Does: a thing"\n---\n',
        "folded": b"---\ndescription: >-\n  Does:\n\n  a thing\nlicense: x\n---\n",
        "windows": "\ufeff---\r\nx:\r\n  description: no\r\ndescription: Does: a thing\r\n---",
        "wide": "---\r\ndescription: Does: a thing\r\n---".encode("utf-16"),
        "bare": b"description: not in front matter\n",
    }
    project.write({f".agents/skills/{name}/SKILL.md": text for name, text in forms.items()})
    run = run_agent(project, ["Yes."], task="Any skills?")
    for name in set(forms) - {"bare"}:
        assert f"- {name} (.agents/skills/{name}/SKILL.md): Does: a thing\n" in run.requests[0].text
    assert "bare/SKILL.md: it has no description" in run.remarks
