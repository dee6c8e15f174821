"""Secrets of the workspace and of its repository."""

import os

import pytest
from support.policy import planned, readable, write_policy

TOKEN = "s3cr3t"


def hidden(project, *flags, **options):
    prefix = f"{project.root}/"
    paths = planned(project, *flags, **options)
    return {
        p.removeprefix(prefix) for p, k in paths.items() if k == "hidden" and p.startswith(prefix)
    }


def test_untracked_env_files_do_not_exist(repo):
    repo.write({".env.test": "tracked"})
    repo.commit("Track one")
    names = [".env", ".env.local", ".env.test", ".env.example", "src/.env"]
    repo.write({name: TOKEN for name in names if name != ".env.test"})
    assert readable(repo, names) == {".env.test", ".env.example"}
    assert repo.sh("ls -A").split() == [".env.example", ".env.test", ".git", "README", "src"]
    assert repo.sh("git status --short") == "?? .env.example\n"
    assert readable(repo, names, "--show", "**/.env*") == set(names)
    assert repo.json("status")["changes"] == []


def test_env_is_hidden_outside_a_repository_but_a_folder_of_that_name_is_not(project):
    project.write({".env.local": TOKEN, ".env/pyvenv.cfg": "home"})
    assert readable(project, [".env.local", ".env/pyvenv.cfg"]) == {".env/pyvenv.cfg"}


def test_a_linked_env_file_is_hidden_with_its_untracked_target(repo):
    repo.write({"conf/dev": TOKEN})
    for name, target in [(".env", "conf/dev"), (".env.a", "README"), (".env.b", "/etc/passwd")]:
        (repo.root / name).symlink_to(target)
    assert readable(repo, [".env", "conf/dev", "README", "/etc/passwd"]) == {
        "README",
        "/etc/passwd",
    }


INDEXES = {
    "version 2": ([], [["update-index", "--index-version", "2"]]),
    "version 3": ([], [["update-index", "--skip-worktree", ".a/00"]]),
    "version 4": ([], [["update-index", "--index-version", "4"]]),
    "sha256": (["--object-format=sha256"], []),
    "split": ([], [["update-index", "--split-index"]]),
    "split, version 4, sha256": (
        ["--object-format=sha256"],
        [["update-index", "--index-version", "4"], ["update-index", "--split-index"]],
    ),
    "sparse": ([], [["sparse-checkout", "set", "--sparse-index", "src"]]),
}


@pytest.mark.parametrize("form", INDEXES)
def test_every_form_of_index_tells_what_is_tracked(folder, form):
    options, commands = INDEXES[form]
    folder.git("init", "-q", *options)
    folder.git("config", "splitIndex.maxPercentChange", "100")
    filler = [f".a/{n:02}" for n in range(150)] + [".b/" + "x" * 200, "src/x"]
    folder.write(dict.fromkeys([*filler, ".env.kept", ".env.changed", ".env.dropped"], "1"))
    folder.commit("Start")
    for command in commands:
        folder.git(*command)
    folder.write({".env": TOKEN, ".env.changed": "2", ".env.added": "1", ".env.kept2": TOKEN})
    folder.git("add", ".env.changed", ".env.added")
    folder.git("rm", "-q", "--cached", ".env.dropped")
    assert ("split" in form) == (b"link" in (folder.root / ".git/index").read_bytes())
    assert hidden(folder) == {".env", ".env.dropped", ".env.kept2"}


def test_a_damaged_index_hides_and_does_not_block(repo):
    repo.write({".env": TOKEN})
    repo.commit("Track it")
    assert hidden(repo) == set()
    index = repo.root / ".git/index"
    index.write_bytes(index.read_bytes()[:60])
    assert hidden(repo) == {".env"}
    index.unlink()
    os.mkfifo(index)
    assert hidden(repo) == {".env"}


def test_starting_a_jail_runs_no_git(repo):
    repo.write({".env": TOKEN, "bin/git": f"#!/bin/sh\necho >{repo.scratch}/ran\n"})
    (repo.root / "bin/git").chmod(0o755)
    env = {"PATH": f"{repo.root}/bin:/usr/bin:/bin"}
    repo.cordon("run", "true", env=env)
    assert not (repo.scratch / "ran").exists()
    repo.host("git", env=env)
    assert (repo.scratch / "ran").exists()


