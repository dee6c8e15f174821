"""What status lists, folds and leaves out."""

import os

import pytest
from support.project import CORDON, need
from support.review import finish_busy, host_tree, kinds, start_busy


def test_a_missing_box_has_no_changes(folder):
    assert folder.json("status")["changes"] == []
    for command in ("status", "diff", "apply"):
        assert folder.cordon(command).stdout == ""
    assert "no box 'typo'" in folder.cordon("status", "-b", "typo", status=1).stderr
    assert "no apply to undo" in folder.cordon("apply", "--undo", status=1).stderr
    assert not folder.state.exists()


def test_kinds_and_what_is_no_change(repo):
    repo.write({"same": "1\n", "touched": "1\n", "gone": "1\n", "mode": "1\n"})
    repo.sh(
        "echo more >>README; rm gone; chmod +x mode; mkdir -p new/deep empty; echo 1 >new/deep/f;"
        "touch touched; cp same copy; mv copy same; echo >brief; rm brief;"
        "cp -a src old; rm -r src; mv old src; git add -A; git commit -qm Inside"
    )
    assert kinds(repo) == {
        "README": "modified",
        "empty": "added",
        "gone": "deleted",
        "mode": "modified",
        "new/deep/f": "added",
    }
    assert "added     empty/\n" in repo.cordon("status").stdout


def test_paths_are_relative_to_the_current_folder(repo):
    repo.sh("echo >>README; echo >>src/main.c; echo >src/new.h")
    assert set(kinds(repo, ".", cwd=repo.root / "src")) == {"src/main.c", "src/new.h"}
    assert set(kinds(repo, "-C", "src", "../README", "*.h")) == {"README", "src/new.h"}
    (repo.scratch / "alias").symlink_to(repo.root)
    assert set(kinds(repo, repo.scratch / "alias/README")) == {"README"}
    assert "outside the workspace" in repo.cordon("status", "..", status=2).stderr
    assert "matches nothing" in repo.cordon("apply", "REAMDE", status=1).stderr


def test_snapshots_and_line_counts(project):
    project.write({"a": "1\n2\n"})
    project.sh("echo 3 >>a; echo x >b")
    project.sh("printf '2\\n3\\n4\\n5\\n' >a; rm b; printf '\\0' >c")
    assert kinds(project, "--to", "1") == {"a": "modified", "b": "added"}
    assert kinds(project, "--from", "2", "--to", "base") == {"a": "modified", "c": "deleted"}
    changes = project.json("status", "--from", "1", "--lines")["changes"]
    counts = [(c["path"], c["lines_added"], c["lines_removed"], "binary" in c) for c in changes]
    assert counts == [("a", 2, 1, False), ("b", 0, 1, False), ("c", 0, 0, True)]
    project.cordon("status", "--from", "nowhere", status=1)


def test_odd_names_cannot_drive_the_terminal(project):
    project.cordon("run", "--", "touch", "a\x1b[2J\nb", os.fsdecode(b"\xff"))
    assert project.cordon("status").stdout == "added     a\\x1b[2J\\x0ab\nadded     \\xff\n"
    assert set(kinds(project)) == {"a\x1b[2J\nb", "\\xff"}


def test_a_busy_box_can_be_read(repo):
    repo.write({".gitignore": "*.o\n"})
    process = start_busy(repo, "echo 1 >new; echo 1 >new.o; echo '*.a' >>.gitignore")
    assert kinds(repo) == {".gitignore": "modified", "new": "added"}
    assert "+1\n" in repo.cordon("diff").stdout
    assert "new" in repo.cordon("apply", "--dry-run").stdout
    assert not (repo.root / "new").exists()
    finish_busy(process)


def test_bulk_additions_fold_and_deletions_never_do(project):
    project.write({f"old/{n}": "x" for n in range(60)})
    project.sh(
        "rm -r old; mkdir -p lib/.github/workflows; cd lib; touch $(seq 200);"
        "touch .envrc .github/workflows/ci.yml ../single"
    )
    lines = project.cordon("status").stdout.splitlines()
    assert sum(line.startswith("deleted   old/") for line in lines) == 60
    added = [line.split()[1] for line in lines if line.startswith("added")]
    assert added == ["lib/.github/workflows/ci.yml", "lib/", "single", "lib/.envrc"]
    assert any("200 new files" in line for line in lines)
    assert project.cordon("status", "--all").stdout.count("added ") == 203


