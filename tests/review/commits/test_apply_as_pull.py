"""After an apply the host looks as if the user had done the work there, and undo reverses that."""

import pytest
from support.project import tree
from support.review import finish_busy, numbered, start_unwatched

COMMIT = "echo box >>README; echo new >new; git add -A; git commit -q -m Box"
EDIT = "sed -i 's/^2$/box/' numbers"


@pytest.fixture
def repo(repo):
    repo.write({"numbers": numbered()})
    repo.commit("Numbers")
    return repo


def subjects(repo, *args):
    return repo.git("log", "--format=%s", *args).splitlines()


def state(repo):
    script = "git for-each-ref; git status --short --branch; git ls-files --stage"
    return repo.host("sh", "-ec", script).stdout, tree(repo.root, skip={".git"})


def apply_and_undo(repo, *flags):
    """Applies, checks that undo takes all of it back, and applies again."""
    before = state(repo)
    repo.cordon("apply", *flags)
    repo.cordon("apply", "--undo")
    assert state(repo) == before
    said = repo.cordon("apply", *flags).stderr
    repo.git("fsck", "--strict")
    return said


def follow_hints(repo, said):
    for line in said.splitlines():
        repo.host("sh", "-ec", line.partition("run: ")[2])


def host_commits(repo, files):
    repo.write(files)
    repo.commit("Host")


def test_a_host_commit_in_the_middle_of_a_command_is_kept(repo):
    repo.sh(EDIT)
    process = start_unwatched(repo, "", "git commit -q -a -m Box")
    host_commits(repo, {"numbers": numbered(line30="host")})
    finish_busy(process)
    apply_and_undo(repo)
    assert repo.git("show", "HEAD:numbers") == numbered(line2="box", line30="host")
    assert subjects(repo)[:2] == ["Box", "Host"] and repo.git("status", "--short") == ""


def test_a_file_that_both_sides_commit_during_one_command_is_merged(repo):
    process = start_unwatched(repo, EDIT, "git commit -q -a -m Box")
    host_commits(repo, {"numbers": numbered(line30="host")})
    finish_busy(process)
    repo.cordon("apply")
    assert repo.read("numbers") == numbered(line2="box", line30="host")
    assert repo.git("status", "--short") == ""


def test_a_branch_made_during_a_host_commit_does_not_touch_its_files(repo):
    process = start_unwatched(
        repo, "echo g >g; git add g", "git switch -qc feat; git commit -qm Box"
    )
    host_commits(repo, {"added": "host\n"})
    finish_busy(process)
    apply_and_undo(repo)
    repo.git("merge", "-q", "--no-edit", "feat")
    assert (repo.read("added"), repo.read("g")) == ("host\n", "g\n")


@pytest.mark.parametrize("script", ["git stash -q -u", "git clean -qfd; git reset -q --hard"])
def test_a_box_with_commits_does_not_take_the_hosts_for_its_own_changes(repo, script):
    repo.sh(COMMIT)
    (repo.root / "src/main.c").unlink()
    host_commits(repo, {"numbers": numbered(line30="host"), "more/added": "host\n"})
    assert repo.sh("git status --short; cat src/main.c").startswith("int main")
    repo.sh(script)
    assert {change["path"] for change in repo.json("status")["changes"]} == {"README", "new"}
    apply_and_undo(repo)
    assert repo.read("more/added") == "host\n" and not (repo.root / "src/main.c").exists()
    assert repo.git("status", "--short") == ""
    assert repo.sh("git status --short; git log -2 --format=%s") == "Box\nHost\n"


@pytest.mark.parametrize("swapper", ["host", "box"])
def test_files_and_folders_may_change_places(repo, swapper):
    swap = "git rm -qr src README; echo f >src; mkdir README; echo x >'README/o d\nd'; git add -A"
    scripts = dict.fromkeys(["host", "box"], EDIT) | {swapper: swap}
    repo.sh(scripts["box"] + "; git commit -qam Box")
    repo.host("sh", "-ec", scripts["host"] + "; git commit -qam Host")
    assert repo.sh("git status --short") == ""
    apply_and_undo(repo)
    assert subjects(repo)[:2] == ["Box", "Host"] and repo.git("status", "--short") == ""
    assert repo.sh("git status --short; cat src README/*") == "f\nx\n"


def test_an_edit_follows_the_hosts_rename(repo):
    repo.sh(f"{EDIT}; git commit -qam Box")
    repo.git("mv", "numbers", "renamed")
    repo.commit("Host")
    apply_and_undo(repo)
    assert repo.read("renamed") == numbered(line2="box") and repo.git("status", "--short") == ""


