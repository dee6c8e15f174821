"""The patches that diff writes, judged by what git makes of them."""

import os
import pty
import random
import re

import pytest
from support.project import CORDON, need
from support.review import as_git_sees, jail_tree, numbered, patched

ODD_NAMES = ["sp ace", "end ", 'q"uote', "back\\slash", "t\tab", "new\nline", "é", "\udcff", "-x"]


@pytest.fixture(autouse=True)
def git():
    need("git")


def on_terminal(project, *args, **env):
    leader, follower = pty.openpty()
    process = project.start(*args, stdout=follower, env={"TERM": "xterm", **env})
    os.close(follower)
    output = b""
    with open(leader, "rb", buffering=0) as terminal:
        try:
            while piece := terminal.read(65536):
                output += piece
        except OSError:
            pass
    process.communicate()
    assert process.returncode == 0
    return output


def test_git_reproduces_the_jails_view(project):
    noise = random.Random(1).randbytes(70000)
    project.write({"blob": b"\0" + noise, "gone.bin": b"\0", "crlf": "a\r\nb\r\n", "bare": "a\nb"})
    project.write(
        {"ended": "a\n", "mode": "1\n", "empty": "", "emptied": "1\n", "latin": b"\xe9\n"}
    )
    project.write({"to-link": "1\n", "to-folder": "1\n", "to-file/x": "2\n", "moved.bin": b"\0\1"})
    project.write({f"{kind}/{name}": f"{kind}{name!a}\n" for name in ODD_NAMES for kind in "mdrx"})
    (project.root / "link").symlink_to("a")
    (project.root / "from-link").symlink_to("a")
    project.sh(
        "echo x >>blob; rm gone.bin empty; printf 'c\\r\\n' >>crlf; echo >>bare; printf b >>ended;"
        "chmod +x mode; touch new-empty; : >emptied; printf '\\351\\351\\n' >latin; ln -sf b link;"
        "rm -r to-* from-link; ln -s x to-link; mkdir to-folder; echo 3 >to-folder/x;"
        "echo 4 >to-file; echo a >from-link; printf '\\0' >new.bin; mv moved.bin moved2.bin;"
        'for f in m/*; do echo more >>"$f"; done; rm d/*; mkdir s; mv r/* s; chmod +x x/*'
    )
    view = as_git_sees(jail_tree(project))
    assert patched(project) == view
    assert patched(project, "--no-renames") == view


@pytest.mark.parametrize("hash_name", ["sha1", "sha256"])
def test_the_patch_is_gits_own_and_reverses(project, hash_name):
    project.git("init", "-q", f"--object-format={hash_name}")
    sizes = [0, 1, 47, 48, 55, 56, 57, 119, 120, 4000]
    project.write({f"bin{n}": b"\0" * (n + 1) for n in sizes})
    project.write({"text.c": "int f(void)\n" + numbered(), "old name": numbered(50), "gone": "1\n"})
    project.commit("Start")
    project.sh(
        "for f in bin*; do echo >>$f; done; sed -i 20s/.*/x/ text.c; rm gone; echo 2 >new;"
        "mv 'old name' 'new name'"
    )
    patch = project.cordon("diff").stdout
    texts = project.cordon("diff", "text.c", "gone", "* name", "new").stdout
    project.git("apply", "--index", input=patch)
    assert texts == project.git("diff", "HEAD", "--", ":!bin*")
    project.git("apply", "--index", "-R", input=patch)
    assert project.git("status", "--porcelain") == ""


def test_edited_renames_and_the_stat(project):
    project.write({"a": numbered(), "b": "1\n2\n", "c": b"\0"})
    project.sh("mv a z; echo 31 >>z; echo 1 >b; echo >>c")
    assert "rename from a\nrename to z\n" in project.cordon("diff").stdout
    assert project.cordon("diff", "--stat").stdout.splitlines() == [
        " b      | 1 -",
        " c      | Bin 1 -> 2 bytes",
        " a => z | 1 +",
        " 3 files changed, 1 insertion(+), 1 deletion(-)",
    ]
    report = project.json("diff")
    assert (report["files_changed"], report["lines_added"], report["lines_removed"]) == (3, 1, 1)
    assert report["files"][2]["renamed_from"] == "a"
    assert report["patch"] == project.cordon("diff").stdout
    assert "Binary files a/c and b/c differ" in project.cordon("diff", "--no-binary").stdout