@pytest.mark.parametrize("policy", ["default", "strict", "agent"])
def test_every_policy_hides_at_any_depth(repo, policy):
    inner = repo.root / "vendor/lib"
    repo.write({".env": "tracked"}, inner)
    for command in (["init", "-q"], ["add", "."], ["remote", "add", "o", f"https://{TOKEN}@h/x"]):
        repo.git(*command, cwd=inner)
    secret = {"a/b/.env", "a/id_rsa", "vendor/lib/.env.local"}
    repo.write(dict.fromkeys([*secret, "a/.env.example", "a/node_modules/p/.env"], TOKEN))
    (repo.root / "loop").symlink_to(".")
    assert hidden(repo, "--policy", policy) == secret
    assert TOKEN not in repo.sh("cat vendor/lib/.git/config", "--policy", policy)
    assert "a/node_modules/p/.env" in hidden(
        repo, "--policy", policy, "--hide", "**/.env", "--show", "vendor"
    )


def test_hide_and_show(project):
    names = ["a.csv", "d/b.csv", "d/e/c.csv", "keys/private", "keys/public", "[id].js", "other"]
    project.write(dict.fromkeys(names, "x"))
    for flags, gone in [
        (["--hide", "*.csv"], {"a.csv"}),
        (["--hide", "**/*.csv"], {"a.csv", "d/b.csv", "d/e/c.csv"}),
        (["--hide", "./d/", "--hide", "keys/**"], {"d", "keys"}),
        (["--hide", "keys", "--show", "keys/public"], {"keys/private"}),
        (["--hide", f"{project.root}/other", "--hide", "~/project/[id].js"], {"other", "[id].js"}),
        (["-C", "d", "--hide", "../other", "--hide", "b.csv"], {"d/b.csv"}),
    ]:
        assert hidden(project, *flags) == gone, flags
    assert readable(project, names, "--hide", "d", "--hide", "keys", "--show", "keys/public") == {
        "a.csv",
        "keys/public",
        "[id].js",
        "other",
    }


def test_a_flag_that_hides_beats_a_file_that_shows(folder):
    folder.write({".env": TOKEN})
    file = write_policy(folder, "p.json", {"show": [".env*"]})
    assert hidden(folder, "--policy", file) == set()
    assert hidden(folder, "--policy", file, "--hide", ".env") == {".env"}


def test_a_flag_counts_from_the_current_folder_and_from_the_top(repo):
    repo.write({"x": "1", "src/x": "1", "y": "1"})
    assert hidden(repo, "-C", "src", "--hide", "x", "--hide", "../y") == {"x", "src/x", "y"}


def test_hiding_a_tracked_file_is_refused_unless_the_repository_goes_too(repo):
    for glob in ("README", "src"):
        said = repo.cordon("run", "--hide", glob, "true", status=125).stderr
        assert "git tracks it" in said and glob in said
    assert repo.sh("ls -A", "--hide", "README", "--hide", ".git") == "src\n"


def test_hide_untracked_spares_the_tracked_files_in_a_folder(repo):
    repo.write({"src/notes": TOKEN, "private/x": TOKEN})
    file = write_policy(repo, "p.json", {"hide_untracked": ["src/", "private/"]})
    assert hidden(repo, "--policy", file) == {"src/notes", "private"}
    assert repo.sh("git status --short", "--policy", file) == ""


def add_credentials(project, **options):
    for key, value in {
        "remote.a.url": f"https://me:{TOKEN}@example.org/a.git",
        "remote.a.pushurl": f"https://{TOKEN}@example.org/a.git",
        "remote.b.url": "ssh://git@example.org/b.git",
        "http.https://example.org/.extraheader": f"AUTHORIZATION: basic {TOKEN}",
        f"url.https://x:{TOKEN}@example.org/.insteadOf": "gh:",
        "credential.helper": f"!f() {{ echo password={TOKEN}; }}; f",
        "sendemail.smtpPass": TOKEN,
        "alias.odd": ' a "b" \\ # c;\td ',
    }.items():
        project.git("config", key, value, **options)


