"""A commit, pull or branch switch on the host never makes a later commit in the box revert it."""

import json
import signal

import pytest
from support.processes import sleepers, unique_seconds
from support.project import wait_for
from support.review import add_submodule, finish_busy, start_unwatched

LINES = "".join(f"{n}\n" for n in range(1, 21))


@pytest.fixture
def repo(repo):
    repo.write({"numbers": LINES})
    repo.commit("Numbers")
    return repo


def host_commits(repo, files, root=None):
    repo.write(files, root)
    repo.git("add", *files, cwd=root or repo.root)
    repo.git("commit", "-q", "-m", "Host", "--", *files, cwd=root or repo.root)


def commit_inside(repo, flags="-a", **options):
    """Commits in the jail, and returns the lines that the commit added and removed."""
    shown = repo.sh(f"git commit -q {flags} -m Box; git show --format= -U0", **options)
    return [line for line in shown.splitlines() if line[0] in "+-" and line[1] not in "+-"]


def test_a_stale_index_gives_way_and_staged_work_stays(repo):
    repo.sh("echo staged >new; git add new")
    host_commits(repo, {"README": "host\n", "added": "host\n"})
    assert repo.sh("git status --short") == "A  new\n"
    assert commit_inside(repo, "") == ["+staged"]
    assert repo.sh("git log --format=%s -2") == "Box\nHost\n"


def test_staged_work_stays_while_the_host_has_its_index_locked(repo):
    repo.sh("echo staged >new; git add new")
    host_commits(repo, {"README": "host\n"})
    repo.write({".git/index.lock": ""})
    assert repo.sh("git status --short") == "A  new\n"


def test_a_host_commit_to_a_file_that_the_box_changed_is_merged_in(repo):
    repo.sh("sed -i 's/^2$/box/' numbers; git add numbers")
    host_commits(repo, {"numbers": LINES.replace("19\n", "host\n")})
    assert commit_inside(repo) == ["-2", "+box"]
    repo.cordon("apply")
    assert repo.read("numbers") == LINES.replace("19\n", "host\n").replace("\n2\n", "\nbox\n")
    assert repo.git("status", "--short") == ""


@pytest.mark.parametrize("box", ["sed -i 's/^2$/box/' numbers", "rm numbers"])
def test_in_a_conflict_the_box_stays_on_its_commit(repo, box):
    start = repo.git("rev-parse", "HEAD")
    repo.sh(box)
    host_commits(repo, {"numbers": LINES.replace("\n2\n", "\nhost\n")})
    result = repo.cordon("run", "git", "rev-parse", "HEAD")
    assert result.stdout == start and "both it and the box changed numbers" in result.stderr
    assert "-host" not in commit_inside(repo)


@pytest.mark.parametrize("runs_again", [False, True])
def test_what_was_merged_in_does_not_become_the_boxs_own(repo, runs_again):
    repo.git("switch", "-q", "-c", "feature")
    (repo.root / "numbers").chmod(0o755)
    host_commits(repo, {"numbers": LINES.replace("19\n", "feature\n")})
    repo.git("switch", "-q", "main")
    repo.sh("sed -i 's/^2$/box/' numbers")
    repo.git("switch", "-q", "feature")
    assert "feature" in repo.sh("test -x numbers; cat numbers")
    repo.git("switch", "-q", "main")
    if runs_again:
        assert "feature" not in repo.sh("cat numbers")
    repo.cordon("apply")
    assert repo.read("numbers") == LINES.replace("\n2\n", "\nbox\n")
    assert repo.git("diff", "--summary") == ""


def test_the_host_may_change_again_what_was_merged_in(repo):
    repo.sh("sed -i 's/^2$/box/' numbers; chmod 444 numbers")
    host_commits(repo, {"numbers": LINES.replace("19\n", "first\n")})
    assert "first" in repo.sh("cat numbers")
    host_commits(repo, {"numbers": LINES.replace("19\n", "second\n")})
    repo.cordon("apply")
    assert repo.read("numbers") == LINES.replace("19\n", "second\n").replace("\n2\n", "\nbox\n")