def test_a_merge_is_shown_against_the_host_and_own_hunks_from_base(project):
    project.write({"a": numbered()})
    project.sh("sed -i 2s/.*/box/ a")
    project.write({"a": numbered(line4="host")})
    assert patched(project)["a"][1].decode() == numbered(line2="box", line4="host")
    assert "# merged with the host's edits: a\n" in project.cordon("diff").stdout
    assert "host" not in project.cordon("diff", "--from", "base").stdout


def test_a_conflict_is_marked_and_git_cannot_overwrite_with_it(project):
    project.write({"a": "base\n"})
    project.sh("echo box >a")
    project.write({"a": "host\n"})
    patch = project.cordon("diff").stdout
    assert patch.startswith("# conflict: a: the host changed it too\n")
    project.git("apply", input=patch, status=1)
    assert patched(project, "--take-box")["a"][1] == b"box\n"
    assert patched(project, "--keep-host")["a"][1] == b"host\n"


def test_what_a_patch_cannot_hold_is_noted(project):
    project.write({"private": "1", "old/x": "1"})
    (project.root / "private").chmod(0o644)
    project.sh("chmod 600 private; mkdir empty; touch open; chmod 666 open")
    notes = [line for line in project.cordon("diff").stdout.splitlines() if line.startswith("#")]
    assert notes == ["# new folder: empty", "# mode 0666: open", "# mode 0644 -> 0600: private"]


def test_a_hidden_file_is_never_printed(project):
    project.write({".env": "KEY=secret\n", "conf/key": "secret\n"})
    project.sh("echo KEY=box >.env; rm -r conf", "--hide", "conf/key")
    for flags in ([], ["--from", "base"], ["--from", "1", "--to", "base"]):
        patch = project.cordon("diff", *flags).stdout
        assert "KEY=box" in patch and "secret" not in patch
    assert "-KEY=secret" in project.cordon("diff", "--take-box").stdout


def test_a_terminal_gets_colour_a_pager_and_no_control_characters(project):
    project.sh("printf 'a\\033]0;x\\007\\302\\233\\342\\200\\256b\\rc\\n' >\"$(printf 'n\\033c')\"")
    assert b"\x1b]0;x\x07" in project.cordon("diff", text=False).stdout
    shown = on_terminal(project, "diff", PAGER="sed s/^/paged:/")
    assert b"paged:\x1b[32m+a\\x1b]0;x\\x07" in shown
    assert re.fullmatch(rb"[ -~\n]*", re.sub(rb"\x1b\[\d*m|\r(?=\n)", b"", shown))
    plain = on_terminal(project, "diff", "--no-pager", PAGER="false", NO_COLOR="1")
    assert b"+a\\x1b" in plain and b"\x1b" not in plain


def test_leaving_the_pager_early_is_no_failure(project):
    project.sh("seq 100000 >long")
    assert b"diff --git" in on_terminal(project, "diff", PAGER="head -1")


@pytest.mark.heavy
def test_a_huge_file_is_never_loaded(project):
    project.sh("truncate -s 64M huge")
    script = 'ulimit -d 40000; "$0" diff | wc -c; "$0" diff --stat; "$0" apply'
    project.host("sh", "-ec", script, CORDON)
    found = (project.root / "huge").stat()
    assert found.st_size == 64 << 20 and found.st_blocks < 1000


def test_bad_usage(folder):
    for flags in (["--color=blue"], ["-U", "x"], ["--take-box", "--markers"], [""]):
        folder.cordon("diff", *flags, status=2)
