"""Commits made in the jail reach the host; `apply --branch` commits the box's own hunks."""

import json

import pytest
from support.project import tree
from support.review import add_submodule, on_terminal

LINES = "".join(f"{n}\n" for n in range(1, 21))
COMMIT = "echo box >>README; echo new >new; git add -A; git commit -q -m 'From the box'"


def subjects(repo, ref="HEAD", **options):
    return repo.git("log", "--format=%s", ref, **options).splitlines()


def own_refs(repo, **options):
    return repo.git("for-each-ref", "--format=%(refname)", "refs/cordon", **options).split()


def assert_clean(repo, **options):
    assert repo.git("status", "--short", **options) == ""
    repo.git("fsck", "--strict", **options)


def test_commits_are_listed_and_fast_forwarded(repo):
    repo.sh(COMMIT)
    assert "From the box" in repo.cordon("status").stdout
    (commit,) = repo.json("status")["commits"]
    assert (commit["subject"], commit["ref"]) == ("From the box", "refs/heads/main")
    before = tree(repo.root)
    repo.cordon("apply", "--dry-run")
    assert tree(repo.root) == before
    assert "went onto main" in repo.cordon("apply").stderr
    assert repo.git("rev-parse", "HEAD").strip() == commit["id"]
    assert_clean(repo)
    assert repo.json("status")["commits"] == []
    repo.write({"later": "host\n"})
    repo.commit("Later")
    assert repo.sh("git status --short; git log --format=%s -1") == "Later\n"


def test_undo_takes_the_commits_back_into_the_box(repo):
    repo.sh(COMMIT)
    repo.cordon("apply")
    repo.cordon("apply", "--undo")
    assert subjects(repo) == ["Start"]
    assert_clean(repo)
    assert repo.sh("git status --short; git log --format=%s") == "From the box\nStart\n"
    repo.cordon("apply")
    assert subjects(repo) == ["From the box", "Start"]


def test_undo_leaves_a_branch_that_has_moved_on(repo):
    repo.sh(COMMIT)
    repo.cordon("apply")
    repo.git("commit", "-q", "--allow-empty", "-m", "Later")
    assert "git revert" in repo.cordon("apply", "--undo", status=1).stderr
    assert_clean(repo)
    repo.cordon("apply", "--undo", ".")
    assert repo.read("README") == "hello\n"
    assert subjects(repo) == ["Later", "From the box", "Start"]


def test_a_commit_without_file_changes_is_applied(repo):
    repo.write({"README": "the user's\n"})
    repo.sh("git commit -q -a -m 'From the box'")
    repo.cordon("apply")
    assert subjects(repo) == ["From the box", "Start"]
    assert_clean(repo)


@pytest.mark.parametrize(
    ("script", "host", "reason"),
    [
        (
            "echo x >.envrc; " + COMMIT + "; git rm -q .envrc; git commit -qm Gone",
            [],
            "held file .envrc",
        ),
        (
            "mkdir hooks; echo x >hooks/pre-commit; " + COMMIT,
            ["config", "core.hooksPath", "hooks"],
            "held file hooks/",
        ),
        ("git switch -q --detach; " + COMMIT, [], "detached HEAD"),
        ("git switch -q -c v1; " + COMMIT, ["tag", "v1"], "v1 exists"),
        (
            "git update-index --cacheinfo 100644,$(echo stale | git hash-object -w --stdin),README;"
            "git commit -q -m 'From the box'",
            [],
            "files leave alone",
        ),
    ],
)
def test_commits_that_cannot_go_onto_the_branch_get_their_own_ref(repo, script, host, reason):
    repo.sh(script)
    if host:
        repo.git(*host)
    head = repo.git("rev-parse", "HEAD")
    assert reason in repo.cordon("apply").stderr
    assert repo.git("rev-parse", "HEAD") == head
    (ref,) = own_refs(repo)
    assert "From the box" in subjects(repo, ref)
    assert repo.git("diff", "--cached") == ""
    repo.cordon("apply", "--undo")
    assert own_refs(repo) == []