@pytest.mark.parametrize(
    ("name", "box"),
    [
        ("numbers", "git stash -q"),
        ("numbers", "git checkout -q .; sed -i 's/^2$/box/' numbers"),
        ("untracked", "git clean -qf"),
    ],
)
@pytest.mark.parametrize("saved_again", [False, True])
def test_work_that_the_box_put_aside_and_the_host_then_committed(repo, name, box, saved_again):
    files = {name: LINES.replace("19\n", "host\n")}
    repo.write(files)
    repo.sh(box)
    repo.write(files if saved_again else {})
    repo.commit("Host")
    repo.sh("echo x >new; git add new")
    assert "-host" not in commit_inside(repo)


@pytest.mark.parametrize("saved_again", [False, True])
def test_work_that_the_box_built_on_and_the_host_then_committed(repo, saved_again):
    files = {"numbers": LINES.replace("19\n", "host\n")}
    repo.write(files)
    repo.sh("sed -i 's/^18$/box/' numbers")
    repo.write(files if saved_again else {})
    repo.commit("Host")
    assert commit_inside(repo) == ["-18", "+box"]
    assert repo.sh("git log --format=%s -2") == "Box\nHost\n"


def test_a_gc_inside_hides_neither_objects_nor_commits(repo):
    repo.write({f"many/{n}": f"{n}\n" for n in range(100)})
    repo.commit("Many")
    repo.sh("git gc -q; echo x >new; git add new")
    host_commits(repo, {f"many/{n}": f"host {n}\n" for n in range(100)})
    assert repo.sh("git fsck; git status --short; git log --format=%s -1") == "A  new\nHost\n"


def test_a_file_that_the_box_only_touched_shows_the_host_again(repo):
    repo.sh("touch README")
    repo.git("rm", "-q", "README")
    repo.git("commit", "-q", "-m", "Host")
    assert repo.sh("git status --short; ls") == "numbers\nsrc\n"


def test_what_the_user_had_staged_is_not_kept_for_the_box(repo):
    repo.write({"README": "draft\n"})
    repo.git("add", "README")
    repo.sh("echo x >new; git add new")
    repo.git("reset", "-q", "--hard")
    assert commit_inside(repo, "") == ["+x"]


def test_a_branch_switch_is_followed(repo):
    repo.git("switch", "-q", "-c", "feature")
    host_commits(repo, {"feature": "host\n"})
    repo.git("switch", "-q", "main")
    repo.sh("echo x >new; git add new")
    repo.git("switch", "-q", "feature")
    assert commit_inside(repo) == ["+x"]
    assert repo.sh("git branch --show-current") == "feature\n"


def test_a_box_with_commits_stays_on_its_branch(repo):
    repo.sh("echo 1 >one; git add one; git commit -q -m One")
    repo.git("switch", "-q", "-c", "feature")
    host_commits(repo, {"feature": "host\n"})
    repo.sh("echo 2 >two; git add two")
    assert commit_inside(repo, "") == ["+2"]
    assert repo.sh("git branch --show-current; git log --format=%s -2") == "main\nBox\nOne\n"


def test_a_pull_is_followed_with_packed_refs(repo):
    upstream = repo.scratch / "upstream"
    repo.git("clone", "-q", ".", upstream)
    host_commits(repo, {"pulled": "host\n"}, upstream)
    repo.git("pack-refs", "--all")
    repo.sh("echo x >new; git add new")
    repo.git("pull", "-q", upstream, "main")
    repo.git("pack-refs", "--all")
    assert commit_inside(repo) == ["+x"]


def test_an_old_snapshot_follows_the_host_too(repo):
    repo.sh("echo x >new; git add new")
    repo.cordon("snapshot", "old")
    host_commits(repo, {"README": "host\n"})
    repo.sh("echo later >later")
    repo.cordon("rollback", "old")
    assert commit_inside(repo) == ["+x"]


def test_a_rollback_remembers_which_commit_was_followed(repo):
    repo.git("switch", "-q", "-c", "feature")
    host_commits(repo, {"numbers": LINES.replace("19\n", "host\n")})
    repo.sh("sed -i 's/^2$/box/' numbers")
    repo.git("switch", "-q", "main")
    repo.sh("echo x >new")
    repo.cordon("rollback")
    repo.git("switch", "-q", "feature")
    assert commit_inside(repo) == ["-2", "+box"]


