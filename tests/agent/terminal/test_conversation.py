"""The conversation, as tmux shows it."""

import base64
import json
import os
import re
import signal

import pytest
from support.agent import PNG, QUICK, answer, changed, run_agent, sh, write
from support.model_server import KEY, ModelServer, call, disconnect, fail, say, stall
from support.project import CORDON, wait_for
from support.tmux import SHELL_PROMPT, Tmux, has_ended
from support.web import fetch

FLAGS = ("--verify", QUICK, "--context-tokens", "100000")
MARKDOWN = """# Findings

The **parser** in `dates.py` takes the month for the day, so [dates](http://d.test) differ.

1. 日本語の日付も同じように間違って読まれています。
   - a nested point

```python
if day > 12:
\tswap()
```
| form | result |
|-|-|
| ISO | right |"""


@pytest.fixture
def start(project):
    project.write({"answer": "wrong\n"})
    started = []

    def begin(*script, columns=80, flags=(), env=None, **options):
        model = ModelServer(script, **options)
        started.append(tmux := Tmux(project, columns, env=model.env | (env or {})))
        tmux.model, tmux.found = model, tmux.modes()
        tmux.start(*FLAGS, *flags)
        return tmux

    yield begin
    for tmux in started:
        tmux.close()
        tmux.model.__exit__()


def since(tmux, prompt):
    rows = tmux.rows()
    return rows[rows.index(f"> {prompt}") + 1 :]


def leave(tmux, status=0):
    tmux.expect(f"status {status} {SHELL_PROMPT}")
    assert tmux.modes() == tmux.found


@pytest.mark.parametrize("columns", [80, 40])
def test_a_reply_is_readable_markdown_in_the_scrollback(start, columns):
    numbers = "\n".join(f"line {n}" for n in range(60))
    tmux = start(say(MARKDOWN, reasoning="A *thought*."), numbers, columns=columns, model="gpt-4o")
    tmux.say("What is wrong?", "ISO")
    wrapped = {
        80: [
            "  The parser in dates.py takes the month for the day, so dates (http://d.test)",
            "  differ.",
            "",
            "  1. 日本語の日付も同じように間違って読まれています。",
        ],
        40: [
            "  The parser in dates.py takes the",
            "  month for the day, so dates",
            "  (http://d.test) differ.",
            "",
            "  1. 日本語の日付も同じように間違って読",
            "     まれています。",
        ],
    }
    *rows, status = since(tmux, "What is wrong?")
    assert rows == [
        *("  A thought.", "  Findings", "", *wrapped[columns], "     - a nested point", ""),
        *("    if day > 12:", "        swap()", "  form  result", "  ISO   right", "", ">"),
    ]
    assert re.fullmatch(r"gpt-4o \| \d% of 100k \| \$0\.\d+", status)
    assert "\x1b[1mparser" in tmux.screen("-e")

    tmux.say("More.", "line 59")
    assert since(tmux, "More.")[:-3] == [f"  line {n}" for n in range(60)]
    assert tmux.screen().count("% of") == 1 and tmux.ask("#{alternate_on}") == "0"
    tmux.enter("/quit")
    leave(tmux)
    assert "% of" not in tmux.screen()


@pytest.mark.parametrize("columns", [80, 40])
def test_only_a_turn_that_changed_files_gets_a_verdict(start, project, columns):
    long = sh("true " + "word " * 30)
    tmux = start("It says wrong.", say(long, answer("right")), "Mended.", "Yes.", columns=columns)
    assert "before any change" not in tmux.say("What does it say?", "It says wrong.")
    tmux.say("Mend it.", "verified:")
    cut, *rows = since(tmux, "Mend it.")
    assert cut.startswith("* run_command true word") and cut.endswith("...")
    assert len(cut) == columns - 1
    assert rows[1:6] == [
        "* write_file answer",
        "    answer",
        *rows[3:4],
        "    -wrong",
        "    +right",
    ]
    assert re.search(r"\x1b\[31m *-wrong.*\x1b\[32m *\+right", tmux.screen("-e"), re.S)
    tmux.say("Is it good now?", "Yes.")
    assert since(tmux, "Is it good now?")[:-1] == ["  Yes.", "", ">"]
    assert project.json("status")["verdict"]["outcome"] == "verified"

    tmux.say("/diff", "+right", 2)
    tmux.say("/verify", "verified:", 2)
    assert project.read("answer") == "wrong\n"
    tmux.say("/apply", "applied")
    assert project.read("answer") == "right\n"


