"""Credentials are found by name and content, in the workspace, toolchains and git's files."""

import os
import socket
import time
from pathlib import Path

import pytest
from support.agent import run_agent, sh
from support.policy import readable, shown, write_policy, write_program
from support.project import need, wait_for

NEW_GIT = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"), "git")
WORD = "hunter22"
GITHUB = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2"
PRIVATE_KEY = "-----BEGIN " + f"PRIVATE KEY-----\n{WORD}\n-----END PRIVATE KEY-----\n"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"
SEARCH = f"grep -rlas -e {WORD} -e {GITHUB}"


def reasons(project, *flags, **options):
    paths = shown(project, *flags, **options)["plan"]["paths"]
    prefix = f"{project.root}/"
    return {p["path"].removeprefix(prefix): p["reason"] for p in paths if p["kind"] == "hidden"}


def hidden(project):
    return {path for path in reasons(project) if not path.startswith("/")}


def with_path(*folders):
    return {"PATH": ":".join([*map(str, folders), "/usr/bin", "/bin"])}


def test_names_and_contents_mark_credentials_and_the_rest_stays(repo):
    named = ["secrets.yml", "server.pem", ".dev.vars", "config/master.key", ".npmrc", "a/b/.ENV"]
    named += ["infra/prod.tfvars", "gcp-credentials.json.bak", "secrets/db", "api_key.txt"]
    named += ["#.env#", ".env copy", "pgpass.conf", "env.production"]
    secret = dict.fromkeys(named, WORD) | {
        "notes.md": f"Use {GITHUB}.",
        "deploy/host": PRIVATE_KEY,
        "config/database.yml": f"production:\r\n  password: {WORD}\r\n",
        "windows.ini": f"password={WORD}".encode("utf-16"),
        "long.log": "." * 5_000_000 + GITHUB,
        ".conf.swp": f"b0VIM 9.0\0\0\0{GITHUB}",
        "intended.txt": GITHUB,
    }
    plain = {"ca.pem": CERTIFICATE, "src/token.c": "int token;", "src/secrets.py": "import os"}
    plain |= {".env.example": "TOKEN=changeme", "notes.txt": "Buy milk.", "id_rsa.pub": "ssh-rsa A"}
    repo.write({"tests/key.pem": PRIVATE_KEY, ".gitignore": "*.yml\n*.key\n"})
    repo.commit("Track a fixture")
    repo.write(secret | plain)
    repo.git("add", "-N", "intended.txt")
    assert readable(repo, [*secret, *plain, "tests/key.pem"]) == {*plain, "tests/key.pem"}
    assert readable(repo, secret, "--show", "**") == set(secret)
    why = reasons(repo)
    assert why["notes.md"] == "it holds a GitHub token" and "name" in why["secrets.yml"]
    assert "deploy/host (it holds a private key)" in repo.cordon("policy", "show").stdout


def test_dependencies_and_build_outputs_are_spared_unless_git_tracks_the_folder(repo):
    repo.write({"out/main.c": "", "package.json": "{}", "tests/server.key": PRIVATE_KEY})
    repo.commit("Keep sources in a folder with a build's name")
    spared = ["node_modules/a/.env", "target/debug/key.pem", "py/test.key", "vendor/a/b/id_rsa"]
    spared += ["build/server.key", "dist/bundle.js", "vendor/a/b/c/.env", "vendor/a/secrets.yml"]
    secret = ["out/key.pem", "dist/.env", "src/build/a/b/notes", "build/id_ed25519", "dist/.npmrc"]
    secret += ["vendor/deploy.pem", "build/deploy.sh", ".next/standalone/apps/web/.env"]
    settings = {"target/classes/application-local.properties": f"db.password={WORD}"}
    repo.write(dict.fromkeys([*spared, *secret], PRIVATE_KEY) | {"py/pyvenv.cfg": ""} | settings)
    assert readable(repo, [*spared, *secret, *settings]) == set(spared)
    (repo.root / "id_ed25519").symlink_to("build/id_ed25519")
    repo.git("add", "id_ed25519")
    repo.write({"src/Makefile": "", "build/id_ed25519": PRIVATE_KEY})
    assert readable(repo, secret) == {"src/build/a/b/notes"}