def test_staged_work_on_the_host_is_kept(repo):
    repo.write({"README": "staged\n", "src/main.c": "staged too\n"})
    repo.git("add", "-A")
    repo.sh("echo box >>README; git commit -q -m 'From the box' README")
    assert "staged" in repo.cordon("apply").stderr
    assert repo.git("show", ":README") == "staged\n"


def test_a_new_branch_keeps_its_name(repo):
    repo.sh("git switch -q -c fix/parser; " + COMMIT)
    assert "new branch fix/parser" in repo.cordon("apply").stderr
    assert subjects(repo, "fix/parser") == ["From the box", "Start"]
    assert repo.git("branch", "--show-current") == "main\n"


def test_an_apply_of_paths_leaves_the_commits(repo):
    repo.sh(COMMIT)
    assert "keeps its 1 commit" in repo.cordon("apply", "new").stderr
    assert subjects(repo) == ["Start"]
    repo.cordon("apply")
    assert subjects(repo) == ["From the box", "Start"]
    assert_clean(repo)


def test_a_commit_that_git_would_not_fetch_stops_the_apply(repo):
    repo.sh(
        "echo x >new; blob=$(git hash-object -w new);"
        'tree=$(printf "100644 blob $blob\\t.git\\n" | git mktree);'
        "git update-ref HEAD $(git commit-tree -p HEAD -m Bad $tree)"
    )
    assert "hasDotgit" in repo.cordon("apply", status=1).stderr
    assert subjects(repo) == ["Start"] and not (repo.root / "new").exists()
    repo.cordon("apply", ".")
    assert repo.read("new") == "x\n"


def test_no_hook_runs_on_the_host(repo):
    mark = repo.scratch / "ran"
    for name in ("reference-transaction", "post-index-change"):
        repo.write({f".git/hooks/{name}": f"#!/bin/sh\ntouch {mark} 2>/dev/null\nexit 0\n"})
        (repo.root / ".git/hooks" / name).chmod(0o755)
    repo.sh(COMMIT)
    repo.cordon("apply", "--branch")
    repo.cordon("apply")
    assert not mark.exists()
    repo.git("branch", "shows-that-they-work")
    assert mark.exists()


@pytest.fixture(params=["sha256", "worktree", "sparse", "detached", "unborn", "submodule"])
def layout(request, project):
    """The folder to work in, for each kind of repository."""
    kind = request.param
    project.git(
        "init", "-q", "-b", "main", *(["--object-format=sha256"] if kind == "sha256" else [])
    )
    project.write({"README": "hello\n", "far/away": "away\n"})
    if kind == "unborn":
        return project.root
    project.commit("Start")
    if kind == "worktree":
        project.git("worktree", "add", "-q", "-b", "side", project.home / "linked")
        return project.home / "linked"
    if kind == "submodule":
        return add_submodule(project)
    if kind == "sparse":
        project.git("sparse-checkout", "set", "--sparse-index", "src")
    if kind == "detached":
        project.git("switch", "-q", "--detach")
    return project.root


def test_commits_in_every_layout(project, layout):
    project.sh(COMMIT, cwd=layout)
    project.cordon("apply", cwd=layout)
    assert subjects(project, cwd=layout)[0] == "From the box"
    assert_clean(project, cwd=layout)
    assert project.git("show", "HEAD:far/away", cwd=layout) == "away\n"


def test_branch_in_every_layout(project, layout):
    project.sh("echo new >new", cwd=layout)
    project.cordon("apply", "--branch=result", "-m", "Done", cwd=layout)
    shown = project.git("show", "--format=%s", "--name-status", "result", cwd=layout)
    assert shown == "Done\n\nA\tnew\n"


def test_commits_in_a_submodule_come_along(repo):
    repo.git("clone", "-q", ".", repo.scratch / "library")
    repo.git(
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "-q",
        repo.scratch / "library",
        "lib",
    )
    repo.commit("Submodule")
    repo.sh(f"(cd lib; {COMMIT}); git commit -q -a -m Bump")
    repo.cordon("apply")
    assert (
        subjects(repo)[0] == "Bump" and subjects(repo, cwd=repo.root / "lib")[0] == "From the box"
    )
    assert_clean(repo)