def test_what_the_host_amended_away_does_not_come_back(repo):
    repo.sh(COMMIT)
    repo.write({"numbers": "amended\n"})
    repo.git("commit", "-qa", "--amend", "-m", "Amended")
    repo.cordon("apply")
    assert subjects(repo) == ["Box", "Amended", "Start"] and repo.read("numbers") == "amended\n"


@pytest.mark.parametrize("how", ["setting", "tag"])
def test_commits_are_merged_where_a_rebase_would_be_wrong(repo, how):
    tip = repo.sh(f"{COMMIT}; {'git tag v1;' * (how == 'tag')} git rev-parse HEAD")
    if how == "setting":
        repo.git("config", "pull.rebase", "false")
    host_commits(repo, {"added": "host\n"})
    apply_and_undo(repo)
    assert repo.git("rev-parse", "HEAD^2") == tip and repo.git("status", "--short") == ""


def test_commits_in_conflict_can_be_rebased_in_the_box(repo):
    repo.sh(f"{EDIT}; git commit -qam Box")
    host_commits(repo, {"numbers": numbered(line2="host")})
    before = state(repo)
    assert "git rebase host/main" in repo.cordon("status").stdout
    assert "git rebase host/main" in repo.cordon("apply", status=1).stderr
    assert state(repo) == before
    repo.sh("git rebase -q -X theirs host/main")
    repo.cordon("apply")
    assert subjects(repo)[:2] == ["Box", "Host"] and repo.read("numbers") == numbered(line2="box")
    assert repo.git("status", "--short") == ""


def test_work_on_another_branch_leaves_the_work_tree_alone(repo):
    repo.sh(f"git switch -qc feat; {COMMIT}")
    apply_and_undo(repo)
    assert repo.git("status", "--short", "--branch") == "## main\n"
    repo.sh("echo more >>new; git commit -qam More; echo draft >>new")
    assert repo.json("status")["kept_uncommitted"] == ["new"]
    assert "git switch feat" in apply_and_undo(repo)
    assert subjects(repo, "feat")[:2] == ["More", "Box"] and subjects(repo)[0] == "Numbers"
    repo.git("switch", "-q", "feat")
    repo.cordon("apply")
    assert repo.git("status", "--short") == " M new\n" and repo.read("new") == "new\nmore\ndraft\n"


def test_a_branch_that_only_the_box_has_checked_out_follows_the_host(repo):
    repo.git("branch", "topic")
    repo.sh("git switch -q topic")
    repo.git("switch", "-q", "topic")
    host_commits(repo, {"added": "host\n"})
    repo.git("switch", "-q", "main")
    assert repo.sh("git status -sb; cat added") == "## topic\nhost\n"


@pytest.fixture
def topic(repo):
    repo.git("switch", "-qc", "topic")
    for name in ("one", "two"):
        repo.write({name: "topic\n"})
        repo.commit(name)
    repo.git("switch", "-q", "main")
    host_commits(repo, {"added": "host\n"})
    repo.git("switch", "-q", "topic")
    return repo


@pytest.mark.parametrize(
    ("script", "log"),
    [
        ("git rebase -q main", ["two", "one", "Host"]),
        ("git reset -q --soft HEAD~2; git commit -qm Both", ["Both", "Numbers", "Start"]),
    ],
)
def test_a_branch_that_the_box_rewrote_moves(topic, script, log):
    topic.sh(script)
    assert "in place of 2" in topic.cordon("status").stdout
    apply_and_undo(topic)
    assert subjects(topic)[:3] == log and topic.git("status", "--short") == ""
    assert topic.git("for-each-ref", "refs/cordon") == ""


def test_it_does_not_move_once_the_host_has(topic):
    topic.sh("git reset -q --soft HEAD~2; git commit -qm Both; " + COMMIT)
    host_commits(topic, {"later": "host\n"})
    topic.sh("true")
    said = topic.cordon("apply").stderr
    assert "the box rewrote commits that the host has built on" in said
    assert subjects(topic)[:2] == ["Host", "two"] and topic.git("status", "--short") == ""
    assert "Both" in subjects(topic, "--glob=refs/cordon")
    follow_hints(topic, said)
    assert subjects(topic)[:4] == ["Host", "Box", "Both", "Numbers"]
    assert "no changes" in topic.cordon("status").stderr


@pytest.mark.parametrize("comes_back", ["never", "at once", "later"])
def test_a_commit_that_swept_up_the_hosts_switch_reverts_nothing(topic, comes_back):
    topic.git("branch", "-qf", "main", "HEAD~")
    process = start_unwatched(topic, EDIT, "git commit -qam Box; echo done; read -r _")
    topic.git("switch", "-q", "main")
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "done\n"
    if comes_back == "at once":
        topic.git("switch", "-q", "topic")
    finish_busy(process)
    assert topic.sh("git show --format= --name-status") == "M\tnumbers\nD\ttwo\n"
    if comes_back == "later":
        topic.git("switch", "-q", "topic")
    assert "they change two" in topic.cordon("apply").stderr
    assert subjects(topic, "topic", "--")[0] == "two"


