"""edit_file and write_file change what they were asked to, and no other byte."""

import os
import random
import resource

import pytest
from support.project import tree
from support.tool import TOOL, call

BOM = b"\xef\xbb\xbf"


def edit(folder, before, old, new, status=0, **more):
    folder.write({"f.txt": before})
    answer = call(
        folder, "edit_file", path="f.txt", old_str=old, new_str=new, status=status, **more
    )
    after = (folder.root / "f.txt").read_bytes()
    assert status == 0 or after == before
    return after, answer


EDITS = {
    "plain": (b"a\nb\nc\n", "b", "x\ny", b"a\nx\ny\nc\n"),
    "no final newline": (b"a\nb", "b", "c", b"a\nc"),
    "deletion": (b"a\nb\nc\n", "b\n", "", b"a\nc\n"),
    "row 1, CRLF and tabs": (
        b"{\r\n\tf();\r\n\tg();\r\n}\r\n",
        "\tf();\n\tg();",
        "\th();\n\tg();",
        b"{\r\n\th();\r\n\tg();\r\n}\r\n",
    ),
    "row 2, new lines take the local ending": (
        b"a\nb\r\nc\n",
        "b",
        "b\nx",
        b"a\nb\r\nx\r\nc\n",
    ),
    "mixed endings inside the match": (b"a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nd", b"a\r\nb\nd\r\n"),
    "a match from the middle of a CRLF": (b"a\r\nb\r\n", "\nb", "\nc\nd", b"a\r\nc\r\nd\r\n"),
    "parts of CRLF lines": (b"f(a,\r\n  b);\r\n", "a,\n  b", "c,\n  d", b"f(c,\r\n  d);\r\n"),
    "CRLF quoted for an LF file": (b"a\nb\n", "a\r\nb\r\n", "a\r\nc\r\n", b"a\nc\n"),
    "an ending changed on purpose": (b"a\r\nb\n", "a\r\n", "a\n", b"a\nb\n"),
    "row 4, BOM": (BOM + "é\nb\n".encode(), "é\nb", "è\nb", BOM + "è\nb\n".encode()),
    "row 5, CP1252": (b"caf\xe9\nx = 1\n\x93\n", "x = 1", "x = 2", b"caf\xe9\nx = 2\n\x93\n"),
    "bytes quoted as shown": (b"caf\xe9 = 1\n", "caf\\xe9 = 1", "caf\\xe9 = 2", b"caf\xe9 = 2\n"),
    "escapes that are source": (b"'\\xe9'\n\xe9\n", "'\\xe9'", "b'\\xe9'", b"b'\\xe9'\n\xe9\n"),
    "UTF-16": ("a😀\r\nb\r\n".encode("utf-16"), "b", "é\nc", "a😀\r\né\r\nc\r\n".encode("utf-16")),
    "trailing space in the file": (b"a  \nb\t\nc\n", "a\nb\nc", "a\nb\nd", b"a  \nb\t\nd\n"),
    "trailing space in the quote": (b"a\nb\n", "a \nb ", "a \nc", b"a\nc\n"),
    "too little indentation": (
        b"class A:\n    def f():\n\n        x\n",
        "def f():\n\n    x\n",
        "def g():\n\n    if y:\n        x\n",
        b"class A:\n    def g():\n\n        if y:\n            x\n",
    ),
    "too much indentation": (b"a\n  b\n", "    a\n      b", "    a\n      c", b"a\n  c\n"),
    "spaces for tabs": (
        b"\tif x {\n\t\ty\n\t}\n",
        "    if x {\n        y",
        "    if x {\n        z\n            w",
        b"\tif x {\n\t\tz\n\t\t\tw\n\t}\n",
    ),
    "tabs for spaces": (b"  a\n    b\n", "\ta\n\t\tb", "\ta\n\t\tc", b"  a\n    c\n"),
    "an exact match wins": (b"a \nb\na\nb\n", "a\nb", "c", b"a \nb\nc\n"),
    "an empty file": (b"", "", "new\n", b"new\n"),
}


@pytest.mark.parametrize("case", EDITS)
def test_an_edit_splices_bytes(folder, case):
    before, old, new, expected = EDITS[case]
    assert edit(folder, before, old, new)[0] == expected