def test_branch_holds_the_boxs_hunks_and_none_of_the_users(repo):
    repo.write({"numbers": LINES, "doomed": "x\n", ".gitignore": "*.o\n"})
    repo.commit("Numbers")
    repo.write(
        {"numbers": LINES.replace("19\n", "user\n"), "untracked": "user\n", "README": "user\n"}
    )
    repo.git("add", "README")
    repo.sh(
        "sed -i 's/^2$/box/' numbers; rm doomed; ln -s numbers link; chmod +x src/main.c;"
        "echo x >a.o; echo x >.envrc; echo new >'odd\nname'"
    )
    files, index = tree(repo.root, skip=[".git"]), (repo.root / ".git/index").read_bytes()
    branch = repo.json("apply", "--branch")["branch"]
    assert branch.startswith("agent/task-")
    assert tree(repo.root, skip=[".git"]) == files
    assert (repo.root / ".git/index").read_bytes() == index
    touched = repo.git("diff", "--name-status", "-z", "--no-renames", "HEAD", branch).split("\0")
    assert touched[:-1] == [
        "D",
        "doomed",
        "A",
        "link",
        "M",
        "numbers",
        "A",
        "odd\nname",
        "M",
        "src/main.c",
    ]
    assert repo.git("show", f"{branch}:numbers") == LINES.replace("\n2\n", "\nbox\n")
    assert repo.json("status")["changes"]


def test_branch_refuses_hunks_that_rest_on_uncommitted_work(repo):
    repo.write({"README": "user\n"})
    repo.sh("sed -i s/user/box/ README; echo new >new")
    said = repo.cordon("apply", "--branch=b", status=1).stderr
    assert "README" in said and "--take-box" in said
    repo.cordon("apply", "--branch=without", "--keep-host")
    repo.cordon("apply", "--branch=with", "--take-box")
    assert repo.git("show", "without:README", "with:README") == "hello\nbox\n"
    assert "already a branch" in repo.cordon("apply", "--branch=with", status=1).stderr
    assert "name of a branch" in repo.cordon("apply", "--branch=a..b", status=2).stderr


def test_branch_leaves_uncommitted_work_out_of_a_moved_file(repo):
    repo.write({"numbers": LINES})
    repo.commit("Numbers")
    repo.write({"numbers": LINES.replace("19\n", "user\n"), "notes": "the user's notes\n"})
    repo.sh("mv numbers moved; sed -i 's/^2$/box/' moved; mv notes moved-notes")
    assert "moved-notes" in repo.cordon("apply", "--branch=b", status=1).stderr
    repo.cordon("apply", "--branch=b", "--keep-host")
    assert repo.git("ls-tree", "--name-only", "b").split() == ["README", "moved", "src"]
    assert repo.git("show", "b:moved") == LINES.replace("\n2\n", "\nbox\n")


def test_branch_does_not_delete_what_the_box_never_saw(repo):
    repo.write({"src/main.c": "uncommitted\n"})
    repo.sh("rm README src/main.c")
    repo.write({"README": "later\n"})
    repo.git("commit", "-q", "-m", "Later", "README")
    assert "README" in repo.cordon("apply", "--branch=b", status=1).stderr
    repo.cordon("apply", "--branch=b", "--keep-host")
    assert repo.git("ls-tree", "--name-only", "b") == "README\n"


def test_files_can_be_applied_after_the_host_pruned_what_the_commits_rest_on(repo):
    repo.sh(COMMIT)
    repo.git("commit", "-q", "--amend", "-m", "Amended")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "-q", "--prune=now")
    assert "cannot read the box's commits" in repo.cordon("status").stderr
    repo.cordon("apply")
    assert repo.read("new") == "new\n"
    assert repo.sh("git log --format=%s") == "Amended\n"
    assert "commits that could not be applied" in on_terminal(repo, b"n\n", "discard", status=1)


