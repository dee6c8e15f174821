"""view_file, list_files and grep_search give true and bounded answers."""

# ruff: noqa: SIM905

import os
import random
import re

import pytest
from support.tool import call


def listed(folder, **arguments):
    return call(folder, "list_files", **arguments).splitlines()


def test_view_numbers_lines_and_hides_nothing_but_endings(folder):
    folder.write({"f": b"\xef\xbb\xbfa\r\n\tb\xe9\x1b[2J\nc", "wide": "é\n".encode("utf-16")})
    assert call(folder, "view_file", path="f") == "1\ta\n2\t\tb\\xe9\\x1b[2J\n3\tc\n"
    assert call(folder, "view_file", path="f", line_start=3, line_end=None) == (
        "3\tc\n[lines 3-3 of 3]\n"
    )
    assert call(folder, "view_file", path="wide") == "1\té\n"
    assert "only 3 lines" in call(folder, "view_file", path="f", line_start=4, status=1)
    assert "before" in call(folder, "view_file", path="f", line_start=3, line_end=2, status=1)


def test_a_long_file_can_be_read_to_its_end(folder):
    lines = [f"{i} " + "é" * (i % 300) for i in range(1500)]
    folder.write({"f": "\n".join(lines)})
    seen, start = [], 1
    while start:
        answer = call(folder, "view_file", "--max-bytes", "50000", path="f", line_start=int(start))
        assert len(answer.encode()) <= 50000
        seen += re.findall(r"^\d+\t(.*)", answer, re.M)
        start = (more := re.search(r"of 1500; go on with line_start=(\d+)", answer)) and more[1]
    assert seen == lines


def test_odd_files_get_bounded_answers(folder):
    folder.write({"long": b"\xff" + b"x" * 20_000_000 + b"\nnext\n", "empty": "", "bin": b"a\0b"})
    with open(folder.root / "huge", "wb") as huge:
        huge.truncate(1 << 36)
    answer = call(folder, "view_file", path="long")
    assert len(answer) < 1200
    assert answer.endswith("more bytes]\n2\tnext\n")
    assert len(call(folder, "view_file", "--max-bytes", "512", path="long")) <= 512
    assert "empty" in call(folder, "view_file", path="empty")
    assert "binary" in call(folder, "view_file", path="bin", status=1)
    assert "binary" in call(folder, "view_file", path="huge", status=1)
    assert "device" in call(folder, "view_file", path="/dev/zero", status=1)
    assert "32 MiB" in call(folder, "edit_file", path="huge", old_str="a", new_str="b", status=1)
    assert call(folder, "grep_search", pattern="next|a") == "long\n2:next\n"


def test_a_missing_file_suggests_its_namesakes(folder):
    folder.write({"src/deep/Main.c": ""})
    assert "did you mean src/deep/Main.c?" in call(folder, "view_file", path="main.c", status=1)
    assert call(folder, "view_file", path="src") == "src/deep/Main.c\n"


RULES = r"""
# comment
*.o
!keep.o
/top
build/
doc/**/*.pdf
**/gen/x
all/**
!all/back
\#hash
\!bang
[a-c]?.t
[!x][[:digit:]].u
out
!out/never
*/mid
"""
RULES += "sp\\ \ntrailing   \n"
NAMES = (
    "a.o keep.o top build x.pdf x #hash !bang trailing ab.t db.t a1.u x1.u back never mid "
    "local.c secret mine"
).split() + ["sp ", "sp"]
FOLDERS = ". sub sub/build2 sub/gen doc doc/a/b all all/deep out w/build".split()


@pytest.mark.parametrize("init, version", [([], "2"), ([], "4"), (["--object-format=sha256"], "3")])
def test_the_walk_agrees_with_git(folder, init, version):
    folder.write({f"{place}/{name}": "" for place in FOLDERS for name in NAMES})
    folder.write({".gitignore": RULES, "sub/.gitignore": "\ufeff!a.o\r\n/local.c\r\n"})
    folder.git("init", "-q", *init)
    folder.write({".git/info/exclude": "secret\n"})
    folder.write({"ignores": "mine\n"}, root=folder.home)
    folder.git("config", "--global", "core.excludesFile", "~/ignores")
    folder.git("add", "-f", "doc/a.o", "out/x", "w/build/top")
    folder.git("add", "-N", "x")
    folder.git("update-index", "--index-version", version, *["--split-index"] * (version == "2"))
    expected = folder.git("ls-files", "-coz", "--exclude-standard").split("\0")[:-1]
    assert {"doc/a.o", "out/x", "sub/a.o"} <= set(expected)
    assert listed(folder) == sorted(expected, key=lambda path: path.split("/"))
    inside = listed(folder, run={"cwd": folder.root / "sub"})
    assert sorted(inside) == sorted(path[4:] for path in expected if path.startswith("sub/"))


