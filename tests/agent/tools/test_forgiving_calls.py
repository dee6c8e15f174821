"""A call that can mean only one thing is carried out, and one that may mean more is not."""

import pytest
from support.agent import DONE, run_agent, sh
from support.model_server import call, say

PATCH = "*** Begin Patch\n*** Update File: {0}\n@@\n-old\n+new\n*** End Patch\n"
EDIT = {"old_str": "old", "new_str": "new"}

# Each turns "old" into "new" in the file that it is given.
CHANGES = [
    lambda f: call("edit_file<|channel|>commentary", path=f, **EDIT),
    lambda f: call("<|channel|>commentary to=functions.edit_file", path=f, **EDIT),
    lambda f: call("functions.edit_file\n<arg_key>path", path=f, **EDIT),
    lambda f: call("mcp__cordon__edit_filejson", path=f, **EDIT),
    lambda f: call("Edit", file_path=f, old_string="old", new_string="new", replace_all="False"),
    lambda f: call("edit", filePath=f, path=f, oldText="old", newText="new", explanation="why"),
    lambda f: call("replace", path=f, **EDIT, expected_replacements=1, instruction="Do it."),
    lambda f: call("edit_file", arguments={"path": f, **EDIT}),
    lambda f: call("str_replace_editor", command="str_replace", path=f, **EDIT),
    lambda f: call("str_replace_based_edit_tool", command="create", path=f, file_text="new\n"),
    lambda f: call("WriteFile", filename=f, contents="new\n", overwrite=True, encoding="UTF-8"),
    lambda f: call("MultiEdit", file_path=f, edits=[{"oldText": "old", "newText": "new"}]),
    lambda f: call("apply_patch", input=PATCH.format(f)),
    lambda f: call("Bash", command=f"echo new >{f}", description="Write", run_in_background=None),
    lambda f: call("shell", command=["sh", "-c", f"echo new >{f}"], timeout_ms=9000, workdir="."),
    lambda f: call("container.exec", cmd=f"echo new >../{f}", cwd="sub folder"),
    lambda f: sh(f"apply_patch <<'EOF'\n{PATCH.format(f)}EOF"),
    lambda f: sh(f"cd sub* && applypatch <<EOF && true\n{PATCH.format('../' + f)}EOF"),
    lambda f: call("shell", command=["apply_patch", PATCH.format(f)]),
    lambda f: call("shell", command=["bash", "-c", f"echo '{PATCH.format(f)}' | apply_patch"]),
]


def carry_out(project, calls, **server):
    return run_agent(project, [say(*calls), DONE], "--context-tokens", "200000", server=server)


def test_other_agents_words_and_stray_markers_are_understood(project):
    names = [f"file{number}" for number in range(len(CHANGES))]
    project.write(dict.fromkeys([*names, "sub folder/x"], "old\n"))
    run = carry_out(project, [make(name) for make, name in zip(CHANGES, names, strict=True)])
    assert not [event["text"] for event in run.of("answer") if event["failed"]]
    assert project.cordon("run", "--", "cat", *names).stdout == "new\n" * len(names)
    assert "[ignored: explanation]" in run.answers[5]
    assert run.of("call")[4]["summary"] == "edit_file file4"
    assert run.requests[1].messages[1]["calls"][0]["name"] == "edit_file"


def test_other_ways_to_ask_for_lines_and_matches(project):
    project.write({"a.txt": "one\nTwo\nthree\nfour\n", "b.md": "two\n"})
    lines = [
        call("Read", file_path="a.txt", offset=2, limit=2),
        call("str_replace_editor", command="view", path="a.txt", view_range=[2, 3]),
        call("view_file", path="a.txt", line_start="2", line_end=3.0, colour="red"),
    ]
    matches = [
        call("grep_search", pattern="^two", glob="*.txt", ignore_case=True, context=1),
        call("Grep", {"pattern": "^two", "include": "*.txt", "-i": "true", "-C": 1}),
        call("search", query="^two", path="a.txt", case_sensitive=False, context_lines=1),
    ]
    *answers, listed = carry_out(project, [*lines, *matches, call("Glob", pattern="*.md")]).answers
    for text in answers[:3]:
        assert "[lines 2-3 of 4]" in text
    for text in answers[3:]:
        assert "one" in text and "three" in text and "four" not in text
    assert listed == "b.md\n"


def test_a_call_that_may_mean_something_else_changes_nothing(project):
    project.write({"a": "old\n"})
    doubtful = [
        (call("write_file", path="a", content="x", append=True), 'Unknown argument "append"'),
        (call("write_file", path="a", content="x", mode="a"), 'Unknown argument "mode"'),
        (call("write_file", path="a", content="eA==", encoding="base64"), "Unknown argument"),
        (call("edit_file", path="a", **EDIT, simulate="true"), "Unknown argument"),
        (call("edit_file", path="a", file_path="b", **EDIT), '"path" is given twice'),
        (call("str_replace_editor", command="insert", path="a", new_str="x"), "no tool"),
        (call("github.create_file", path="a", content="x"), "no tool"),
        (sh("echo $X >a", env={"X": "1"}), 'Unknown argument "env"'),
        (sh("echo x >a", workdir="missing"), "No such file"),
        (sh("apply_patch <<EOF\nnonsense\nEOF"), "[exit status 1]"),
    ]
    run = carry_out(project, [each for each, _ in doubtful])
    for text, (_, words) in zip(run.answers, doubtful, strict=True):
        assert words in text
    assert not project.json("status")["changes"]


def test_a_call_printed_as_text_gets_its_types(project):
    project.write({"a": "one\ntwo\n"})
    values = {"path": "a", "line_start": "2", "line_end": "None"}
    printed = "".join(f"<parameter={key}>{value}</parameter>" for key, value in values.items())
    (text,) = carry_out(project, [f"<function=read_file>{printed}</function>"]).answers
    assert "[lines 2-2 of 2]" in text


def test_a_bare_call_in_other_words_is_not_taken_for_the_last_word(project):
    project.write({"a": "one\n"})
    (text,) = carry_out(project, ['{"name": "Read", "arguments": {"file_path": "a"}}']).answers
    assert text == "1\tone\n"


@pytest.mark.parametrize(("window", "whole"), [(16000, False), (200000, True)])
def test_the_size_of_an_answer_follows_the_window(project, window, whole):
    project.write({"big": "".join(f"this is line {number}\n" for number in range(3000))})
    script = [call("view_file", path="big"), DONE]
    (text,) = run_agent(project, script, "--context-tokens", str(window)).answers
    assert ("this is line 2999" in text) == whole