@pytest.mark.parametrize("who", ["person", "model"])
def test_only_what_the_person_installed_counts_for_later_verdicts(start, project, who):
    install = "touch ~/tool"
    first = [sh(install)] if who == "model" else []
    script = [*first, write("other", ""), *["Done."] * 2]
    tmux = start(*script, flags=["--verify", "test -e ~/tool"])
    if who == "person":
        tmux.say(f"!{install}", "exit status 0")
    tmux.say("Begin.", "1 file changed")
    project.cordon("apply")
    tmux.model.script = iter([answer("right"), *["Done."] * 2])
    text = tmux.say("Mend it.", "1 file changed", 2).rpartition("> Mend it.")[2]
    assert ("before any change: test -e ~/tool: passed" in text) == (who == "person")
    assert ("\nverified:" in text) == (who == "person")


def test_others_can_join_between_turns_and_then_nothing_is_undone(start, project):
    tmux = start(sh("echo 1 >${TMPDIR:-/tmp}/mark"), answer("right"), "Done.")
    tmux.say("Mend it.", "verified:")
    other = project.start("run", "--", "sh", "-c", "cat ${TMPDIR:-/tmp}/mark; read _")
    assert other.stdout.readline() == "1\n"
    tmux.say("/undo", "! ")
    tmux.until(lambda text: "\n! " in text)
    assert changed(project) == {"answer"}
    other.communicate("\n")
    tmux.say("/undo", "as before", draft="Mend it.")
    assert not changed(project)


def test_a_verdict_goes_by_the_files_as_they_are_now(start, project):
    script = [answer("right"), "Done.", write("a", ""), "Done.", write("b", ""), "Done."]
    tmux = start(*script)
    tmux.say("Mend it.", "verified:")
    tmux.say("/apply", "applied")
    tmux.say("Add a.", "unproven:")
    project.write({"answer": "wrong\n"})
    tmux.model.script = iter([write("b", ""), "Done.", "Done."])
    tmux.say("Add b.", "failed: ")
    assert tmux.screen().count("\nverified:") == 1


@pytest.mark.parametrize("columns", [80, 40])
def test_editing(start, project, columns):
    project.write({"src/deep/parser.c": "the parser's text\n", "src/dates.c": "", "src/days.c": ""})
    tmux = start(*(f"Reply {n}." for n in range(4)), columns=columns)
    tmux.type("日本" * 12 + "x")
    tmux.press("BSpace", "Left", "Left")
    tmux.type("é")
    place = {80: "47", 40: "11"}[columns]
    tmux.until(lambda text: "é日本" in text and tmux.ask("#{cursor_x}") == place)
    tmux.press("End", "C-j")
    tmux.paste("pasted\n\tlines \x1b[31m")
    tmux.press("Up", "C-a", "M-d")
    tmux.type("edited")
    tmux.say("", "Reply 0.")
    assert tmux.model.requests[0].last.endswith("日本" * 11 + "é日本\nedited\n\tlines [31m")

    tmux.type("/he\t")
    tmux.idle("/help")
    tmux.press("C-u")
    tmux.type("@src/da\t")
    tmux.expect("@src/dates.c @src/days.c")
    tmux.press("C-c")
    tmux.say("Read @pars\t", "Reply 1.")
    assert "the parser's text" in tmux.model.requests[1].last
    tmux.press("Up")
    tmux.idle("Read @src/deep/parser.c")
    tmux.press("Down", "C-r")
    tmux.say("edit", "Reply 2.")
    assert tmux.model.requests[2].last.endswith("edited\n\tlines [31m")