REFUSALS = {
    "row 3, a near miss": (b"a = 1\r\nb = 2\r\n", "a = 1\nb = 3", "not found"),
    "uneven indentation": (b"  a\n  b\n", "a\n    b", "not found"),
    "inner space": (b"a  =  1\n", "a = 1", "not found"),
    "two matches": (b"x\ny\nx\n", "x", "matches 2 places"),
    "overlapping matches": (b"x\nx\nx\n", "x\nx", "matches 2 places"),
    "two by ending": (b"a\r\nb\r\na\r\nb\r\n", "a\nb", "2 places apart from line endings"),
    "two by space": (b"a \nb\na\t\nb\n", "a\nb", "2 places apart from trailing space"),
    "two by indentation": (b" a\n b\n\ta\n\tb\n", "a\nb", "2 places apart from indentation"),
    "no room to move left": (b"a\nb\n", "  a\n  b", "cannot move left"),
    "nothing quoted": (b"a\n", "", "write_file"),
    "only space": (b"a\n\nb\n", "  \n", "not found"),
    "no change": (b"new\n", "new", "are the same"),
    "line numbers": (b"a\nb\n", "1\ta\n2\tb", "line numbers"),
    "binary": (b"a\0b", "a", "binary"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_an_edit_never_guesses(folder, case):
    before, old, words = REFUSALS[case]
    assert words in edit(folder, before, old, "new", status=1)[1]


def test_replace_all_takes_only_exact_matches(folder):
    after, answer = edit(folder, b"x x\r\nx\n", "x", "y\nz", replace_all=True)
    assert after == b"y\r\nz y\r\nz\r\ny\nz\n"
    assert "3 matches" in answer
    edit(folder, b" a\n b\n\ta\n\tb\n", "a\nb", "c", replace_all=True, status=1)


def test_a_miss_shows_the_nearest_lines_with_their_space(folder):
    filler = b"".join(b"filler %d\n" % i for i in range(50))
    before = filler + b"\tint total = count(items);\n\treturn total; \n" + filler
    _, answer = edit(folder, before, "\tint total = count(items);\n  return totals;", "x", status=1)
    assert " file: →return total;·\nyours: ··return totals;\n" in answer
    assert "at line 52" in answer
    assert "51\t\tint total = count(items);\n" in answer


def test_a_double_match_shows_both(folder):
    _, answer = edit(folder, b"one\nx\n" + b"-\n" * 9 + b"two\nx\n", "x", "y", status=1)
    assert "1\tone\n2\tx\n" in answer
    assert "12\ttwo\n13\tx\n" in answer


def test_a_repeated_edit_is_recognised(folder):
    _, answer = edit(folder, b"a\nvalue = 2\n", "value = 1", "value = 2", status=1)
    assert "already at line 2" in answer


@pytest.mark.parametrize(
    ("encoding", "old", "new"),
    [
        ("shift_jis", "表示ﾃｽﾄ", "設定"),
        ("latin-1", "é", "è"),
        ("gbk", "联通", "是"),
        ("cp1251", "да", "é"),
    ],
)
def test_no_tool_leaves_two_encodings_in_a_file(folder, encoding, old, new):
    before = f"; {old}\ntitle = TODO\n".encode(encoding)
    assert "not UTF-8" in edit(folder, before, "TODO", new, status=1)[1]
    patch = f"--- a/f.txt\n+++ b/f.txt\n@@ -2 +2 @@\n-title = TODO\n+title = {new}\n"
    assert "not UTF-8" in call(folder, "apply_patch", patch=patch, status=1)
    assert "not UTF-8" in call(folder, "write_file", path="f.txt", content=new, status=1)
    assert (folder.root / "f.txt").read_bytes() == before

    seen = "".join(line[2:] for line in call(folder, "view_file", path="f.txt").splitlines(True))
    call(folder, "write_file", path="f.txt", content=seen + "more\n")
    assert (folder.root / "f.txt").read_bytes() == before + b"more\n"
    assert edit(folder, before, "TODO", "plain")[0] == before.replace(b"TODO", b"plain")


def test_an_edit_does_not_cut_a_character_in_two(folder):
    before = "a\\b 表\n".encode("shift_jis")
    assert "middle of a character" in edit(folder, before, "\\", "/", 1, replace_all=True)[1]
    assert "new text is not" in edit(folder, "a\x85\n".encode(), "\\xc2\\x85", "\\xc2", 1)[1]


def test_the_answer_is_a_diff_that_git_applies(folder):
    chance = random.Random(1)
    for _ in range(15):
        before, after = (
            "".join(chance.choice("aaabc") + "\n" for _ in range(chance.randint(1, 40))) + end
            for end in ("1\n", "2\n")
        )
        folder.write({"f": before})
        hunks = call(folder, "write_file", path="f", content=after).split("\n", 1)[1]
        folder.write({"f": before})
        folder.git("apply", "--unidiff-zero", input="--- a/f\n+++ b/f\n" + hunks)
        assert folder.read("f") == after


def test_a_long_diff_is_short(folder):
    folder.write({"f": "".join(f"a{i}\n" for i in range(5000))})
    answer = call(folder, "write_file", path="f", content="".join(f"b{i}\n" for i in range(4000)))
    assert answer.startswith("Edited f (at most +4000 -5000)\n")
    assert len(answer) < 3000


@pytest.mark.parametrize(
    "before, content, expected",
    [
        (BOM + b"a\n", "é\n", BOM + "é\n".encode()),
        (BOM + b"a\n", "\ufeffb\n", BOM + b"b\n"),
        (b"a\r\nb\r\n", "c\nd\n", b"c\r\nd\r\n"),
        (b"a\n", "c\r\nd", b"c\r\nd"),
        (b"\xfe\xff\0a", "é", b"\xfe\xff\0\xe9"),
        (b"a\n", "", b""),
    ],
)
def test_overwriting_keeps_what_the_model_cannot_see(folder, before, content, expected):
    folder.write({"f": before})
    call(folder, "write_file", path="f", content=content)
    assert (folder.root / "f").read_bytes() == expected


def test_modes_and_links_survive(folder):
    folder.write({"bin/run": "a\n"})
    (folder.root / "bin/run").chmod(0o751)
    (folder.root / "link").symlink_to("bin/run")
    (folder.root / "dangling").symlink_to("new/file")
    call(folder, "edit_file", path="link", old_str="a", new_str="b")
    call(folder, "write_file", path="link", content="c\n")
    call(folder, "write_file", path="dangling", content="d\n", run={"umask": 0o027})
    found = tree(folder.root)
    assert set(found) == {"bin", "bin/run", "link", "dangling", "new", "new/file"}
    assert found["bin/run"] == ("file", 0o751, b"c\n")
    assert found["new/file"] == ("file", 0o640, b"d\n")
    assert found["link"] == ("link", "bin/run")


def test_no_file_is_made_too_large_to_edit(folder):
    assert "32 MiB" in edit(folder, b"x" * 1100, "x", "y" * 32000, replace_all=True, status=1)[1]
    assert "32 MiB" in call(folder, "write_file", path="g", content="y" * (33 << 20), status=1)
    assert set(tree(folder.root)) == {"f.txt"}


def test_a_failed_write_loses_nothing(folder):
    folder.write({"f": "old\n", "locked": "old\n"})
    (folder.root / "locked").chmod(0o444)
    before = tree(folder.root)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))}
    for path in ("f", "new/folder/f"):
        call(folder, "write_file", path=path, content="x" * 200, status=1, run=limit)
    assert "chmod" in call(folder, "write_file", path="locked", content="x", status=1)
    assert "Not a directory" in call(folder, "write_file", path="f/g", content="x", status=1)
    assert tree(folder.root) == before


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("view_file", {"path": "pipe"}),
        ("write_file", {"path": "pipe", "content": "x"}),
        ("edit_file", {"path": "pipe", "old_str": "a", "new_str": "b"}),
        ("apply_patch", {"patch": "--- a/pipe\n+++ b/pipe\n@@\n-a\n+b\n"}),
        ("grep_search", {"path": "pipe", "pattern": "a"}),
    ],
)
def test_no_tool_waits_on_a_fifo(folder, name, arguments):
    os.mkfifo(folder.root / "pipe")
    assert "pipe is a FIFO" in call(folder, name, status=1, **arguments)


@pytest.mark.parametrize(
    "text, words",
    [
        ("{", "not JSON"),
        ("[]", "must be a JSON object"),
        ("", '"path" is missing'),
        ('{"path": "f", "content": 3}', '"content" must be a string'),
        ('{"file": "f", "content": ""}', 'no argument "file"'),
        ('{"path": "f", "content": "a\\u0000b"}', "NUL"),
    ],
)
def test_wrong_arguments_say_what_is_right(folder, text, words):
    answer = folder.host(TOOL, "write_file", input=text, status=1).stdout
    assert words in answer
    assert "write_file takes path (a string), content (a string)" in answer
    assert not tree(folder.root)


def test_wrong_usage_is_not_for_the_model(folder):
    for argv in ([], ["nothing"], ["--max-bytes", "1", "view_file"], ["--what", "view_file"]):
        assert folder.host(TOOL, *argv, status=2).stdout == ""
