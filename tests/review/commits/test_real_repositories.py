"""LFS, filters, signatures, submodules, linked worktrees and reftable."""

import os
from pathlib import Path

import pytest
from support.project import need
from support.review import add_submodule, finish_busy, start_busy

NEW_GIT = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"), "git")
COMMIT = "echo box >>README; echo new >new; git add -A; git commit -q -m Box"
FILE_URLS = "git -c protocol.file.allow=always"


def subjects(repo, *args, **options):
    return repo.git("log", "--format=%s", *args, **options).splitlines()


@pytest.fixture
def lfs(repo):
    need("git-lfs")
    repo.git("lfs", "install", "--skip-repo")
    repo.git("lfs", "track", "*.bin")
    repo.commit("Track")
    repo.sh(
        "echo first >a.bin; git add .; git commit -qm One; echo second >a.bin; git commit -qam Two"
    )
    return repo


@pytest.mark.parametrize(("flags", "ref"), [([], "main"), (["--branch=b"], "b")])
def test_lfs_objects_come_with_their_commits(lfs, flags, ref):
    lfs.cordon("apply", *flags)
    assert lfs.git("status", "--short") == ""
    lfs.cordon("discard")
    lfs.git("checkout", "-q", f"{ref}~1")
    assert lfs.read("a.bin") == "first\n"


def test_an_lfs_object_with_other_content_stops_the_apply(lfs):
    lfs.sh("f=$(grep -rl first .git/lfs/objects); rm -f $f; echo forged >$f")
    assert "LFS object" in lfs.cordon("apply", status=1).stderr
    assert subjects(lfs)[0] == "Track" and not (lfs.root / "a.bin").exists()
    kept = [path for path in (lfs.root / ".git/lfs").rglob("*") if path.is_file()]
    assert b"forged\n" not in map(Path.read_bytes, kept)


@pytest.mark.parametrize("scope", ["--global", "--local"])
def test_a_clean_filter_runs_or_the_commit_is_set_aside(repo, scope):
    for key, value in {"clean": "base64", "smudge": "base64 -d", "required": "true"}.items():
        repo.git("config", scope, f"filter.hide.{key}", value)
    repo.write({".gitattributes": "*.key filter=hide\n"})
    repo.commit("Filter")
    repo.sh("echo plain >a.key; git add a.key; git commit -qm Box")
    said = repo.cordon("apply").stderr
    if scope == "--global":
        assert "filter 'hide'" in said and subjects(repo)[0] == "Filter"
        repo.commit("Host")
    assert repo.git("show", "HEAD:a.key") == "cGxhaW4K\n"