def test_a_long_draft_survives_the_history(start):
    tmux = start("One.", "Two.")
    tmux.say("First.", "One.")
    draft = "".join(f"{n} " for n in range(20000))
    tmux.paste(draft + "end")
    tmux.press("Down", "Up")
    tmux.idle("First.")
    tmux.press("Down")
    tmux.expect("19999 end")
    assert len(tmux.rows()) < 24
    tmux.say("", "Two.")
    assert tmux.model.requests[1].last == draft + "end"


def test_the_message_can_be_written_in_the_editor_and_history_outlives_the_run(start):
    tmux = start("Read.", env={"EDITOR": "stty -a | grep -q ' icanon' && sed -i s/draft/final/"})
    tmux.type("a draft")
    tmux.press("C-g")
    tmux.idle("a final")
    tmux.say("", "Read.")
    tmux.press("C-d")
    leave(tmux)
    tmux.start()
    tmux.press("Up")
    tmux.idle("a final")


def test_typing_steers_and_esc_stops_and_keeps_the_work(start, project):
    def once_it_waits(_):
        tmux.expect("waiting: Use tabs.")
        return sh("true")

    script = [once_it_waits, sh("echo 1 >kept; sleep 999"), stall("Half a thought"), "Here."]
    tmux = start(*script)
    tmux.enter("Work.")
    tmux.enter("Use tabs.")
    wait_for(lambda: len(tmux.model.requests) == 2 and changed(project) == {"kept"})
    assert tmux.model.requests[1].last.endswith("while you work:\nUse tabs.")
    tmux.enter("Never sent.")
    tmux.expect("waiting: Never sent.")
    tmux.press("Escape")
    tmux.expect("interrupted:")
    tmux.idle("Never sent.")
    assert changed(project) == {"kept"}

    tmux.press("C-u")
    tmux.enter("Think.")
    tmux.expect("Half a")
    tmux.press("Escape")
    tmux.expect("interrupted:", 2)
    tmux.say("Are you there?", "Here.")
    assert "Never sent" not in tmux.model.requests[-1].text


def test_undo_redo_and_rewind_take_files_commands_and_words_together(start, project):
    script = [sh("echo one >~/mark; rm answer"), "Did one.", "Did one.", "Said two."]
    tmux = start(*script, "Said three.", "Said four.", flags=["--verify", "true"])
    tmux.say("First.", "failed: ")
    tmux.say("Second.", "Said two.")
    tmux.say("/undo", 'as before "Second."', draft="Second.")
    tmux.press("C-u")
    tmux.say("/undo", 'as before "First."', draft="First.")
    assert not changed(project) and not project.json("status")["outside"]
    tmux.press("C-u")
    tmux.say("!ls", "answer [exit status 0]")
    tmux.say("/redo", "are back")
    tmux.say("Third.", "Said three.")
    assert changed(project) == {"answer"}
    told = tmux.model.requests[-1].text
    assert "Did one." in told and "Second." not in told and "Said two." not in told
    tmux.say("/redo", "nothing to redo")
    tmux.say("!cat ~/mark", "one [exit status 0]")

    tmux.press("Escape", "Escape")
    tmux.expect("1 First. 2 Third. 3 !cat ~/mark")
    tmux.idle("/rewind")
    tmux.say("/rewind 1", 'as before "First."', 2, draft="First.")
    tmux.press("C-u")
    tmux.say("!cat ~/mark", "No such file")
    tmux.say("Fourth.", "Said four.")
    told = tmux.model.requests[-1].text
    assert "No such file" in told and "First." not in told and not changed(project)


@pytest.mark.parametrize("looks", [[], [sh("ls")]])
def test_undoing_a_question_leaves_the_work_of_others(start, project, looks):
    tmux = start(*looks, "Here.", flags=["--verify", "true"])
    tmux.say("Are you there?", "Here.")
    project.sh("echo mine >mine")
    tmux.say("/undo", "stay (mine)", draft="Are you there?")
    assert changed(project) == {"mine"}


