"""What a release stored still opens. These records are written here to the letter, not by cordon,
and never change: a new format gets new tests beside them."""

import json
import os
import stat

import pytest
from support.agent import DONE, QUICK, answer, run_agent

LINES = "one\ntwo\nthree\nfour\nfive\nsix\nseven\n"
FIRST, SECOND, TOP = "aaaaaaaaaaaa", "bbbbbbbbbbbb", "cccccccccccc"


def store_of(project):
    digest = 0xCBF29CE484222325
    for byte in bytes(project.root):
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return project.state / f"workspaces/project-{digest:016x}"


def index(*records):
    return "".join(f"{record}\0" for record in [f"{len(records):x} 8000 ", *records])


def base(path, offset):
    st = path.stat()
    return f"0 1 1a4 {st.st_size:x} {st.st_ino:x} {st.st_mtime_ns:x} {st.st_ctime_ns:x} {offset:x}"


def lines(*records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


def journal():
    def state(head, stacks):
        return {"head": head, "last": head, "top": TOP, "boot": "00000000", "stacks": stacks}

    def snapshot(number, label):
        facts = {"snapshot": number, "parent": number - 1, "time": 1798209260, "kind": "command"}
        return facts | {"label": label, "group": f"{number:08}", "added": 1, "paths": []}

    first = state(1, {"w": [FIRST], "h": [FIRST]})
    return lines(
        {"time": 1798209260} | state(0, {}),
        snapshot(1, "edit") | first,
        {"name": "edited"} | first,
        snapshot(2, "answer") | state(2, {"w": [FIRST, SECOND], "h": [FIRST]}),
    )


@pytest.fixture
def format_1(project):
    project.write({"text": LINES, "gone": "x\n"})
    for path in project.root.iterdir():
        path.chmod(0o644)
    store = store_of(project)
    project.write({"format": "1\n"}, root=project.state)
    files = {
        "path": str(project.root),
        "boxes/default/lock": "",
        "boxes/default/journal": journal(),
        f"layers/{FIRST}/w/text": LINES.replace("one", "ONE"),
        f"layers/{FIRST}/w.bases": LINES + "x\n",
        f"layers/{FIRST}/w.index": index(
            f"7 0 0 0 {base(project.root / 'gone', len(LINES))} gone",
            "3 3 1ff 4 0 0 0 0 0 0 0 0 link",
            f"7 1 1a4 22 {base(project.root / 'text', 0)} text",
        ),
        f"layers/{FIRST}/h/note": "h\n",
        f"layers/{FIRST}/h.index": index("3 1 1a4 2 0 0 0 0 0 0 0 0 note"),
        f"layers/{SECOND}/w/answer": "closer\n",
        f"layers/{SECOND}/w.index": index("3 1 1a4 7 0 0 0 0 0 0 0 0 answer"),
    }
    project.write(files, root=store)
    for name in files:
        (store / name).chmod(0o644)
    (store / f"layers/{FIRST}/w/link").symlink_to("text")
    os.mknod(store / f"layers/{FIRST}/w/gone", stat.S_IFCHR, 0)
    return project


def test_a_box_of_format_1_runs_rolls_back_and_merges(format_1):
    assert format_1.sh("ls; head -1 link; cat ~/note") == "answer\nlink\ntext\nONE\nh\n"
    format_1.cordon("rollback", "edited")
    changes = {change["path"]: change["kind"] for change in format_1.json("status")["changes"]}
    assert changes == {"gone": "deleted", "link": "added", "text": "modified"}
    format_1.write({"text": LINES.replace("seven", "SEVEN")})
    format_1.cordon("apply")
    assert format_1.read("link") == LINES.replace("one", "ONE").replace("seven", "SEVEN")
    assert not (format_1.root / "gone").exists()


def test_an_apply_of_format_1_can_be_undone(format_1):
    format_1.write({"applied": "a\n"})
    (format_1.root / "applied").chmod(0o644)
    st = (format_1.root / "applied").stat()
    new = {"type": 1, "mode": 420, "stamp": f"2 {st.st_ino} {st.st_mtime_ns}"}
    new["text"] = "78981922613b2afb6025042ff6bd878ac1994e85"
    record = {"format": 1, "tag": "5284b375", "is_undo": False, "undoes": 0, "box": "discarded"}
    record |= {"box_token": "9b18c474f2e1d8b8", "head": 2, "source": 0, "graft": ["applied"]}
    record["steps"] = [{"path": "applied", "new": new}]
    format_1.write({"applies/1/done": json.dumps(record)}, root=store_of(format_1))
    format_1.cordon("apply", "--undo")
    assert not (format_1.root / "applied").exists()


def test_a_task_of_format_1_resumes(format_1):
    state = {"format": 1, "id": "88e8182f", "instructions": ["Fix it."], "cwd": "", "setup": []}
    state |= {"checks_given": True, "allow_test_edits": False, "prepared": True}
    state |= {"began_empty": False, "had_tests": False, "inherited": False, "outcome": "budget"}
    state |= {
        name: []
        for name in ["protect", "scripts", "targets", "installed", "built", "tried", "recent"]
    }
    state |= {"named": ["answer"], "written": ["answer"], "origin": 1, "ready": 1, "head": 2}
    state |= {"last_verdict": "it failed", "steps": 1, "repair_rounds": 0, "usage.cost_usd": -1}
    state |= {"attempts": 0}
    state |= {"usage.input_tokens": 659, "usage.cached_tokens": 0, "usage.output_tokens": 16}
    counts = {"before.seen": False, "before.ran": 0, "before.failed": 0}
    state["checks"] = [{"kind": "test", "command": QUICK, "failed_before": True} | counts]
    text = {"type": "string"}
    schema = {"type": "object", "properties": {"path": text, "content": text}}
    tool = {"name": "write_file", "description": "Write a file.", "parameters": schema}
    call = {"id": "call_1", "name": "write_file", "arguments": {"path": "answer", "content": "."}}
    function = {"name": "write_file", "arguments": json.dumps(call["arguments"])}
    calls = [{"id": "call_1", "type": "function", "function": function}]
    reply = {"provider": "openai", "model": "scripted", "tokens": 675}
    reply["native"] = json.dumps({"role": "assistant", "content": None, "tool_calls": calls})
    transcript = lines(
        {"format": 1},
        {"entry": "start", "system": "Be brief.", "id": "66e0074ee0fc7b45", "tools": [tool]},
        {"entry": "user", "text": "Fix it."},
        {"entry": "assistant", "text": "", "calls": [call]} | reply,
        {"entry": "result", "text": "Edited answer as stored.", "failed": False},
    )
    files = {
        "task.json": lines({"id": "88e8182f", "summary": "Fix it."}),
        "88e8182f/state.json": lines(state),
        "88e8182f/transcript.jsonl": transcript,
    }
    format_1.write(files, root=store_of(format_1) / "boxes/default/agent")
    run = run_agent(format_1, [answer("right"), DONE], "--resume", task=None)
    assert run.outcome == "verified", run.result["summary"]
    assert "Edited answer as stored." in json.dumps(run.requests[0].body)


def test_settings_of_the_first_release_count(project):
    settings = {
        "policy": "mine",
        "limits": {"timeout": "5m"},
        "workspaces": {str(project.root): {"env": ["FROM_WORKSPACE=2"]}},
    }
    policy = {"extends": "default", "env": ["FROM_POLICY=1"], "hide": ["secret"]}
    files = {"config.json": json.dumps(settings), "policies/mine.json": json.dumps(policy)}
    project.write(files, root=project.home / ".config/cordon")
    project.write({"secret": "", "shown": ""})
    assert project.sh("echo $FROM_POLICY $FROM_WORKSPACE *") == "1 2 shown\n"