def test_ignored_files_are_counted_apart(repo):
    repo.write({".gitignore": "*.o\nbuild/\n", "src/.gitignore": "!keep.o\n", "tracked.o": "1"})
    repo.write({".git/info/exclude": "*.local\n", "stale.o": "1"})
    repo.write({".config/git/ignore": "*.swp\n"}, root=repo.home)
    repo.git("add", "-f", "tracked.o")
    repo.sh(
        "mkdir -p build/empty; touch build/x a.o ':(top)b.o' src/keep.o a.local a.swp forced.o;"
        "echo 2 >tracked.o; rm stale.o; git add -f forced.o; git rm -qf --cached tracked.o"
    )
    shown = {"forced.o", "src/keep.o", "tracked.o"}
    ignored = {"build/empty", "build/x", "a.o", ":(top)b.o", "a.local", "a.swp", "stale.o"}
    assert set(kinds(repo)) == shown
    assert set(kinds(repo, key="ignored")) == ignored
    report = repo.json("status", "--max-ignored", "2")
    assert (len(report["ignored"]), report["ignored_count"]) == (2, 7)
    assert "7 ignored paths" in repo.cordon("status").stdout
    assert "a.swp" not in repo.cordon("diff").stdout
    assert "a.swp" in repo.cordon("diff", "--ignored").stdout

    before = set(host_tree(repo))
    repo.cordon("apply")
    assert set(host_tree(repo)) == before | shown
    assert set(kinds(repo, key="ignored")) == ignored
    repo.cordon("apply", "--ignored")
    assert set(host_tree(repo)) == (before | shown | ignored | {"build"}) - {"stale.o"}


def test_the_users_own_excludes_file_counts(repo):
    repo.write({"rules": "*.mine\n"}, root=repo.home)
    repo.sh("touch a.mine")
    assert kinds(repo) == {"a.mine": "added"}
    repo.git("config", "--global", "core.excludesFile", "~/rules")
    assert kinds(repo) == {}


def test_a_box_cannot_hide_a_file_unnoticed(repo):
    repo.write({".gitignore": "*.o\n"})
    repo.sh(
        "touch one two three four a.o; echo changed >README; git rm -q --cached README;"
        "echo one >>.git/info/exclude; echo two >.git/rules; "
        "git config core.excludesFile .git/rules;"
        "mkdir -p ~/.config/git; echo three >~/.config/git/ignore;"
        "printf 'four\\nREADME\\n' >>.gitignore; git check-ignore -q one; git check-ignore -q two"
    )
    report = repo.json("status")
    assert {c["path"] for c in report["changes"]} == {".gitignore", "README", "one", "two", "three"}
    assert {c["path"]: c.get("ignored_by") for c in report["ignored"]} == {
        "a.o": None,
        "four": ".gitignore",
    }
    assert "1 of them by rules that the box wrote" in repo.cordon("status").stdout


def test_a_new_rule_does_not_hide_a_tracked_file(repo):
    repo.sh("echo more >>README; touch new; printf 'README\\nnew\\n' >.gitignore")
    assert kinds(repo) == {".gitignore": "added", "README": "modified"}


def test_ignore_files_count_outside_a_repository(project):
    need("git")
    project.sh("mkdir deps; touch deps/x main.js; echo deps >.gitignore")
    assert set(kinds(project)) == {".gitignore", "main.js"}


def test_a_nested_repository_has_its_own_rules(repo):
    repo.write({".gitignore": "*.gen\n", "lib/.gitignore": "*.o\n", "lib/kept.o": "1"})
    repo.git("-C", "lib", "init", "-q")
    repo.git("-C", "lib", "add", "-f", "kept.o")
    repo.sh("touch a.gen a.o lib/a.gen lib/a.o; echo 2 >lib/kept.o")
    assert set(kinds(repo)) == {"a.o", "lib/a.gen", "lib/kept.o"}


def test_a_folder_replaced_by_a_link_is_not_split_by_ignore_rules(repo):
    repo.write({".gitignore": "*.o\ncache/\n", "src/main.o": "1", "cache/lib/x": "1"})
    repo.sh("rm -r src cache/lib; ln -s /usr src; ln -s /usr cache/lib")
    assert kinds(repo) == {"src": "added", "src/main.c": "deleted", "src/main.o": "deleted"}
    repo.cordon("apply")
    assert (repo.root / "src").is_symlink() and repo.read("cache/lib/x") == "1"


@pytest.mark.skipif(os.path.exists("/usr/local/bin/git"), reason="there is a second git")
def test_without_git_nothing_is_ignored(repo, namespaces):
    repo.write({".gitignore": "*.o\n"})
    repo.sh("touch a.o")
    assert repo.cordon("status").stdout.count("added") == 0
    script = 'mount --bind /dev/null /usr/bin/git; exec "$0" status'
    assert repo.host("unshare", "-rm", "sh", "-ec", script, CORDON).stdout == "added     a.o\n"


def test_an_ignore_file_that_is_a_fifo_blocks_nothing(repo):
    repo.sh("echo '*.o' >.gitignore; mkfifo src/.gitignore; touch src/a")
    assert kinds(repo) == {".gitignore": "added", "src/a": "added"}


def test_excludes_past_their_limit_are_refused(repo):
    repo.sh("echo 1 >left-out")
    repo.write({".git/info/exclude": "left-out\n".ljust(4 << 20, "#")})
    assert repo.json("status")["ignored_count"] == 1
    repo.write({".git/info/exclude": "left-out\n".ljust((4 << 20) + 1, "#")})
    assert "info/exclude" in repo.cordon("status", status=1).stderr