def test_a_file_that_the_box_only_untracked_stays_on_the_host(repo):
    repo.sh("git rm -q --cached numbers; git commit -qm Box")
    repo.cordon("apply")
    assert subjects(repo)[0] == "Box" and repo.git("status", "--short") == "?? numbers\n"


def test_status_says_which_branch_each_side_is_on(topic):
    topic.sh("git switch -q main")
    assert "the box is on main, and the host on topic" in topic.cordon("status").stdout
    report = topic.json("status")
    assert report["head"] == {"box": "refs/heads/main", "host": "refs/heads/topic"}
    assert report["changes"] == []
    before = state(topic)
    topic.cordon("apply")
    assert state(topic) == before and topic.sh("git status -sb; ls added") == "## main\nadded\n"


def test_tags_arrive_and_merged_branches_go(repo):
    repo.git("tag", "old")
    repo.git("branch", "merged")
    repo.git("branch", "unmerged", repo.git("commit-tree", "-m", "Mine", "HEAD^{tree}").strip())
    repo.sh(
        f"{COMMIT}; git tag light; git tag -am Note noted; git tag -f old;"
        "git branch -qD merged unmerged"
    )
    listed = repo.cordon("status").stdout
    assert "new tag light" in listed and "deleted branch merged" in listed
    said = apply_and_undo(repo)
    assert "git branch -D unmerged" in said and "another tag of that name" in said
    assert repo.git("tag", "--points-at", "HEAD").split() == ["light", "noted"]
    assert repo.git("branch", "--format=%(refname:short)").split() == ["main", "unmerged"]


def test_the_commands_that_apply_names_bring_notes_and_a_clashing_tag(repo):
    repo.sh(f"{COMMIT}; git notes add -m Remark; git tag v1")
    repo.git("tag", "v1")
    said = repo.cordon("apply").stderr
    follow_hints(repo, said)
    assert repo.git("notes", "show", "v1") == "Remark\n"


def test_a_branch_that_another_worktree_has_is_not_moved(repo):
    repo.git("worktree", "add", "-q", "-b", "side", repo.home / "linked")
    repo.sh("git update-ref refs/heads/side $(git commit-tree -p HEAD -m Box HEAD^{tree})")
    assert "another worktree" in repo.cordon("apply").stderr
    assert subjects(repo, "side")[0] == "Numbers"


@pytest.mark.parametrize(
    ("script", "key", "word"),
    [
        ("echo work >>README; git stash -q", "stashes", "stash@{0}"),
        ("git tag v1", "refs", "v1"),
        ("git branch empty", "refs", "empty"),
        ("git worktree add -q --detach ../wt; echo x >../wt/x", "worktrees", "/wt"),
    ],
)
def test_status_names_all_that_would_go_with_the_box(repo, script, key, word):
    repo.write({"README": "the user's\n"})
    repo.git("stash", "-q")
    repo.sh("git status")
    assert "no changes" in repo.cordon("status").stderr
    repo.sh(script)
    result = repo.cordon("status")
    assert word in result.stdout and "no changes" not in result.stderr
    assert len(repo.json("status")[key]) == 1


@pytest.mark.parametrize(
    ("script", "reason", "way_out"),
    [
        ("git merge other", "middle of a merge", "git merge --abort"),
        ("git rebase other", "middle of a rebase", "git rebase --abort"),
        ("git merge --squash other", "unresolved conflict in README", "git reset --merge"),
        ("git format-patch -1 --stdout other | git am -3", "middle of a git am", "git am --abort"),
        ("git sparse-checkout set none", "sparse checkout", "git sparse-checkout disable"),
    ],
)
def test_a_box_that_is_half_way_stops_the_apply(repo, script, reason, way_out):
    repo.git("switch", "-qc", "other")
    host_commits(repo, {"README": "other\n"})
    repo.git("switch", "-q", "main")
    repo.sh(f"{COMMIT}; {script} || true")
    before = state(repo)
    said = repo.cordon("apply", status=1).stderr
    assert reason in said and way_out in said and state(repo) == before
    repo.sh(way_out)
    repo.cordon("apply")
    assert subjects(repo)[0] == "Box" and repo.git("status", "--short") == ""


def test_a_branch_that_the_host_is_rebasing_waits(topic):
    topic.sh(COMMIT)
    topic.git("rebase", "-q", "--exec", "test -e two", "main", status=1)
    assert "middle of a rebase" in topic.cordon("apply").stderr
    topic.git("rebase", "--continue")
    topic.cordon("apply")
    assert subjects(topic)[:4] == ["Box", "two", "one", "Host"]
    assert topic.git("status", "--short") == ""