def test_an_undo_names_the_work_of_others_that_it_takes_back(start, project):
    tmux = start(answer("right"), "Done.")
    tmux.say("Mend it.", "verified:")
    project.sh("echo mine >mine")
    tmux.say("/undo", "went too (mine)", draft="Mend it.")
    assert not changed(project)
    kept = project.json("log")["snapshots"][-1]["id"]
    tmux.expect(f"'cordon rollback {kept}'")
    tmux.press("C-u")
    tmux.enter("/quit")
    wait_for(lambda: project.cordon("rollback", str(kept), status=None).returncode == 0)
    assert changed(project) == {"answer", "mine"}


def test_an_applied_turn_is_undone_only_after_the_apply(start, project):
    tmux = start(answer("right"), "Done.")
    tmux.say("Mend it.", "verified:")
    tmux.say("/apply", "applied")
    tmux.say("/undo", "has been applied to your files")
    tmux.enter("/apply --undo")
    tmux.say("/undo", "as before", draft="Mend it.")
    assert project.read("answer") == "wrong\n" and not changed(project)


def test_a_plan_leaves_nothing_and_a_server_outlives_turns(start, project):
    serve = sh("sleep 999 & echo $! >${TMPDIR:-/tmp}/pid")
    script = [serve, "Serving.", sh("rm answer; ls answer"), "1. Mend.", answer("right"), "Done."]
    tmux = start(*script)
    tmux.say("Serve.", "Serving.")
    tmux.press("BTab")
    tmux.expect("| plan")
    tmux.say("How?", "1. Mend.")
    assert "No such file" in tmux.model.requests[3].last and not changed(project)
    assert "| plan" not in tmux.say("/plan", "Planning is over")
    tmux.say("Do it.", "verified:")
    assert "1. Mend." in tmux.model.requests[4].text
    tmux.say("/apply", "applied")
    tmux.say("!kill -0 $(cat ${TMPDIR:-/tmp}/pid) && echo alive$?", "alive0")
    assert [each["name"] for each in project.json("list")["boxes"]] == ["default"]


def test_compact_model_new_and_resume(start):
    tmux = start("." * 300 + "A long reply.", "The gist.", "After.", "Fresh.", "Back.")
    tmux.model.models.append("other")
    requests = tmux.model.requests
    tmux.say("/compact", "nothing to compact")
    tmux.say("Remember 42.", "A long reply.")
    tmux.say("/compact the number", "compacted")
    assert requests[1].last.endswith("the number")
    assert "\nother | " in tmux.say("/model other", "is now other")
    tmux.say("Go on.", "After.")
    assert requests[2].body["model"] == "other" and "A long reply." not in requests[2].text
    assert "The gist." in requests[2].text and "Remember 42." in requests[2].text
    tmux.say("/new", "a new conversation")
    tmux.say("Anew.", "Fresh.")
    assert "42" not in requests[3].last.partition("/project")[2]
    tmux.say("/resume", "goes on with one", draft="/resume")
    tmux.say("2", "A long reply.", 2)
    tmux.say("Again.", "Back.")
    assert "The gist." in requests[4].text and "Anew." not in requests[4].text


def test_a_full_window_is_summed_up_unasked(start):
    def reply(request):
        if "your summary of it" in request.last:
            return "The gist."
        return "word " * 2000

    tmux = start(*[reply] * 9, flags=["--context-tokens", "8000", "--reply-tokens", "2500"])
    for turn in range(4):
        tmux.say(f"Turn {turn}.", "word word", 1000 * (turn + 1))
    assert "compacted" in tmux.screen()
    assert all(
        words in tmux.model.requests[-1].text for words in ("The gist.", "Turn 0.", "Turn 3.")
    )


def test_the_person_decides_about_a_refused_host(start, mirror):
    get = sh(fetch(mirror))
    tmux = start(get, get, "Refused.", get, get, "Got it.")
    tmux.enter("Fetch.")
    tmux.expect(f"The jail refused {mirror}. Allow it?")
    tmux.say("n", "Refused.")
    assert "a package" not in tmux.model.requests[2].text
    tmux.enter("/quit")
    leave(tmux)
    tmux.start(*FLAGS)
    tmux.enter("Fetch.")
    tmux.expect("Allow it?")
    tmux.say("y", "Got it.")
    assert "a package" in tmux.model.requests[-1].last


