"""apply_patch takes patches as models write them, all or nothing."""

import random
import re

import pytest
from support.project import tree
from support.tool import call

HEAD = "--- a/f\n+++ b/f\n"

PATCHES = {
    "wrong counts and lines": (
        b"a\nb\nc\n",
        HEAD + "@@ -40,9 +7,1 @@\n a\n-b\n+x\n c\n",
        b"a\nx\nc\n",
    ),
    "no numbers": (b"a\nb\n", "--- f\n+++ f\n@@ ... @@\n a\n-b\n+x", b"a\nx\n"),
    "context without its space": (b"a\n\nb\n", HEAD + "@@\n a\n\n-b\n+x\n\n\n", b"a\n\nx\n"),
    "fence and prose": (b"a\n", f"Here:\n```diff\n{HEAD}@@ -1 +1 @@\n-a\n+b\n```\nDone.", b"b\n"),
    "mail signature": (b"a\n", HEAD + "@@ -1 +1 @@\n-a\n+b\n-- \n2.39\n", b"b\n"),
    "time stamps": (b"a\n", "--- f.orig\t2020-01-01\n+++ f\t2020-01-02\n@@\n-a\n+b\n", b"b\n"),
    "CRLF, BOM and CP1252": (
        b"\xef\xbb\xbfa\r\nb\r\n\xe9\r\n",
        HEAD + "@@\n a\n-b\n+x\n+y\n",
        b"\xef\xbb\xbfa\r\nx\r\ny\r\n\xe9\r\n",
    ),
    "lost indentation": (b"  a \n  b\n", HEAD + "@@\n a\n-b\n+x\n", b"  a \n  x\n"),
    "the line number chooses": (b"x\nx\nx\n", HEAD + "@@ -2 +2 @@\n-x\n+y\n", b"x\ny\nx\n"),
    "the hunk before chooses": (b"x\na\nx\n", HEAD + "@@\n-a\n+b\n@@\n-x\n+y\n", b"x\nb\ny\n"),
    "hunks out of order": (b"a\nb\nc\n", HEAD + "@@\n b\n-c\n+z\n@@\n-a\n+x\n b\n", b"x\nb\nz\n"),
    "the file twice": (b"a\n", f"{HEAD}@@\n-a\n+b\n{HEAD}@@\n-b\n+c\n", b"c\n"),
    "insertion by number": (b"a\nb\n", HEAD + "@@ -1,0 +2 @@\n+x\n", b"a\nx\nb\n"),
    "after an open last line": (b"a", HEAD + "@@\n a\n+b\n", b"a\nb\n"),
    "lines like headers": (
        b"-- a\nk\nb\n",
        HEAD + "@@ -1 +1 @@\n--- a\n+++ x\n@@ -3 +3 @@\n-b\n+y\n",
        b"++ x\nk\ny\n",
    ),
    "a BOM as git shows it": (
        b"\xef\xbb\xbfa\n",
        HEAD + "@@\n-\ufeffa\n+\ufeffb\n",
        b"\xef\xbb\xbfb\n",
    ),
    "one anchor below another": (
        b"class A:\n def f():\n  x\nclass B:\n def f():\n  x\n",
        "*** Update File: f\n@@ class B:\n@@ def f():\n-  x\n+  y\n",
        b"class A:\n def f():\n  x\nclass B:\n def f():\n  y\n",
    ),
    "envelope with an anchor": (
        b"def a():\n  x\ndef b():\n  x\n",
        "*** Begin Patch\n*** Update File: f\n@@ def b():\n-  x\n+  y\n*** End Patch\n",
        b"def a():\n  x\ndef b():\n  y\n",
    ),
}


@pytest.mark.parametrize("case", PATCHES)
def test_a_sloppy_patch_applies(folder, case):
    before, patch, expected = PATCHES[case]
    folder.write({"f": before})
    assert call(folder, "apply_patch", patch=patch).startswith("Edited f")
    assert (folder.root / "f").read_bytes() == expected