def test_a_named_folder_is_listed_although_ignored(folder):
    folder.write({".gitignore": "out\n*.js\n", "out/a.js": "", "lib/.git/HEAD": "", "lib/b.js": ""})
    (folder.root / "loop").symlink_to(".")
    os.mkfifo(folder.root / "lib/.gitignore")
    assert listed(folder) == [".gitignore", "lib/.gitignore", "lib/b.js", "loop -> ."]
    assert listed(folder, path="out") == ["out/a.js"]


@pytest.mark.parametrize(
    "arguments, expected",
    [
        ({"glob": "*.c"}, "a.c s/b.c s/t/c.c"),
        ({"glob": "*.{h,py}"}, "s/b.h x.py"),
        ({"glob": "s/*.c"}, "s/b.c"),
        ({"glob": "s/**/*.c", "path": "s"}, "s/b.c s/t/c.c"),
        ({"glob": "t/*", "path": "s"}, "s/t/c.c"),
        ({"glob": "!*.c"}, "s/b.h x.py"),
        ({"glob": "t/"}, "s/t/c.c"),
    ],
)
def test_globs(folder, arguments, expected):
    folder.write(dict.fromkeys(["a.c", "s/b.c", "s/b.h", "s/t/c.c", "x.py"], ""))
    assert listed(folder, **arguments) == expected.split()


def test_a_large_tree_is_folded(folder):
    folder.write({f"src/{part}/file{i}.c": "" for part in "ab" for i in range(40)} | {"top": ""})
    assert call(folder, "list_files", "--max-bytes", "600").splitlines()[:3] == [
        "src/a/ (40 files)",
        "src/b/ (40 files)",
        "top",
    ]


PATTERNS = r"""
abc ab?c ab*c ab+c ab{0}c a{2,}b (ab)?c a|bc abc|\d a(b|c)a ^ab bc$ ^$ a\.b a.b \bab\b a\sb
a[^b]c a[]b]c a[|]b (?i)abc a(?i)bc (?i:A)bc a(?=b) (?<!a)bc \x61bc (a)\1 é?a ^.a é+b A\|b \{a
""".split()


def test_search_agrees_with_another_engine(folder):
    chance = random.Random(3)
    lines = [
        "".join(chance.choices("aaabbbcccAB .|]1é{", k=chance.randrange(7))) for _ in range(3000)
    ]
    lines += ["a.b", "A|b", "a]c", "aa"]
    folder.write({"f": "".join(line + chance.choice(["\n", "\r\n"]) for line in lines)})
    for pattern in PATTERNS:
        theirs = re.compile(pattern.replace("a(?i)bc", "a(?i:bc)"))
        expected = [f"{i}:{line}" for i, line in enumerate(lines, 1) if theirs.search(line)]
        answer = call(folder, "grep_search", "--max-bytes", "100000", pattern=pattern)
        assert answer.splitlines() == ["f", *expected], pattern


def test_search_counts_lines_across_blocks(folder):
    folder.write({"f": "filler\n" * 100000 + "one\nNeedle\ntwo\n" + "x" * 9000 + "needle end"})
    answer = call(folder, "grep_search", pattern="needle", ignore_case=True, context=1)
    assert answer.startswith("f\n100001-one\n100002:Needle\n100003-two\n100004:[8940 bytes] xxx")
    assert answer.endswith("needle end\n")


def test_a_flood_is_shared_out_in_a_fixed_order(folder):
    folder.write({f"d{i % 7}/f{i:03}": "hit\n" * (1000 if i == 0 else 2) for i in range(300)})
    answer = call(folder, "grep_search", "--max-bytes", "1000", pattern="hit")
    assert len(answer) <= 1000
    assert answer.startswith("d0/f000\n1:hit\n2:hit\n3:hit\n[997 more in this file]\nd0/f007\n")
    assert "of 1598 matching lines in 300 files" in answer
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    assert call(folder, "grep_search", "--max-bytes", "1000", pattern="hit", run=one_core) == answer


def test_search_explains_itself(folder):
    folder.write({".gitignore": "x\n", "x": "gone\n", "f": "parse(1)\n" + "a" * 60 + "!\n"})
    os.mkfifo(folder.root / "pipe")
    assert re.match(r"\[.*plain text.*\nf\n1:parse", call(folder, "grep_search", pattern="parse("))
    assert "git-ignored" in call(folder, "grep_search", pattern="gone")
    assert call(folder, "grep_search", pattern="gone", path="x") == "x\n1:gone\n"
    assert "too costly on 1 line" in call(folder, "grep_search", pattern="^(a|aa)+$")
    assert "glob" in call(folder, "grep_search", pattern="a", path="*.c", status=1)


@pytest.mark.parametrize("last_of_block", range(-3, 4))
def test_context_crosses_the_end_of_a_block(folder, last_of_block):
    number = (128 << 10) // 8 + last_of_block
    folder.write({"f": "".join(f"{i:07}\n" for i in range(1, 17000))})
    lines = [f"{i}{'-:'[i == number]}{i:07}" for i in range(number - 2, number + 3)]
    answer = call(folder, "grep_search", pattern=f"{number:07}", context=2)
    assert answer.splitlines() == ["f", *lines]