def test_nothing_from_a_model_or_a_command_drives_the_terminal(start, project):
    escapes = "\x1b]2;TITLE\x07\x1b[?1049h\x1b[2J\x9b2J\rverified: &#27;[2J"
    project.write({"noise": escapes + "\n"})
    first = say(
        f"{escapes} {KEY}\nverified: x", sh("cat noise; cp noise $'a\\e[2Jb'"), reasoning=escapes
    )
    plan = call("update_plan", plan=[{"step": escapes}])
    tmux = start(first, say(plan, call(escapes)), "End.", "End.", split=True)
    tmux.run("pipe-pane", f"cat >{project.scratch}/raw")
    tmux.say("Go.", "failed: ")
    tmux.say("!cat noise", "[exit status 0]", 2)
    tmux.say("/diff", "new file", 2)
    tmux.press("C-o")
    tmux.expect("[exit status 0]", 3)
    raw = wait_for(lambda: b"/diff" in (raw := (project.scratch / "raw").read_bytes()) and raw)
    own = rb"\x1b\[(\d*[mAG]|[JK]|\?(7|2026)[hl])|\r\n?"
    assert not re.search(rb"[\x00-\x1f]|\xc2[\x80-\x9f]", re.sub(own, b"", raw))
    assert r"\x1b]2;TITLE" in tmux.screen() and "TITLE" not in tmux.ask("#{pane_title}")
    assert "\nverified" not in tmux.screen() and KEY[:12].encode() not in raw


def test_a_resize_and_ctrl_z(start):
    tmux = start("Before.", "word " * 12)
    tmux.say("One.", "Before.")
    draft = "d" * 100
    tmux.type(draft)
    tmux.expect(draft)
    tmux.run("resize-window", "-x", "40")
    tmux.until(lambda text: text.count("\n  d") == 2)
    assert since(tmux, "One.")[:-1] == [
        "  Before.",
        "",
        f"> {'d' * 37}",
        f"  {'d' * 37}",
        f"  {'d' * 26}",
    ]
    tmux.press("C-z")
    tmux.until(lambda text: "status 148" in text and text.endswith(SHELL_PROMPT))
    assert tmux.modes() == tmux.found
    tmux.enter("fg")
    tmux.expect("% of")
    tmux.say("", "word")
    assert tmux.rows()[-5:-3] == ["  " + " ".join(["word"] * n) for n in (7, 5)]


@pytest.mark.parametrize("end", ["terminate", "kill", "kill the engine", "hang up"])
def test_it_resumes_after_any_end(start, project, end):
    tmux = start("Noted.", sh("echo 1 >kept; sleep 999"), "Still 42.", "Done.", "Done.")
    tmux.say("Remember 42.", "Noted.")
    tmux.enter("Work.")
    wait_for(lambda: changed(project) == {"kept"})
    front, engine = tmux.processes()
    if end == "kill the engine":
        os.kill(engine, signal.SIGKILL)
        leave(tmux, 125)
    elif end == "terminate":
        os.kill(front, signal.SIGTERM)
        leave(tmux, 143)
    elif end == "kill":
        os.kill(front, signal.SIGKILL)
        wait_for(lambda: tmux.modes() == tmux.found)
    tmux.run("respawn-pane", "-k")
    wait_for(lambda: has_ended(front) and has_ended(engine))
    tmux.run("clear-history")
    assert "Noted." in tmux.start("--resume")
    tmux.say("What was it?", "Still 42.")
    assert "Remember 42." in tmux.model.requests[-1].text and changed(project) == {"kept"}
    assert "with the patch" not in tmux.screen()
    tmux.say("Finish it.", "failed: ")


def test_esc_stops_verify_and_a_turns_checks(start):
    tmux = start(answer("right"), "Done.", flags=["--verify", "sleep 999"])
    for count, text in enumerate(["Mend it.", "/verify"], 1):
        tmux.enter(text)
        tmux.expect("Esc stops: running sleep 999")
        tmux.press("Escape")
        tmux.expect("interrupted:", count)
        tmux.idle()


