"""What a person gets from the model client through `cordon agent`."""

import json

import pytest
from support.agent import DONE, run_agent
from support.model_server import KEY, ModelServer, call, raw, say


def test_reasoning_is_shown_before_the_words(project):
    step = say("I will look.", call("list_files"), reasoning="The list comes first.")
    with ModelServer([step, DONE], "anthropic") as model:
        shown = project.cordon("agent", "Look.", env=model.env, status=None).stdout
    assert "  | The list comes first.\n  | I will look.\n" in shown
    assert run_agent(project, [step, DONE]).of("reply")[0]["reasoning"] == step.reasoning


@pytest.mark.parametrize(("name", "sees"), [("gpt-5.5", True), ("scripted", False)])
def test_a_picture_reaches_a_model_that_sees(project, name, sees):
    project.write({"shot.png": b"\x89PNG\r\n\x1a\n\0"})
    run = run_agent(project, [call("view_file", path="shot.png"), DONE], server={"model": name})
    assert ("data:image/png;base64,iVBORw0KGgoA" in json.dumps(run.requests[1].body)) == sees
    assert ("binary file" in run.answers[0]) != sees


def test_headers_of_the_configuration_are_sent_and_never_shown(project):
    settings = json.dumps({"agent": {"headers": {"X-Team": "the-teams-own-token"}}})
    project.write({".config/cordon/config.json": settings}, project.home)
    assert run_agent(project, [DONE]).requests[0].headers["X-Team"] == "the-teams-own-token"
    assert "own-token" not in project.cordon("policy", "show", "--json").stdout


def test_a_cap_on_cost_goes_by_what_the_server_reports(project):
    def costly(request):
        function = {"name": "list_files", "arguments": {"glob": str(len(request.messages))}}
        message = {"tool_calls": [{"function": function}]}
        return raw(json.dumps({"choices": [{"message": message}], "usage": {"cost": 0.4}}))

    run = run_agent(project, costly, "--max-cost", "1")
    assert (run.outcome, len(run.requests)) == ("budget", 3)
    run = run_agent(project, [call("list_files")], "--max-cost", "1")
    assert run.outcome == "error" and "the price of scripted is not known" in run.result["reason"]


def test_a_resumed_task_does_not_move_to_a_vendor_unasked(project):
    with ModelServer(lambda _: DONE, key=None) as model:
        # Were the guard to fail, the request would stop at this proxy.
        keyed = {"ANTHROPIC_API_KEY": KEY, "https_proxy": model.url}
        project.cordon("agent", "Look.", env=keyed | {"OPENAI_BASE_URL": model.base_url}, status=3)
        said = project.cordon("agent", "--resume", "Again.", env=keyed, status=2).stderr
        assert f"the task ran on {model.base_url}" in said

        model.models.append("other")
        for flags in (["--base-url", model.base_url], ["--model", "other"], []):
            project.cordon("agent", "--resume", *flags, "Again.", env=keyed, status=3)
    assert [each.body["model"] for each in model.requests[-3:]] == ["scripted", "other", "other"]