def test_the_box_can_resolve_the_hosts_merge(repo):
    repo.git("switch", "-qc", "other")
    host_commits(repo, {"README": "other\n"})
    repo.git("switch", "-q", "main")
    host_commits(repo, {"README": "main\n"})
    repo.sh("git update-index --force-write-index")
    repo.git("merge", "other", status=1)
    assert repo.sh("git status --short; test -e .git/MERGE_HEAD") == "UU README\n"
    repo.sh("echo both >README; git add README")
    repo.cordon("apply")
    assert repo.read("README") == "both\n"


def test_a_conflict_that_the_host_has_settled_does_not_stop_the_apply(repo):
    repo.write({"README": "stashed\n"})
    repo.git("stash", "-q")
    host_commits(repo, {"README": "main\n"})
    repo.git("stash", "pop", status=1)
    repo.sh("echo new >new; git add new")
    repo.git("checkout", "HEAD", "README")
    repo.cordon("apply")
    assert (repo.read("new"), repo.read("README")) == ("new\n", "main\n")


def test_a_locked_index_only_delays_an_apply_and_its_undo(repo):
    repo.sh(COMMIT)
    lock = repo.root / ".git/index.lock"
    for flags, subject in (([], "Box"), (["--undo"], "Numbers")):
        before = state(repo)
        lock.touch()
        assert "index.lock" in repo.cordon("apply", *flags, status=1).stderr
        lock.unlink()
        assert state(repo) == before
        repo.cordon("apply", *flags)
        assert subjects(repo)[0] == subject and repo.git("status", "--short") == ""


def test_undo_stages_again_what_the_commits_took_from_the_users_index(repo):
    repo.write({"mine": "staged\n", "README": "staged\n", "other": "staged\n"})
    repo.git("rm", "-q", "numbers")
    repo.git("add", "-A")
    repo.sh("git commit -qm Box mine README numbers")
    apply_and_undo(repo)
    assert repo.git("status", "--short") == "A  other\n"


def test_undo_returns_commits_to_a_box_that_has_run_since(repo):
    repo.sh(COMMIT)
    repo.cordon("apply")
    repo.sh("true")
    repo.cordon("apply", "--undo")
    assert repo.sh("git status --short; git log -1 --format=%s") == "Box\n"
    repo.cordon("apply")
    assert subjects(repo)[0] == "Box" and repo.git("status", "--short") == ""


def test_diff_shows_what_only_the_commits_bring(repo):
    repo.write({"notes": "private\n"})
    repo.sh(f"echo leak >brief; git add brief; git commit -qm Brief; git rm -q brief; {COMMIT}")
    patch = repo.cordon("diff").stdout
    assert "# +private\n" in patch and "# +leak\n" in patch and "# +new\n" not in patch
    repo.host("git", "apply", "--check", input=patch)


def test_a_branch_has_the_boxs_commits_and_then_the_rest(repo):
    repo.sh(f"{COMMIT}; echo more >>new; git commit -qam More")
    repo.cordon("apply", "--branch=two")
    assert subjects(repo, "two")[:3] == ["More", "Box", "Numbers"]
    repo.sh("echo draft >>new; rm numbers")
    host_commits(repo, {"added": "host\n"})
    repo.cordon("apply", "--branch=three")
    assert subjects(repo, "three")[:3] == ["Change new; remove numbers", "More", "Box"]
    assert repo.git("show", "three:new") == "new\nmore\ndraft\n"


def test_an_undo_after_a_discard_keeps_commits_and_tags_reachable(repo):
    repo.sh(f"{COMMIT}; git tag -am Note v1; git branch feat $(git commit-tree -m F HEAD^{{tree}})")
    repo.cordon("apply")
    applied = repo.git("for-each-ref", "refs/heads", "refs/tags")
    repo.cordon("discard")
    said = repo.cordon("apply", "--undo").stderr
    assert subjects(repo)[0] == "Numbers" and repo.git("tag") == ""
    assert len(repo.git("for-each-ref", "refs/cordon").splitlines()) == 3
    follow_hints(repo, said)
    assert repo.git("for-each-ref", "refs/heads", "refs/tags") == applied


def test_apply_says_what_does_not_arrive_as_the_box_has_it(repo):
    repo.git("config", "--global", "tag.gpgsign", "true")
    repo.sh(
        "git reset -q --hard HEAD~; git tag -am Note v1; git mv README READ;"
        "git rm -q --cached src/main.c; git worktree add -q .trees/f -b f"
    )
    said = repo.cordon("apply").stderr
    assert "which drops 1 commit;" in said and "does not sign the tag v1" in said
    assert "staged READ, README," in said and "stopped tracking src/main.c" in said
    assert not (repo.root / ".trees").exists()