@pytest.fixture
def signer(repo):
    need("ssh-keygen")
    key = repo.home / ".ssh/signing"
    key.parent.mkdir()
    repo.host("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    allowed = repo.scratch / "allowed"
    allowed.write_text("test@example.org " + key.with_suffix(".pub").read_text())
    repo.git("config", "--global", "gpg.format", "ssh")
    repo.git("config", "--global", "user.signingKey", key)
    repo.git("config", "--global", "gpg.ssh.allowedSignersFile", allowed)
    return repo


def signatures(repo, ref):
    return repo.git("log", "--format=%G? %an %s", ref).splitlines()


def test_commits_are_signed_on_the_host(signer):
    signer.git("config", "--global", "commit.gpgsign", "true")
    signer.sh(
        f"test ! -e ~/.ssh/signing; git switch -qc feat; {COMMIT} --author='Guest <g@example.org>';"
        "git tag -am Note v1"
    )
    signer.cordon("apply")
    signer.sh("git commit -q --allow-empty -m More")
    signer.cordon("apply")
    assert signatures(signer, "feat") == ["G Test More", "G Guest Box", "N Test Start"]
    assert signer.git("rev-parse", "v1^{}") == signer.git("rev-parse", "feat~1")
    assert signer.json("status")["refs"] == []


@pytest.mark.parametrize(("flags", "ref"), [([], "main"), (["--branch=b"], "b")])
def test_sign_asks_for_it(signer, flags, ref):
    signer.sh(f"{COMMIT}; echo draft >draft")
    signer.cordon("apply", "--sign", *flags)
    assert {line[0] for line in signatures(signer, ref)[:-1]} == {"G"}


def test_a_key_that_fails_stops_the_apply(signer):
    signer.git("config", "--global", "user.signingKey", "/nonexistent")
    signer.sh(COMMIT)
    assert "cannot sign" in signer.cordon("apply", "--sign", status=1).stderr
    assert subjects(signer) == ["Start"] and not (signer.root / "new").exists()


def test_the_users_global_hooks_run_in_the_jail(repo):
    repo.write({".gates/pre-commit": "#!/bin/sh\necho refused >&2; exit 1\n"}, repo.home)
    (repo.home / ".gates/pre-commit").chmod(0o755)
    repo.git("config", "--global", "core.hooksPath", "~/.gates")
    assert "refused" in repo.cordon("run", "sh", "-ec", COMMIT, status=1).stderr


def assert_works(repo, folder):
    assert repo.git("status", "--short") == repo.git("status", "--short", cwd=folder) == ""
    assert repo.git("submodule", "status")[0] == " "
    assert subjects(repo, cwd=folder)[-1] == "Start"
    repo.git("fsck", cwd=folder)


@pytest.mark.parametrize("how", ["update", "add"])
def test_a_submodule_that_the_box_checked_out_works_on_the_host(repo, how):
    library = repo.scratch / "library"
    if how == "update":
        add_submodule(repo)
        repo.commit("Submodule")
        repo.git("clone", "-q", ".", repo.home / "fresh")
        repo.root = repo.home / "fresh"
        repo.sh(f"{FILE_URLS} submodule update -q --init", "--ro", library)
    else:
        repo.git("clone", "-q", ".", library)
        repo.sh(f"{FILE_URLS} submodule add -q {library} lib; git commit -qm Add", "--ro", library)
    repo.cordon("apply", "--held")
    assert_works(repo, repo.root / "lib")
    assert repo.sh("git status --short; git -C lib log --format=%s") == "Start\n"
    repo.cordon("apply", "--undo")
    assert repo.git("status", "--short") == "" and not (repo.root / "lib/README").exists()
    repo.cordon("apply")
    assert not (repo.root / "lib/README").exists()
    repo.cordon("apply", "--held")
    assert_works(repo, repo.root / "lib")


def test_a_submodule_that_the_box_moved_is_refused(repo):
    add_submodule(repo)
    repo.commit("Submodule")
    repo.sh("git mv lib moved; git commit -qm Move")
    assert "moved the submodule lib" in repo.cordon("apply", "--held", status=1).stderr
    assert_works(repo, repo.root / "lib")


def test_a_submodules_head_goes_where_the_box_put_it(repo):
    library = add_submodule(repo)
    repo.commit("Submodule")
    script = (
        "git switch -q --detach; echo 2 >README; git commit -qam Two; git tag v2; git switch -q -"
    )
    repo.host("sh", "-ec", script, cwd=library)
    repo.sh("git -C lib checkout -q v2; git commit -qam Bump")
    repo.cordon("apply")
    assert subjects(repo, cwd=library)[0] == "Two"
    assert_works(repo, library)
    repo.cordon("apply", "--undo")
    assert repo.git("branch", "--show-current", cwd=library) == "main\n"
    assert_works(repo, library)


def test_a_worktree_that_the_box_made_in_the_project_stays_there(repo):
    repo.sh(f"git worktree add -q inner; cd inner; {COMMIT}")
    assert "other worktree" in repo.cordon("apply", "--held").stderr
    assert subjects(repo, "inner")[0] == "Box" and not (repo.root / "inner").exists()


def test_commits_survive_a_move_of_the_main_checkout(repo):
    linked = repo.home / "linked"
    repo.git("worktree", "add", "-q", "-b", "side", linked)
    repo.sh(COMMIT, cwd=linked)
    repo.root = repo.root.rename(repo.home / "moved")
    repo.git("worktree", "repair")
    assert "Box" in repo.cordon("status", cwd=linked).stdout
    repo.cordon("apply", cwd=linked)
    assert subjects(repo, "side")[0] == "Box" and repo.git("status", "--short", cwd=linked) == ""


def test_reftable_with_the_users_own_git(project):
    need("git", path=NEW_GIT / "bin")
    project.env["PATH"] = f"{NEW_GIT}/bin:{project.env['PATH']}"
    project.write({"README": "hello\n"})
    project.git("init", "-q", "-b", "main", "--ref-format=reftable")
    project.commit("Start")
    process = start_busy(
        project, "echo new >new; git add new", "git commit -qm Box; git branch b HEAD~"
    )
    project.write({"added": "host\n"})
    project.commit("Host")
    project.git("pack-refs")
    finish_busy(process)
    assert project.sh("git status --short; git log --format=%s") == "Box\nStart\n"
    project.cordon("apply", "--branch=copy")
    project.cordon("apply")
    assert subjects(project) == ["Box", "Host", "Start"] and subjects(project, "b") == ["Start"]
    assert project.git("status", "--short") == ""
    assert project.sh("git status --short; git log -2 --format=%s") == "Box\nHost\n"
