"""Taking a part of a box's work: by hunk, by exclusion, and by dropping the rest."""

import pytest
from support.review import host_tree, jail_tree, kinds, numbered


def test_hunks_are_chosen_one_by_one_and_the_rest_follows_later(repo):
    repo.write({"long": numbered(), "old": numbered(9)})
    repo.commit("More")
    before = host_tree(repo)
    repo.sh(r"sed -i '2s/.*/a/;4s/.*/b/;20s/.*/c/' long; mv old renamed; printf '\033[2J' >new")
    view = jail_tree(repo)
    shown = repo.cordon("apply", "--patch", input="s\nn\nwhat\ny\ny\nn\ny\n").stdout
    assert "@@ line 17 @@" in shown and "y - apply" in shown and "\033" not in shown
    assert repo.read("long") == numbered(line4="b", line20="c")
    assert kinds(repo) == {"long": "modified", "new": "added"}
    assert jail_tree(repo) == view
    repo.cordon("apply", "--undo")
    assert host_tree(repo) == before and jail_tree(repo) == view
    repo.cordon("apply", "-p", input="y\n")
    assert repo.read("long") == numbered(line2="a", line4="b") and not (repo.root / "new").exists()
    repo.cordon("apply")
    assert host_tree(repo) == view


@pytest.mark.parametrize("answers", ["", "q\n", "d\nn\nn\n"])
def test_nothing_is_applied_without_a_yes(project, answers):
    project.write({"a": "1", "d/gone": "2"})
    before = host_tree(project)
    project.sh("echo 2 >a; chmod +x a; rm -r d; mkdir empty")
    project.cordon("apply", "--patch", input=answers)
    assert host_tree(project) == before


def test_excluded_paths_stay_in_the_box(project):
    project.write({"moved": "content\n"})
    project.sh("mkdir d docs; touch d/a.lock d/a.c b.lock docs/x; mv moved docs/moved")
    flags = ["--exclude", "*.lock", "--exclude", "docs/"]
    assert project.cordon("diff", "--name-only", *flags).stdout == "d/a.c\n"
    project.cordon("apply", *flags)
    assert set(host_tree(project)) == {"d", "d/a.c", "moved"}
    assert set(kinds(project)) == {"b.lock", "d/a.lock", "docs/x", "docs/moved", "moved"}


def test_restore_drops_changes_and_can_be_undone(project):
    project.write({"a": "1", "d/one": "1", "d/two": "2", "e/f": "3"})
    project.sh("echo 2 >a; rm -r d e; echo 4 >e; mkdir n; touch n/x stays")
    view = jail_tree(project)
    assert project.json("restore", "a", "d/one", "n")["restored"] == ["a", "d/one", "n/x"]
    assert project.sh("cat a d/*; ls") == "11a\nd\ne\nstays\n"
    assert "in place of e" in project.cordon("restore", "e/f", status=1).stderr
    project.cordon("restore", "typo", status=1)
    project.cordon("rollback")
    assert jail_tree(project) == view
    project.cordon("restore", ".")
    assert jail_tree(project) == host_tree(project)


def test_diff_against_another_box_and_its_exit_code(project):
    project.write({"a": "0\n", "b": "0\n"})
    project.sh("echo 1 >a; echo same >c")
    project.sh("echo 2 >a; echo 2 >b; echo same >c", "-b", "other")
    patch = project.cordon("diff", "--against", "other", "--exit-code", status=1).stdout
    assert "-2\n+1\n" in patch and "-2\n+0\n" in patch and "same" not in patch
    project.cordon("diff", "--against", "other", "--exit-code", "c")
    project.cordon("diff", "--against", "otter", "--exit-code", status=2)


def test_the_users_difftool_gets_both_sides(repo):
    repo.git("config", "diff.tool", "both")
    repo.git("config", "difftool.prompt", "false")
    repo.git("config", "difftool.both.cmd", 'cat "$LOCAL" "$REMOTE"')
    repo.sh("echo box >README; ln -s /etc/passwd link")
    assert repo.cordon("diff", "--tool").stdout == "hello\nbox\n/etc/passwd"


def test_undo_returns_a_hunk_whose_file_the_box_has_dropped_since(project):
    project.write({"long": numbered()})
    project.sh("sed -i '1s/.*/a/;30s/.*/b/' long")
    project.cordon("apply", "-p", input="y\nn\n")
    project.cordon("restore", "long")
    project.cordon("apply", "--undo")
    assert project.read("long") == numbered() and project.sh("head -n 1 long") == "a\n"