def test_branch_converts_line_endings_as_git_would(repo):
    repo.write({".gitattributes": "*.txt text eol=crlf\n", "a.txt": LINES.replace("\n", "\r\n")})
    repo.commit("Text")
    repo.sh("sed -i 's/^2\r$/box\r/' a.txt")
    repo.cordon("apply", "--branch=b")
    assert repo.git("show", "b:a.txt", text=False) == LINES.replace("\n2\n", "\nbox\n").encode()


def test_branch_takes_its_name_and_message_from_the_agents_task(repo):
    repo.sh("echo new >new")
    (box,) = repo.state.glob("workspaces/*/boxes/default")
    summary = "Mend the parser.\nIt lost the \x1b[1mlast day."
    repo.write({"agent/task.json": json.dumps({"id": "abc123", "summary": summary})}, box)
    repo.cordon("apply", "--branch")
    message = repo.git("log", "-1", "--format=%B", "agent/task-abc123")
    assert message == "Mend the parser.\n\nIt lost the \\x1b[1mlast day.\n\n"


def test_a_branch_above_or_below_the_name_is_in_the_way(repo):
    repo.git("branch", "agent")
    repo.git("branch", "topic/one")
    repo.sh("echo new >new")
    for name, rival in (("agent/mine", "agent"), ("topic", "topic/one")):
        refusal = repo.cordon("apply", f"--branch={name}", "--dry-run", status=1).stderr
        assert f"beside the branch '{rival}'" in refusal
    assert "--branch=NAME" in repo.cordon("apply", "--branch", "topic/two", status=1).stderr
    repo.cordon("apply", "--branch=topic/two")
    assert repo.json("apply", "--branch")["branch"].startswith("agent-task-")

    repo.sh(f"git switch -q -c later; {COMMIT}")
    repo.git("branch", "later/on")
    assert "beside the host's branch later/on" in repo.cordon("apply").stderr
    assert subjects(repo, *own_refs(repo))[0] == "From the box"


def test_branch_needs_a_repository(project):
    project.sh("echo new >new")
    assert "needs a git repository" in project.cordon("apply", "--branch", status=1).stderr


@pytest.fixture
def verify(repo):
    """Lets a script mend the check, and has the box verified."""
    repo.write({"check": "sh ./fix\n"})
    repo.commit("Check")

    def run(script):
        repo.sh(script)
        repo.cordon("verify", "--verify", "sh check")

    return run


def test_a_verified_box_gets_no_branch_that_fails_its_checks(repo, verify):
    repo.write({"helper": "true\n"})
    verify("echo '. ./helper' >fix")
    assert "it fails where" in repo.cordon("apply", "--branch=b", status=1).stderr
    assert repo.git("branch", "--list", "b") == ""
    repo.commit("Helper")
    repo.cordon("apply", "--branch=b")
    assert subjects(repo, "b")[:2] == ["Add fix", "Helper"]


def test_a_verified_box_gets_no_branch_that_lacks_a_held_file(repo, verify):
    verify("echo true >fix; echo 'repos: []' >.pre-commit-config.yaml")
    assert "held file .pre-commit" in repo.cordon("apply", "--branch=b", status=1).stderr
    repo.cordon("apply", "--branch=part", "fix")
    repo.cordon("apply", "--branch=b", "--held")
    assert repo.git("diff", "--name-only", "part", "b") == ".pre-commit-config.yaml\n"


def test_a_branchs_message_has_the_task_the_summary_and_the_change(repo):
    repo.sh("echo new >new; rm README")
    (box,) = repo.state.glob("workspaces/*/boxes/default")
    task = {"id": "abc", "summary": "Done."}
    state = {"instructions": ["Replace the README\r\nIt is stale."]}
    repo.write(
        {"agent/task.json": json.dumps(task), "agent/abc/state.json": json.dumps(state)}, box
    )
    repo.cordon("apply", "--branch=b")
    assert repo.git("log", "-1", "--format=%B", "b") == (
        "Replace the README\n\nIt is stale.\n\nDone.\n\n* remove README\n* add new\n\n"
    )