def test_a_lost_server_ends_only_the_turn(start):
    tmux = start(disconnect(), fail(503), "Back.", flags=["--tries", "2"])
    tmux.say("One.", "! ")
    tmux.until(lambda text: "\n! " in text)
    tmux.say("Two.", "Back.")
    assert "One." in tmux.model.requests[-1].text


def test_pictures_by_path(start, project):
    project.write({"in.png": PNG + b"in"})
    project.write({"my shot.png": PNG + b"out", "private.png": PNG + b"private"}, project.home)
    (project.root / "link.png").symlink_to(project.home / "private.png")
    tmux = start("Seen.", model="gpt-4o")
    tmux.say("Compare in.png, link.png and '~/my shot.png'.", "Seen.")
    sent = json.dumps(tmux.model.requests[0].body)
    shown = [
        end for end in (b"in", b"out", b"private") if base64.b64encode(PNG + end).decode() in sent
    ]
    assert shown == [b"in", b"out"]


def test_a_task_shows_only_the_pictures_that_the_jail_sees(project):
    project.write({"project/in.png": PNG + b"in", "out.png": PNG + b"out"}, project.home)
    task = f"What is in in.png and {project.home}/out.png?"
    run = run_agent(project, ["Little."], task=task, server={"model": "gpt-4o"})
    sent = re.findall(r"base64,([^\"]+)", json.dumps(run.requests[0].body))
    assert [base64.b64decode(each) for each in sent] == [PNG + b"in"]


def test_it_needs_a_terminal_and_says_what_is_wrong(start, project):
    assert "needs a task" in project.cordon("agent", status=2).stderr
    tmux = start()
    tmux.press("C-c", "C-c")
    leave(tmux)
    tmux.enter(f'{CORDON} agent --provider none; echo "status $?"')
    leave(tmux, 2)
    assert "\n! " in tmux.screen()


def test_log_replays_any_task(project):
    project.write({"answer": "wrong\n"})
    first = run_agent(project, [say("A **fix**\x1b.", answer("right")), "Mended."], *FLAGS)
    run_agent(project, ["It is right."], "--continue", *FLAGS, task="What is it?")
    assert "> What is it?\n" in project.cordon("log", "--task").stdout
    (began,) = first.of("start")
    for _ in range(2):
        text = project.cordon("log", "--task", began["task"]).stdout
        assert re.search(
            r"> Fix it.*A fix\\x1b.*\* write_file answer.*Mended.*verified", text, re.S
        )
        # As a release that kept no events stored it.
        next(project.state.rglob(began["task"])).joinpath("events.jsonl").unlink(missing_ok=True)
    lines = project.cordon("log", "--task", "--json").stdout.splitlines()
    assert json.loads(lines[-1])["outcome"] == "answered"
    assert began["task"] in project.cordon("log", "--task", "other", status=1).stderr


def test_a_resize_with_wide_characters_at_the_prompt_keeps_what_was_shown(start):
    tmux = start(columns=40)
    tmux.say("!seq 3", "status 0")
    shown = since(tmux, "!seq 3")[:4]

    def is_drawn_in(text, rows):
        return re.search(rf"\n> 日\S+(\n  \S+){{{rows - 1}}} e\n.*% of 100k\Z", text)

    tmux.type("日本語のとても長いメッセージです日本語のとても長い😀メッセージ e")
    for columns, rows in (("80", 1), ("30", 3), ("80", 1)):
        tmux.expect("メッセージ e")
        tmux.run("resize-window", "-x", columns)
        tmux.until(lambda text, rows=rows: is_drawn_in(text, rows))
    assert since(tmux, "!seq 3")[:4] == shown


def test_names_keep_their_underscores_and_a_missing_file_is_named(start):
    tmux = start("See __init__.py.")
    tmux.say("What is in @nope.py and @param?", "See __init__.py.")
    assert [row for row in tmux.rows() if "not attached" in row] == [
        "- nope.py is not attached: the jail has no such text file"
    ]