def test_git_config_is_shown_without_credentials(repo):
    add_credentials(repo)
    repo.git("config", "include.path", "more")
    repo.write({".git/more": f"[github]\ntoken = {TOKEN}\nuser = me\n# was https://{TOKEN}@h/\n"})
    before = repo.read(".git/config")
    assert repo.sh(f"grep -rl {TOKEN} .git || true") == ""
    inside = dict(line.split("=", 1) for line in repo.sh("git config -l").splitlines())
    assert inside["remote.a.url"] == inside["remote.a.pushurl"] == "https://example.org/a.git"
    assert inside["remote.b.url"] == "ssh://git@example.org/b.git"
    assert inside["alias.odd"] == ' a "b" \\ # c;\td '
    assert inside["github.user"] == "me"
    assert TOKEN in repo.sh("cat .git/config", "--show", ".git/config")
    repo.sh("git config a.b c; echo x >new")
    repo.cordon("apply")
    assert repo.read(".git/config") == before


def test_a_repository_that_signs_can_still_commit(repo):
    repo.git("config", "commit.gpgsign", "true")
    assert repo.sh("git commit -q --allow-empty -m x; git log -1 --format=%an") == "Test\n"


def add_submodule(repo):
    origin = repo.scratch / "origin"
    repo.git("clone", "-q", ".", origin)
    repo.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", origin, "deps/lib")
    add_credentials(repo, cwd=repo.root / "deps/lib")
    return repo.root / "deps/lib"


def test_submodules_are_scrubbed_and_work_as_workspaces(repo):
    module = add_submodule(repo)
    config = repo.root / ".git/modules/deps/lib/config"
    assert TOKEN in config.read_text()
    assert repo.sh(f"grep -rl {TOKEN} .git || true; git -C deps/lib status -s") == ""
    inside = repo.sh(f"git commit -q --allow-empty -m x; cat {config}", cwd=module)
    assert "example.org" in inside and TOKEN not in inside
    assert readable(repo, [repo.root / "README", repo.root / ".git/config"], cwd=module) == set()


def test_a_linked_worktree_gets_its_repository_copy_on_write(repo):
    add_credentials(repo)
    tree = repo.home / "tree"
    repo.git("worktree", "add", "-q", tree)
    repo.write({".env.test": "tracked"}, tree)
    repo.git("add", ".", cwd=tree)
    repo.write({".env": TOKEN}, tree)
    inside = repo.sh(
        "git commit -qm inside; git log -1 --format=%s; ls -A; git config -l", cwd=tree
    )
    assert inside.startswith("inside\n.env.test\n.git\n") and TOKEN not in inside
    assert "inside" not in repo.git("log", "--all")
    assert readable(repo, [repo.root / "README"], cwd=tree) == set()


def test_the_other_worktrees_in_a_bare_repository_stay_out(repo):
    bare = repo.home / "bare.git"
    repo.git("clone", "-q", "--bare", ".", bare)
    for name in ("one", "two"):
        repo.git("worktree", "add", "-q", name, cwd=bare)
    files = [bare / "one/README", bare / "two/README", bare / "HEAD"]
    assert readable(repo, files, cwd=bare / "one") == {str(files[0]), str(files[2])}


@pytest.mark.parametrize(
    "pointer", ["gitdir", "link", "commondir", "alternates", "config", "modules"]
)
def test_git_pointers_never_widen_the_mounts(project, pointer):
    other = project.home / "other"
    project.git("init", "-q", other)
    project.git("config", "remote.a.url", f"https://u:p@{TOKEN}.example.org/", cwd=other)
    git = project.root / ".git"
    if pointer == "gitdir":
        git.write_text(f"gitdir: {other}/.git\n")
    elif pointer == "link":
        git.symlink_to(other / ".git")
    else:
        project.git("init", "-q")
        if pointer in ("config", "modules"):
            (git / pointer).unlink(missing_ok=True)
            (git / pointer).symlink_to(other / (".git/config" if pointer == "config" else ""))
        else:
            name = "commondir" if pointer == "commondir" else "objects/info/alternates"
            (git / name).write_text(f"{other}/.git\n")
    assert not [path for path in planned(project) if path.startswith(str(other))]
    script = f"cat {other}/.git/config .git/config .git/modules/.git/config 2>&1 || true"
    assert TOKEN not in project.sh(script)
    assert TOKEN in project.sh(script, "--ro", other)