def test_following_is_no_step_to_undo(repo):
    repo.sh("echo x >new; git add new")
    host_commits(repo, {"README": "host\n"})
    repo.sh("true")
    repo.cordon("rollback")
    assert repo.json("status")["changes"] == []


def test_a_linked_worktree_follows(repo):
    linked = repo.home / "linked"
    repo.git("worktree", "add", "-q", "-b", "side", linked)
    repo.sh("echo x >new; git add new", cwd=linked)
    host_commits(repo, {"README": "host\n"}, linked)
    assert commit_inside(repo, cwd=linked) == ["+x"]


def test_a_submodule_follows(repo):
    add_submodule(repo)
    repo.commit("Submodule")
    repo.sh("cd lib; echo x >new; git add new")
    host_commits(repo, {"README": "host\n"}, repo.root / "lib")
    assert repo.sh("cd lib; git status --short") == "A  new\n"


def test_nothing_of_the_hosts_git_shows_until_the_box_follows(repo):
    look = "git for-each-ref; git symbolic-ref HEAD; git ls-files --stage; git stash list"
    before = repo.sh(look)
    process = start_unwatched(repo, "", f"{look}; git commit -q --allow-empty -m Box")
    repo.git("switch", "-q", "-c", "feature")
    host_commits(repo, {"added": "host\n"})
    repo.write({"README": "draft\n"})
    repo.host("sh", "-ec", "git stash -q; git tag v1; git pack-refs --all; touch .git/index.lock")
    assert process.communicate("\n")[0] == before and process.returncode == 0


def test_what_the_box_took_back_after_an_apply_stays_so_when_the_host_commits_it(repo):
    repo.sh("echo draft | tee README >added")
    repo.cordon("apply")
    repo.sh("git checkout -q README; rm added")
    repo.commit("Drafts")
    assert repo.sh("git log -1 --format=%s; git status --short") == "Drafts\n M README\n D added\n"


def test_a_box_that_is_held_back_keeps_what_it_has_applied(repo):
    repo.sh("echo box >added")
    repo.cordon("apply")
    repo.sh("echo own >own; git add own; git commit -q -m Box")
    repo.commit("Applied")
    assert repo.sh("git log -1 --format=%s; cat added") == "Box\nbox\n"


def test_a_box_with_commits_gets_the_hosts_other_refs(repo):
    repo.sh("git commit -q --allow-empty -m Box; git pack-refs --all")
    host_commits(repo, {"added": "host\n"})
    repo.git("tag", "v1")
    script = "git log -1 --format=%s; git log -1 --format=%s v1; git rebase -q host/main; ls added"
    assert repo.sh(script) == "Box\nHost\nadded\n"


def test_a_box_that_stayed_behind_follows_once_it_can(repo):
    repo.sh("sed -i 's/^2$/box/' numbers")
    host_commits(repo, {"numbers": LINES.replace("\n2\n", "\nhost\n"), "added": "host\n"})
    assert repo.sh("git status --short; git checkout -q .") == " M numbers\n"
    assert repo.sh("git status --short; git log -1 --format=%s; cat added") == "Host\nhost\n"
    assert repo.json("status")["changes"] == []


def test_trying_again_in_vain_adds_no_snapshot(repo):
    repo.sh("sed -i 's/^2$/box/' numbers")
    host_commits(repo, {"numbers": LINES.replace("\n2\n", "\nhost\n"), "added": "host\n"})
    repo.sh("true")
    before = repo.json("log")
    repo.sh("true")
    assert repo.json("log") == before


def test_a_detached_box_does_not_undo_the_hosts_detached_commits(repo):
    repo.sh("git commit -q --allow-empty -m Box")
    repo.git("switch", "-q", "--detach")
    host_commits(repo, {"added": "host\n"})
    repo.sh("git switch -q --detach")
    repo.cordon("apply")
    assert "Host" in repo.git("log", "--format=%s") and repo.read("added") == "host\n"