def test_what_cannot_be_searched_is_hidden(repo):
    repo.write({"closed/.env": WORD, "notes": GITHUB})
    for name in ("closed", "notes"):
        (repo.root / name).chmod(0)
    script = f"chmod 700 closed notes 2>/dev/null || true; {SEARCH} . | wc -l"
    assert repo.sh(script, "--rm", "--show", "**") == "2\n"
    assert repo.sh(script, "--rm") == "0\n"


def test_the_cache_follows_every_change(repo):
    repo.write({"a/notes": "password: $VALUE22", "a/b/tracked.key": WORD})
    repo.git("add", "a/b")
    repo.sh("true")
    caches = repo.state / "cache/scans"

    def settle():
        """Files that have just changed are not cached."""
        time.sleep(0.03)
        hidden(repo)

    repo.write({".env": WORD})
    settle()
    before = (repo.root / "a/notes").stat()
    repo.write({"a/notes": f"password: {WORD}"})
    os.utime(repo.root / "a/notes", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert hidden(repo) == {".env", "a/notes"}
    settle()
    repo.git("rm", "-qr", "--cached", "a/b")
    repo.write({"a/notes": "nothing", "src/new/.env": WORD})
    assert hidden(repo) == {".env", "a/b/tracked.key", "src/new/.env"}
    settle()
    for path in caches.iterdir():
        path.write_bytes(path.read_bytes().replace(b".env", b".any"))
    assert hidden(repo) == {".env", "a/b/tracked.key", "src/new/.env"}


def test_a_hidden_file_is_no_change_is_not_overwritten_and_is_not_mapped(repo):
    content = f'def deploy_secretly():\n    return "{GITHUB}"\n'
    repo.write({"src/deploy.py": content})
    assert "deploy_secretly" in repo.cordon("map", "--show", "src").stdout
    assert "deploy" not in repo.cordon("map").stdout
    repo.sh("git clean -fdxq; echo NEW=1 >.env")
    assert [change["path"] for change in repo.json("status")["changes"]] == [".env"]
    repo.cordon("apply")
    assert repo.read(".env") == "NEW=1\n"
    repo.sh("echo mine >src/deploy.py")
    assert repo.cordon("apply", status=None).returncode != 0
    assert repo.read("src/deploy.py") == content


def test_a_model_gets_no_credential_and_learns_who_can_show_it(repo):
    repo.write({"config/master.key": WORD, "config/app.yml": "name: hunter"})
    run = run_agent(repo, [sh("grep -r hunter ."), sh("cat config/master.key"), "Done."])
    found, failed = run.answers[:2]
    assert "name: hunter" in found and WORD not in found
    assert "only the user can add --show config/master.key" in failed


class Shell:
    """A jail that stays up while the host saves files."""

    def __init__(self, project, *flags):
        self.process = project.start("run", *flags, "--", "sh")
        self.ask("true")

    def ask(self, script):
        self.process.stdin.write(f"echo $({script} 2>/dev/null)\n")
        self.process.stdin.flush()
        return self.process.stdout.readline().strip()

    def end(self):
        said = self.process.communicate()[1]
        assert self.process.returncode == 0, said


def test_the_usual_names_are_hidden_before_they_exist(repo):
    repo.write({"api/package.json": "{}"})
    shell = Shell(repo, "--show", ".env.local")
    repo.write(dict.fromkeys([".env", "api/.env", ".env.local", "plain"], WORD))
    assert shell.ask(f"{SEARCH} .env api/.env .env.local plain") == ".env.local plain"
    shell.end()


def test_what_the_host_saves_during_a_run_is_hidden(repo):
    repo.write({".cargo/env": ""}, repo.home)
    repo.write({"src/notes": "plain", "both": "host"})
    shell = Shell(repo)
    # A folder in use keeps the layers that it had.
    shell.process.stdin.write("cd src; echo box >../both\n")
    assert shell.ask("cat notes late.key") == "plain"
    repo.write({"src/notes": GITHUB, "src/late.key": WORD, "new/deep/.env": WORD, "both": GITHUB})
    repo.write({".cargo/credentials.toml": WORD}, repo.home)
    repo.git("remote", "add", "origin", f"https://me:{WORD}@example.org/a")
    repo.write({"zz.key": WORD})
    wait_for(lambda: shell.ask(f"{SEARCH} . ~ | sort; cat ../README") == "hello")
    assert shell.ask("cat ../both") == "box"
    shell.end()
    assert [change["path"] for change in repo.json("status")["changes"]] == ["both"]


def test_another_spelling_of_a_hidden_file_refuses_the_run(repo):
    """A hard link stands in for a file system that ignores case."""
    repo.write({"src/.env": WORD, "src/.ENV": "another file"})
    repo.sh("true")
    (repo.root / "src/.ENV").unlink()
    os.link(repo.root / "src/.env", repo.root / "src/.ENV")
    assert "letter case is ignored" in repo.cordon("run", "true", status=125).stderr
    assert repo.sh("cat src/.env", "--show", "src") == WORD


def test_toolchains_lose_their_credentials_and_go_on_working(project):
    activate = "miniconda3/envs/a/etc/conda/activate.d/keys.sh"
    files = {
        activate: f'if true; then\n  export HF_TOKEN="{WORD}"\nfi\nexport KEPT=yes\n',
        ".gradle/gradle.properties": f"githubPat={WORD}\nother={GITHUB}\nkept=1\n",
        ".m2/old/servers.xml": f"<password>{WORD}</password>",
        "bin/.env": WORD,
        "tools/id_ed25519": WORD,
    }
    project.write(files, project.home)
    write_program(project.home / "bin/deploy", f"TOKEN={GITHUB}\necho deployed")
    write_program(project.home / "dots/linked", f"TOKEN={GITHUB}\necho linked")
    (project.home / "bin/linked").symlink_to("../dots/linked")
    env = with_path(project.home / "bin", project.home / "tools")
    assert len(project.sh(f"{SEARCH} ~", "--show", "~/**", env=env).split()) == len(files) + 2
    script = f"{SEARCH} ~ || deploy; linked; . ~/{activate}; echo $KEPT; cat ~/.gradle/*"
    assert project.sh(script, env=env).split() == ["deployed", "linked", "yes", "kept=1"]


def test_a_folder_on_path_among_the_systems_is_searched_too(project):
    project.write({"opt/bin/.env": WORD, "opt/bin/plain": "x"}, project.scratch)
    files = [project.scratch / "opt/bin" / name for name in (".env", "plain")]
    policy = write_policy(project, "p.json", {"host": {"system": [f"{project.scratch}/opt"]}})
    env = with_path(files[0].parent)
    assert readable(project, files, "--policy", policy, env=env) == {str(files[1])}


@pytest.mark.parametrize("linked", [True, False])
def test_an_installation_shows_its_programs_and_no_socket(project, monkeypatch, linked):
    app = project.home / "apps/db"
    write_program(app / "bin/dbcli", 'cat "$(dirname "$(readlink -f "$0")")/../lib/driver"')
    private = ["data/table", "server.log", "etc/db.conf"]
    project.write(dict.fromkeys([*private, "lib/driver", "etc/npmrc"], "x\n"), app)
    stray = ["lib/.env", "lib/site.conf", "share/tool/.env", "share/tool/site.conf"]
    project.write(dict.fromkeys(stray, f"a={GITHUB}\n"), app)
    (project.home / ".local/bin").mkdir(parents=True)
    (project.home / ".local/bin/dbcli").symlink_to(app / "bin/dbcli")
    env = with_path(project.home / ".local/bin" if linked else app / "bin")
    assert project.sh("dbcli", env=env) == "x\n"
    script = f"cat {app}/lib/site.conf; {SEARCH} {app} | wc -l"
    assert project.sh(script, env=env) == "a=cordon-placeholder\n0\n"
    assert project.sh(script, "--show", app, env=env).endswith("\n4\n")
    files = [app / name for name in private]
    assert readable(project, [*files, app / "etc/npmrc"], env=env) == {str(app / "etc/npmrc")}
    assert len(readable(project, files, "--ro", app, env=env)) == len(files)
    monkeypatch.chdir(app / "lib")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("server")
        server.listen()
        code = "import socket; socket.socket(socket.AF_UNIX).connect('server')"
        argv = ["sh", "-c", f'cd {app}/lib && python3 -c "{code}"']
        project.cordon("run", "--ro", app, *argv, env=env)
        assert "refused" in project.cordon("run", *argv, env=env, status=1).stderr


def test_every_repository_shows_only_what_git_needs(repo):
    url = f"https://me:{WORD}@example.org/a"
    for place in ("vendor/owner/lib", "tools/clone"):
        repo.git("clone", "-q", ".", place)
    for tree in (repo.root, repo.root / "vendor/owner/lib", repo.root / "tools/clone"):
        env = {"GIT_REFLOG_ACTION": f"pull https://{WORD}@example.org/a"}
        repo.git("commit", "-qm", "Pulled", "--allow-empty", cwd=tree, env=env)
        repo.git("config", "http.proxy", f"me:{WORD}@proxy:3128", cwd=tree)
        repo.git("config", "sometool.login", WORD, cwd=tree)
        files = {"credentials": url, "config.bak": url, "lfs/logs/a": url, "tool/state": WORD}
        repo.write(files | {"hooks/pre-push": f"#!/bin/sh\ncurl {url}"}, tree / ".git")
    # The two reflogs of the workspace's own repository are always copies.
    assert len(repo.sh(f"{SEARCH} .", "--show", "**").split()) == 3 * 8 - 2
    assert repo.sh(f"{SEARCH} . || true") == ""
    script = "git commit -qm More --allow-empty; git fsck; git reflog --format=%gs | head -2"
    assert repo.sh(script) == "commit: More\npull https://example.org/a: Pulled\n"


@pytest.mark.parametrize("refs", ["loose", "packed", "reftable"])
def test_a_stash_with_untracked_files_stays_on_the_host(project, refs):
    if refs == "reftable":
        need("git", path=NEW_GIT / "bin")
        project.env["PATH"] = f"{NEW_GIT}/bin:{project.env['PATH']}"
    project.git("init", "-q", *["--ref-format=reftable"] * (refs == "reftable"))
    project.write({"README": "hello\n"})
    project.commit("Start")
    project.write({"README": "draft\n"})
    project.git("stash", "-q")
    assert project.sh("git show stash:README") == "draft\n"
    project.write({".env": WORD})
    project.git("stash", "-qu")
    if refs == "packed":
        project.git("pack-refs", "--all")
    assert project.sh("git stash list; git log --all --format=%s") == "Start\n"
    assert "no changes" in project.cordon("status").stderr
    script = "echo box >README; git stash -q; git stash list | wc -l; git stash pop -q"
    assert project.sh(script) == "1\n"
    project.cordon("apply")
    assert project.read("README") == "box\n" and project.git("show", "stash^3:.env") == WORD
    project.git("stash", "clear")
    env = {"GIT_REFLOG_ACTION": f"pull https://me:{WORD}@example.org/a"}
    project.git("commit", "-qam", "Pulled", env=env)
    assert WORD in project.git("reflog")
    logs = project.sh("git log -g --all --format=%gs; git log -1 --format=%s", "--rm")
    assert WORD not in logs and logs.endswith("Pulled\n")


def test_the_users_own_hooks_run_in_the_jail(repo):
    write_program(repo.home / ".gates/pre-commit", "echo refused >&2; exit 1")
    repo.git("config", "--global", "core.hooksPath", "~/.gates")
    argv = ["run", "git", "commit", "-m", "x", "--allow-empty"]
    assert "refused" in repo.cordon(*argv, status=1).stderr
