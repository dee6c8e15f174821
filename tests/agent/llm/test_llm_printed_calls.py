"""Tool calls that a model prints as text, in every form in which local models are known to."""

import json

import pytest
from support.llm_driver import ASK, drive
from support.model_server import ModelServer, call, say

VIEW = {"name": "view_file", "arguments": {"path": "a.c", "line_start": 3}}
LIST = {"name": "list_files", "arguments": {}}
CODE = '  if (a) { s = "}\\";"; } // </tool_call> ``` </parameter> </think> é\n'
WRITE = {"name": "write_file", "arguments": {"path": "b.c", "content": CODE}}
V, L, W = (json.dumps(each) for each in (VIEW, LIST, WRITE))
ARGUMENTS = json.dumps(VIEW["arguments"])
FUNCTION = (
    "<function=view_file>\n<parameter=path>\na.c\n</parameter>\n"
    "<parameter=line_start>\n3\n</parameter>\n</function>"
)
# That form has only text; the toolbox gives values their types.
VIEW_AS_TEXT = {"name": "view_file", "arguments": {"path": "a.c", "line_start": "3"}}

CALLS = {
    "hermes": (f"<tool_call>\n{V}\n</tool_call>\n<tool_call>{W}</tool_call>", [VIEW, WRITE]),
    "name first": (f"view_file {ARGUMENTS}\nview_file{ARGUMENTS}", [VIEW, VIEW]),
    "hermes, unclosed": (f"<tool_call>{V}", [VIEW]),
    "bare": (V, [VIEW]),
    "bare, pretty": (json.dumps(WRITE, indent=2), [WRITE]),
    "bare, several": (f"{V}\n{L}{W}", [VIEW, LIST, WRITE]),
    "bare, raw newline": (W.replace("\\n", "\n"), [WRITE]),
    "fenced": (f"```json\n{W}\n```\n```\n{L}\n```", [WRITE, LIST]),
    "fenced tags": (f"```xml\n<tools>\n{V}\n</tools>\n```", [VIEW]),
    "array in tags": (f"<tool_call>[{V}, {L}]</tool_call>", [VIEW, LIST]),
    "as on the wire": (
        json.dumps({"type": "function", "function": {**VIEW, "arguments": ARGUMENTS}}),
        [VIEW],
    ),
    "arguments first": (f'{{"arguments": {ARGUMENTS}, "name": "view_file"}}', [VIEW]),
    "arguments beside the name": ('{"name": "view_file", "path": "a.c", "line_start": 3}', [VIEW]),
    "qwen3-coder": (f"<tool_call>\n{FUNCTION}\n</tool_call>", [VIEW_AS_TEXT]),
    "qwen3-coder, no opening tag": (f"{FUNCTION}\n</tool_call>", [VIEW_AS_TEXT]),
    "qwen3-coder, raw text": (
        f"<function=write_file>\n<parameter=path>b.c</parameter>\n<parameter=content>\n{CODE}\n"
        "</parameter>\n</function>\n<function=list_files>\n</function>",
        [WRITE, LIST],
    ),
    "llama 3.1": (
        f"<|python_tag|>{V}; {W}".replace('"arguments"', '"parameters"'),
        [VIEW, WRITE],
    ),
    "llama 3.1, function tag": (f"<function=view_file>{ARGUMENTS}</function>", [VIEW]),
    "python list": (
        f"[view_file(path=\"a.c\", line_start=3), list_files(), write_file(path='b.c', "
        f"content={CODE!a})]",
        [VIEW, LIST, WRITE],
    ),
    "python literals": (
        "[run_command(command='''a\n'b' \\U0001F642 \\d''', background=True, tags=['x',], y=None)]",
        [
            {
                "name": "run_command",
                "arguments": {
                    "command": "a\n'b' 🙂 \\d",
                    "background": True,
                    "tags": ["x"],
                    "y": None,
                },
            }
        ],
    ),
    "mistral, older": (f"[TOOL_CALLS] [{V}, {W}]", [VIEW, WRITE]),
    "mistral, newer": (
        f"[TOOL_CALLS]view_file[ARGS]{ARGUMENTS}[TOOL_CALLS]list_files[ARGS]{{}}",
        [VIEW, LIST],
    ),
    "gpt-oss": (
        "<|start|>assistant<|channel|>commentary to=functions.view_file <|constrain|>json"
        f"<|message|>{ARGUMENTS}<|call|>",
        [VIEW],
    ),
    "an imagined result": (f"{V}\n<tool_response>ok</tool_response>\n{W}", [VIEW]),
}

PROSE = [
    '{"name": "delete_everything", "arguments": {}}',
    'The manifest is {"name": "app", "scripts": [' + L + "]}.",
    f'The fixture is {{"expected": {L}}}.',
    'It has {"name": "view_file", "description": "x", "parameters": {"properties": {}}}.',
    'view_file {path} shows it, as in view_file {"path": "a.c"}.\nopen {"path": "a.c"}',
    'I used view_file(path="a.c"), and [max(a=1)], in the `<tool_call>` form.',
    "```c\nint a[] = {1};\n```\n\n```json\n{}\n```\nAnd a < b [sic",
    '{"name": "someone", oops',
    '{"name":' * 5000,
    "<tools>" * 5000 + "[" * 5000,
]

UNREADABLE = {
    '<tool_call>{"name": "run_command", "arguments": {"command": "rm -rf a': "has no end",
    '{"name": "run_command", "arguments": {"command": "ls"}': "has no end",
    '{"name": "view_file", "arguments": {"path": a.c}}': "line 1, column",
    "<tool_call>\nview the file\n</tool_call>": "needs a tool's name",
    "<function=write_file>\n<parameter=content>\nhalf of": "closing tag is missing",
    "<tool_response>\nNo change is needed.": "Only a tool can give a result",
    '[view_file("a.c")]': "name=value",
    "[run_command(tags=" + "[" * 5000: "name=value",
    '[TOOL_CALLS]view_file[ARGS]{"path": "a': "has no end",
    '{"name": "write_file", "arguments": {"content": "a\\u0000"}}': "NUL",
    '{"name": "view_file", "arguments": ["a.c"]}': "one JSON object",
}


def read(folder, *parts):
    with ModelServer([say(*parts)], "ollama", split=len(parts[0]) < 1000) as model:
        run = drive(folder, model.env, *ASK)
    assert run.joined("text") == run.reply["text"]
    return run.reply["text"], run.reply["calls"]


@pytest.mark.parametrize("form", CALLS)
def test_a_form_is_read_and_not_shown(folder, form):
    text, calls = CALLS[form]
    assert read(folder, f"I will look.\n\n{text}\n") == ("I will look.", calls)


@pytest.mark.parametrize("text", PROSE, ids=range(len(PROSE)))
def test_prose_is_left_alone(folder, text):
    assert read(folder, text) == (text, [])


@pytest.mark.parametrize("text", UNREADABLE, ids=range(len(UNREADABLE)))
def test_a_broken_call_is_reported_and_never_completed(folder, text):
    _, (broken,) = read(folder, text)
    assert UNREADABLE[text] in broken["problem"]


def test_text_is_not_searched_when_a_native_call_came(folder):
    assert read(folder, V, call("list_files")) == (V, [LIST])


def test_reasoning_without_its_opening_tag_makes_no_call(folder):
    assert read(folder, f"{W}\n</think>\n{L}") == ("", [LIST])