BAD_ENDINGS = {
    "a miss": (HEAD + "@@\n-alpha one\n+x\n", "f: hunk 1 does not match"),
    "two places": (HEAD + "@@ -9 +9 @@\n-x\n+y\n", "matches 2 places"),
    "overlap": (HEAD + "@@\n-alpha\n+a\n@@\n-alpha\n+b\n", "overlaps"),
    "no place": (HEAD + "@@\n+new\n", "no context"),
    "a line without a sign": (HEAD + "@@\n-alpha\nx\n-x\n", "outside any hunk"),
    "no hunk": ("diff --git a/f b/f\n" + HEAD, "no hunk for f"),
    "a missing file": ("--- a/g\n+++ b/g\n@@\n-a\n+b\n", "g does not exist"),
    "creating what exists": ("--- /dev/null\n+++ b/f\n@@\n+a\n", "exists already"),
    "deleting unseen lines": ("--- a/f\n+++ /dev/null\n@@\n-alpha\n", "does not show"),
    "deleting through a link": ("*** Delete File: link\n", "symbolic link"),
    "moving onto a file": ("diff --git a/f b/ok\nrename from f\nrename to ok\n", "exists already"),
    "binary": ("diff --git a/f b/f\nGIT binary patch\n", "binary"),
    "a locked folder": ("--- /dev/null\n+++ b/locked/new\n@@\n+a\n", "Permission denied"),
    "a late failure": ("--- a/locked/f\n+++ /dev/null\n@@\n-a\n", "Permission denied"),
    "a file and a folder": ("--- /dev/null\n+++ b/new\n@@\n+a\n", "cannot write new"),
}


@pytest.mark.parametrize("case", BAD_ENDINGS)
def test_one_bad_part_changes_nothing(folder, case):
    folder.write({"f": "alpha\nx\nx\n", "ok": "a\n", "gone": "a\n", "locked/f": "a\n"})
    (folder.root / "link").symlink_to("f")
    (folder.root / "locked").chmod(0o555)
    good = (
        "--- a/ok\n+++ b/ok\n@@\n-a\n+b\n--- /dev/null\n+++ b/new/deep/file\n@@\n+n\n"
        "--- a/gone\n+++ /dev/null\n@@\n-a\n"
    )
    before = tree(folder.root)
    bad, words = BAD_ENDINGS[case]
    assert words in call(folder, "apply_patch", patch=good + bad, status=1)
    assert tree(folder.root) == before
    call(folder, "apply_patch", patch=good)
    assert tree(folder.root) != before


def test_text_that_is_no_patch_is_explained(folder):
    assert "unified diff" in call(folder, "apply_patch", patch="change a to b", status=1)
    assert "--- a/FILE" in call(folder, "apply_patch", patch="@@\n-a\n+b\n", status=1)


@pytest.mark.parametrize("head", ["*** Add File: f\n", "--- /dev/null\n+++ b/f\n@@ -0,0 +1,3 @@\n"])
def test_an_empty_line_of_a_new_file_needs_no_sign(folder, head):
    call(folder, "apply_patch", patch=head + "+a\n\n+b\n\n")
    assert folder.read("f") == "a\n\nb\n"


def test_too_many_hunks_are_refused(folder):
    assert "20000 hunks" in call(folder, "apply_patch", patch=HEAD + "@@\n-a\n" * 20001, status=1)


def test_the_envelope_adds_moves_and_deletes(folder):
    folder.write({"a": "1\n2\n", "b": "b\n"})
    patch = (
        "*** Begin Patch\n*** Add File: c\n+c\n*** Delete File: b\n"
        "*** Update File: a\n*** Move to: d/a\n 1\n-2\n+3\n*** End of File\n*** End Patch"
    )
    call(folder, "apply_patch", patch=patch)
    files = {name: entry[2] for name, entry in tree(folder.root).items() if entry[0] == "file"}
    assert files == {"c": b"c\n", "d/a": b"1\n3\n"}


@pytest.mark.parametrize("spoil", [False, True])
def test_what_git_diff_prints_applies(folder, spoil):
    chance = random.Random(2)
    numbered = "".join(f"line {i}\n" for i in range(60))
    names = [f"f{i}" for i in range(20)] + ["with space", 'é"\t', "a/b/c"]
    folder.write({name: f"{name}\n{numbered}"[: chance.choice([None, -1])] for name in names})
    folder.write({"old": "moved\n" * 9, "deleted": "x\n", "run": "y\n", "hollow": ""})
    folder.git("init", "-q")
    folder.commit("Start")
    for name in names:
        lines = folder.read(name).splitlines()
        for _ in range(5):
            at = chance.randrange(len(lines) + 1)
            lines[at : at + chance.randrange(3)] = ["", f"new {at}"][: chance.randrange(3)]
        folder.write({name: "\n".join(lines) + chance.choice(["", "\n"])})
    folder.git("mv", "old", "a/new")
    folder.git("rm", "-q", "deleted", "hollow")
    folder.write({"added/file": "z", "run": "y\n"})
    (folder.root / "run").chmod(0o755)
    folder.commit("Change")
    expected = tree(folder.root, skip=[".git"])
    patch = folder.git("diff", "HEAD^")
    if spoil:
        patch = re.sub(r"^@@ .* @@", "@@ -3,2 +1,90 @@", patch, flags=re.M)
    folder.git("checkout", "-q", "HEAD^")
    call(folder, "apply_patch", patch=patch)
    assert tree(folder.root, skip=[".git"]) == expected