def test_a_step_that_fails_half_way_moves_nothing(repo):
    start = repo.git("rev-parse", "HEAD")
    repo.sh("sed -i 's/^2$/box/' numbers; touch .git/refs/heads/main.lock")
    host_commits(repo, {"numbers": LINES.replace("19\n", "host\n")})
    result = repo.cordon("run", "sh", "-c", "git rev-parse HEAD; grep host numbers; git status -s")
    assert result.stdout == start + " M numbers\n" and "main.lock" in result.stderr


def test_ctrl_c_stops_the_step_and_leaves_the_box_whole(repo):
    repo.write({".gitattributes": "numbers filter=slow\n"})
    repo.commit("Filter")
    repo.sh("sed -i 's/^2$/box/' numbers")
    host_commits(repo, {"numbers": LINES.replace("19\n", "host\n")})
    seconds = unique_seconds()
    repo.git("config", "filter.slow.smudge", f"sleep {seconds}")
    process = repo.start("run", "true")
    wait_for(lambda: sleepers(seconds))
    process.send_signal(signal.SIGINT)
    assert process.wait() in (-signal.SIGINT, 128 + signal.SIGINT)
    wait_for(lambda: not sleepers(seconds))
    repo.git("config", "--unset", "filter.slow.smudge")
    assert commit_inside(repo) == ["-2", "+box"]
    assert repo.sh("git log --format=%s -2") == "Box\nHost\n"


def test_a_hidden_git_folder_stays_hidden(repo):
    assert repo.sh("ls -A") != repo.sh("ls -A", "--hide", ".git") == "README\nnumbers\nsrc\n"


def as_format_1(repo, commit):
    """Gives each line of the box's journal the note that format 1 had."""
    (journal,) = repo.state.glob("workspaces/*/boxes/default/journal")
    note = f"84222325 0 {commit.strip()} refs/heads/main\n"
    lines = [{**json.loads(line), "note": note} for line in journal.read_text().splitlines()]
    journal.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))


@pytest.mark.parametrize("script", ["git add new", "git add new; git commit -qm Box"])
@pytest.mark.parametrize("has_run_since", [False, True])
def test_a_box_of_format_1_follows(repo, script, has_run_since):
    start = repo.git("rev-parse", "HEAD")
    repo.sh(f"echo x >new; {script}")
    host_commits(repo, {"README": "host\n"})
    is_noted = has_run_since and "commit" in script
    as_format_1(repo, repo.git("rev-parse", "HEAD") if is_noted else start)
    repo.sh("git add -A; git diff --cached --quiet || git commit -qm Box")
    repo.cordon("apply")
    assert repo.git("log", "-2", "--format=%s", "--name-only").split() == [
        *("Box", "new", "Host", "README")
    ]
    assert repo.git("status", "--short") == ""


def test_a_prune_in_the_box_does_not_hide_what_the_host_committed_meanwhile(repo):
    process = start_unwatched(repo, "echo x >new; git add new", "git gc -q --prune=now")
    host_commits(repo, {"README": "host\n"})
    repo.git("gc", "-q")
    finish_busy(process)
    assert (
        repo.sh("git fsck --no-dangling; git status -s; git log -1 --format=%s") == "A  new\nHost\n"
    )


def test_an_apply_of_format_1_can_be_undone(repo):
    old = repo.git("rev-parse", "HEAD").strip()
    new = repo.sh("echo x >new; git add new; git commit -qm Box; git rev-parse HEAD").strip()
    repo.cordon("apply")
    repo.sh("true")
    as_format_1(repo, new)
    (record,) = repo.state.glob("workspaces/*/applies/1/done")
    move = {"repository": "", "ref": "refs/heads/main", "aside": f"refs/cordon/main-{new[:7]}"}
    move |= {"old": old, "new": new, "index_from": old, "commits": 1, "reason": None}
    forget = [".git/index", ".git/refs/heads", ".git/refs/heads/main"]
    plan = {"moves": [move], "volume": "workspace", "snapshot": 1, "forget": forget}
    record.write_text(json.dumps({**json.loads(record.read_text()), "commits": plan}))
    repo.cordon("apply", "--undo")
    assert repo.git("rev-parse", "HEAD").strip() == old and repo.git("status", "--short") == ""
    repo.cordon("apply")
    assert repo.git("rev-parse", "HEAD").strip() == new and repo.git("status", "--short") == ""
