"""A name that only looks like a file's reaches that file, and makes no second one."""

import os

import pytest
from support.tool import call


@pytest.mark.parametrize(
    ("true", "typed"),
    [
        ("release\u00a0notes.txt", "release notes.txt"),
        ("Shot 9.41\u202fAM.txt", "Shot 9.41 AM.txt"),
        ("menu_cafe\u0301.txt", "menu_caf\u00e9.txt"),
        ("\u304c/\ud55c.txt", "\u304b\u3099/\u1112\u1161\u11ab.txt"),
        ("it\u2019s \u2013 new\u200b.txt", "it's - new.txt"),
        ("notes /a.txt", "notes/a.txt"),
        (os.fsdecode(b"caf\xe9.txt"), "caf\\xe9.txt"),
    ],
)
def test_every_tool_finds_the_true_name(folder, true, typed):
    folder.write({true: "one\n"})
    viewed = call(folder, "view_file", path=typed)
    assert "1\tone" in viewed
    spelled = viewed[viewed.index("$'") : viewed.index("]\n")]
    assert folder.host("bash", "-c", f"cat {spelled}").stdout == "one\n"
    call(folder, "write_file", path=str(folder.root / typed), content="two\n")
    call(folder, "edit_file", path=typed, old_str="two", new_str="three")
    patch = f"*** Begin Patch\n*** Update File: {typed}\n@@\n-three\n+four\n*** End Patch"
    call(folder, "apply_patch", patch=patch)
    assert "four" in call(folder, "grep_search", pattern="four", path=typed)
    assert folder.read(true) == "four\n" and len(os.listdir(folder.root)) == 1


def test_a_name_is_never_guessed(folder):
    folder.write({"a\u00a0b": "", "a\u2009b": "", "Makefile": "", "x\u00b2": "", "c\u00a0d": "1\n"})
    answer = call(folder, "write_file", path="a b", content="x", status=1)
    assert "$'a\\xc2\\xa0b', $'a\\xe2\\x80\\x89b'" in answer
    for name in ("makefile", "x2"):
        assert "Created" in call(folder, "write_file", path=name, content="x")
    move = "*** Begin Patch\n*** Update File: c d\n*** Move to: c d \n*** End Patch"
    call(folder, "apply_patch", patch=move.replace("File: c d", "File: c\u00a0d"))
    assert folder.read("c d") == "1\n"
