"""What a jail sees of the home, the environment, and the paths that the user names."""

import socket

import pytest
from support.policy import overlays, planned, readable, write_policy, write_program
from support.project import tree

TOKEN = "s3cr3t"
CREDENTIALS = [
    ".ssh/id_ed25519",
    ".gnupg/secring.gpg",
    ".aws/credentials",
    ".config/gcloud/credentials.db",
    ".kube/config",
    ".docker/config.json",
    ".netrc",
    ".git-credentials",
    ".pypirc",
    ".mozilla/firefox/logins.json",
    ".config/google-chrome/Cookies",
    ".local/share/keyrings/login.keyring",
    ".cargo/credentials.toml",
    ".m2/settings-security.xml",
]


def with_path(*folders):
    return {"PATH": ":".join([*map(str, folders), "/usr/bin", "/bin"])}


def in_home(project, names):
    project.write(dict.fromkeys(names, TOKEN), project.home)
    return [project.home / name for name in names]


def test_credentials_stay_out_even_when_the_whole_home_is_shown(project):
    files = in_home(project, [*CREDENTIALS, "notes.txt"])
    assert readable(project, files) == set()
    for flag in ("--ro", "--cow"):
        assert readable(project, files, flag, "~") == {str(files[-1])}
    assert readable(project, files, "--ro", "~", "--show", "~") == set(map(str, files))


def test_naming_a_credential_shows_just_that(project):
    files = in_home(project, [".ssh/known_hosts", ".ssh/id_rsa", ".aws/credentials"])
    for more in ([], ["--ro", "~"], ["--cow", "~"]):
        flags = ["--ro", "~/.ssh/known_hosts", "--ro", "~/.aws", *more]
        assert readable(project, files, *flags) == {str(files[0]), str(files[2])}


def test_credentials_are_hidden_wherever_their_links_lead(repo):
    repo.write({"ssh/config": "tracked"})
    repo.commit("Dotfiles")
    repo.write({"ssh/id_rsa": TOKEN})
    (repo.home / ".ssh").symlink_to("project/ssh")
    repo.write({"cargo/credentials.toml": TOKEN, "cargo/env": "x"}, repo.scratch)
    (repo.home / ".cargo").symlink_to(repo.scratch / "cargo")
    env = str(repo.home / ".cargo/env")
    files = ["ssh/config", "ssh/id_rsa", env, repo.scratch / "cargo/credentials.toml"]
    assert readable(repo, files) == {"ssh/config", env}


def test_agent_sockets_stay_out_of_a_shown_folder(project, monkeypatch):
    (project.home / "run").mkdir()
    monkeypatch.chdir(project.home / "run")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("agent")
        server.listen()
        code = "import socket; socket.socket(socket.AF_UNIX).connect('agent')"
        argv = ["run", "--ro", "~/run", "sh", "-c", f'cd ~/run && python3 -c "{code}"']
        project.cordon(*argv)
        project.cordon(*argv, env={"SSH_AUTH_SOCK": f"{project.home}/run/agent"}, status=1)


def test_settings_of_tools_arrive_without_credentials(project):
    files = {
        ".npmrc": f"registry=https://kept.example/\n//kept.example/:_authToken={TOKEN}\n",
        ".config/pip/pip.conf": f"[global]\nindex-url = https://u:{TOKEN}@kept.example/simple\n",
        ".cargo/config.toml": f'[registry]\nindex = "https://kept.example"\ntoken = "{TOKEN}"\n',
        ".gradle/gradle.properties": f"host=kept.example\nmavenPassword={TOKEN}\n",
        ".m2/settings.xml": f"<s><url>kept.example</url><password>{TOKEN}</password></s>",
    }
    project.write(files, project.home)
    inside = project.sh("cd; cat " + " ".join(files))
    assert inside.count("kept.example") == len(files) and TOKEN not in inside
    assert TOKEN in project.sh("cat ~/.npmrc", "--show", "~/.npmrc")
    assert TOKEN in project.sh("cat ~/.m2/settings.xml", "--show", "~/.m2/settings.xml")


def test_other_copies_of_maven_and_gradle_settings_hold_no_credentials(project):
    xml, lines = f"<s><password>{TOKEN}</password></s>", f'password = "{TOKEN}"\n'
    names = [".m2/settings-work.xml", ".m2/settings.xml.bak", "maven/conf/settings.xml"]
    names += [".m2/settings-security.xml", ".gradle/gradle.properties~", ".gradle/init.gradle.kts"]
    names += ["gradle/init.d/repo.gradle", "gradle/init.gradle"]
    project.write({name: xml if ".xml" in name else lines for name in names}, project.home)
    env = {"MAVEN_HOME": f"{project.home}/maven", "GRADLE_USER_HOME": f"{project.home}/gradle"}
    search = f"grep -rl {TOKEN} ~ || true"
    assert len(project.sh(search, "--show", "~/**", env=env).split()) == len(names)
    assert project.sh(search, env=env) == ""
    assert project.sh("ls ~/.m2; cat ~/.m2/*", env=env) == "settings-work.xml\n<s></s>"


def test_git_has_the_users_name_and_ignores_but_no_credentials(repo):
    files = {
        ".config/git/config": "[user]\nname = Overridden\n[init]\ndefaultBranch = trunk\n",
        ".config/git/ignore": "*.swp\n",
        ".gitconfig": f'[user]\nname = "Zoë O\'Neil"\nemail = home@example.org\n'
        f"[github]\ntoken = {TOKEN}\n[commit]\ngpgsign = true\n"
        '[includeIf "gitdir:~/project/"]\npath = work.inc\n'
        '[includeIf "gitdir:~/elsewhere/"]\npath = other.inc\n[include]\npath = loop.inc\n',
        "work.inc": "[user]\nemail = work@example.org\n",
        "other.inc": "[user]\nemail = other@example.org\n",
    }
    repo.write(files, repo.home)
    script = (
        "git var GIT_AUTHOR_IDENT | cut -d'>' -f1; git config init.defaultBranch; git status -s"
    )
    repo.write({"a.swp": ""})
    outside = repo.host("sh", "-c", script).stdout
    assert repo.sh(script) == outside == "Zoë O'Neil <work@example.org\ntrunk\n"
    repo.write({"loop.inc": "[include]\npath = loop.inc\n" * 9}, repo.home)
    settings = repo.sh("git commit -q --allow-empty -m x; git config -l")
    assert "core.checkstat=minimal" in settings and TOKEN not in settings


def test_a_linked_gitconfig_is_scrubbed_when_its_folder_is_shown(project):
    project.write({"dots/git": f"[user]\nname = A\n[github]\ntoken = {TOKEN}\n"}, project.home)
    (project.home / ".gitconfig").unlink()
    (project.home / ".gitconfig").symlink_to("dots/git")
    inside = project.sh("git config -l; cat ~/dots/git", "--ro", "~")
    assert "checkstat" in inside and "name = A" in inside and TOKEN not in inside


def test_caches_are_writable_and_never_change_on_the_host(project):
    in_home(project, [".cache/uv/old", ".cache/go-build/old", "go/pkg/mod/old", ".cache/other/x"])
    before = tree(project.home, skip={".local"})
    project.sh(
        "cd; for d in .cache/uv .cache/go-build go/pkg/mod; do rm $d/old; echo 1 >$d/new; done"
    )
    project.sh("mkdir ~/.cache/fresh; echo x >made")
    assert project.sh("ls ~/.cache ~/.cache/uv | tail -n +2").split()[:3] == [
        "fresh",
        "go-build",
        "uv",
    ]
    assert project.sh("ls ~/go/pkg/mod") == "new\n"
    project.cordon("apply")
    (project.root / "made").unlink()
    assert tree(project.home, skip={".local"}) == before
    project.cordon("rollback", "base")
    assert project.sh("ls ~/go/pkg/mod") == "old\n"


def test_variables_move_toolchains_and_caches(project):
    project.write({"cargo/credentials.toml": TOKEN, "cargo/x": "x"}, project.scratch)
    env = {"CARGO_HOME": f"{project.scratch}/cargo", "XDG_CACHE_HOME": "/nowhere/cache"}
    script = "touch $CARGO_HOME/y; ls $CARGO_HOME; mkdir $XDG_CACHE_HOME/go-build"
    assert project.sh(script, env=env) == "x\ny\n"
    assert not (project.scratch / "cargo/y").exists()


def test_programs_on_path_work_with_their_installations_and_link_targets(project):
    home = project.home
    write_program(home / "sdk/v1/bin/sdk", 'cat "${0%/*}/../lib/data"')
    write_program(home / "apps/app/bin/app", 'cat "$(dirname "$(readlink -f "$0")")/../lib/data"')
    write_program(home / "checkout/bin/tool", "echo tool")
    write_program(home / "Downloads/single", "echo single")
    project.write({"sdk/v1/lib/data": "sdk\n", "apps/app/lib/data": "app\n"}, home)
    private = in_home(
        project, ["checkout/lib/x", "checkout/.git/HEAD", "Downloads/tax.pdf", "sdk/x"]
    )
    (home / "sdk/current").symlink_to("v1")
    local = home / ".local/bin"
    local.mkdir(parents=True)
    for name, target in {
        "app": "../../apps/app/bin/app",
        "single": home / "Downloads/single",
        "dangling": "../nowhere",
        "loop": "./loop",
    }.items():
        (local / name).symlink_to(target)
    env = with_path(
        local, home / "sdk/current/bin/", home / "checkout/bin", home / "missing", "", "."
    )
    assert project.sh("sdk; app; tool; single", env=env) == "sdk\napp\ntool\nsingle\n"
    assert readable(project, private, env=env) == set()
    assert overlays(project, env=env) == {".local/bin", "sdk/v1", "checkout/bin"}


def test_nested_toolchains_share_one_overlay(project):
    in_home(project, [".pyenv/shims/x", ".pyenv/bin/x", ".pyenv/versions/3/pyvenv.cfg"])
    root = project.home / ".pyenv"
    env = {**with_path(root / "shims", root / "bin"), "PYENV_ROOT": str(root)}
    assert overlays(project, env={**env, "VIRTUAL_ENV": f"{root}/versions/3"}) == {".pyenv"}


def test_no_variable_shows_the_home_or_a_general_folder(project):
    files = in_home(
        project, ["notes", ".local/lib/x", ".local/bin/x", ".local/share/app/db", ".ssh/bin/x"]
    )
    home = project.home
    env = with_path(home, home / ".local", home / ".local/bin", home / ".ssh/bin", home / "..")
    env |= {"CARGO_HOME": str(home), "GOROOT": "/", "JAVA_HOME": "/usr", "TERMINFO": str(home)}
    env["CORDON_STATE_DIR"] = str(project.scratch / "state")
    assert readable(project, files, env=env) == {str(files[1]), str(files[2])}


def test_a_workspace_inside_a_toolchain(project):
    in_home(project, [".pyenv/version", ".pyenv/plugins/mine/file", ".pyenv/plugins/mine/.env"])
    options = {"cwd": project.home / ".pyenv/plugins/mine"}
    assert project.sh("ls -A; echo x >new; echo x >../../version", **options) == "file\n"
    assert [change["path"] for change in project.json("status", **options)["changes"]] == ["new"]


def test_links_in_the_project_never_widen_the_view(project):
    (secret,) = in_home(project, ["private/bin/x"])
    (token,) = in_home(project, [".cargo/credentials.toml"])
    (project.root / "bin").symlink_to(secret.parent)
    (project.root / "docs").symlink_to(token.parent)
    (project.root / "tools").mkdir()
    (project.root / "tools/x").symlink_to(secret)
    secret.chmod(0o755)
    env = {
        **with_path(project.root / "bin", project.root / "tools"),
        "VIRTUAL_ENV": f"{project.root}/bin",
    }
    assert (
        readable(project, [secret, token], "--show", "docs", "--show", "docs/*", env=env) == set()
    )
    assert (
        "link in the workspace" in project.cordon("run", "--ro", "bin", "true", status=125).stderr
    )
    assert readable(project, [secret], env=with_path(secret.parent)) == {str(secret)}


def test_strict_shows_no_toolchain_and_little_of_etc(repo):
    files = [*in_home(repo, [".cargo/bin/x", ".npmrc"]), "/etc/shells"]
    env = with_path(repo.home / ".cargo/bin")
    assert readable(repo, files, env=env) == set(map(str, files))
    assert readable(repo, files, "--policy", "strict", env=env) == set()
    # The jail gives a name to ids that have none.
    names = repo.host("sh", "-c", "id -un; id -gn", status=None).stdout.split()
    expected = ["user" if name.isdigit() else name for name in names] + ["Test", "built"]
    script = "id -un; id -gn; git config user.name; cc src/main.c -o a && ./a && echo built"
    assert repo.sh(script, "--policy", "strict").split() == expected


def test_ro_and_cow(project):
    project.write(
        {"a/f": "a\n", "b/f": "b\n", "b/inner/f": "i\n", "single": "s\n"}, project.scratch
    )
    project.write({"frozen/f": "w\n"})
    project.write({".toolrc": "rc\n"}, project.home)
    flags = ["--ro", "../../a", "--cow", "../../b", "--ro", "../../b/inner", "--ro", "../../single"]
    flags += ["--ro", "frozen", "--cow", "~/.toolrc"]
    before = tree(project.scratch, skip={"home/.local"})
    names = "../../a/f ../../b/f ../../b/inner/f ../../single frozen/f ~/.toolrc"
    script = f"for f in {names}; do echo more >>$f || true; done 2>/dev/null; cat {names}"
    assert project.sh(script, *flags).split() == ["a", "b", "more", "i", "s", "w", "rc", "more"]
    assert project.sh("cat ../../b/f", *flags) == "b\nmore\n"
    assert tree(project.scratch, skip={"home/.local"}) == before


@pytest.mark.parametrize("flag", ["--ro", "--cow"])
def test_a_folder_around_the_state_is_shown_without_it(project, flag):
    files = in_home(project, [".local/share/app/db", ".local/state/app/log", ".local/file"])
    project.sh("echo x >made")
    listing = f"ls -A {project.state} 2>/dev/null || true"
    assert readable(project, files, flag, "~/.local") == set(map(str, files))
    assert project.sh(listing, flag, "~/.local", "--show", "~/.local/state/cordon") == ""
    assert project.host("sh", "-c", listing).stdout != ""
    # The home stays private within a folder that holds it.
    assert readable(project, files, flag, project.scratch) == set()


def test_hide_reaches_outside_the_workspace(project):
    files = in_home(project, [".cargo/env", ".rustup/x", "data/a.key", "data/keys/b", "data/c"])
    flags = [
        "--ro",
        "~/data",
        "--hide",
        "~/data/*.key",
        "--hide",
        "~/data/keys",
        "--hide",
        "~/.cargo",
    ]
    assert readable(project, files, *flags) == {str(files[1]), str(files[4])}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--ro", "missing"], "No such file"),
        (["--ro", "/"], "has its own"),
        (["--cow", "/proc/self"], "has its own"),
        (["--ro", "."], "always copy-on-write"),
        (["--ro", "~/.local/state/cordon"], "own state"),
        (["--ro", "$NOSUCH/x"], "$NOSUCH names no folder"),
        (["--ro", "/usr/share", "--hide", "/usr/share"], "also hidden"),
        (["--cow", "/etc/passwd"], "takes a folder"),
    ],
)
def test_a_path_that_cannot_be_shown_refuses_the_run(project, flags, message):
    assert message in project.cordon("run", *flags, "true", status=125).stderr


def test_the_environment_is_an_allowlist(project):
    def inside(*flags):
        env = {"API_KEY": TOKEN, "APP_A": "a", "APP_B": "b", "CFLAGS": "-O2", "TMPDIR": "/x"}
        lines = project.cordon("run", *flags, "env", env=env).stdout.splitlines()
        names = (*env, "NEW", "UNSET")
        return {line for line in lines if line.split("=")[0] in names}

    assert inside() == {"CFLAGS=-O2"}
    assert inside("--env", "API_KEY", "--env", "NEW=a=b", "--env", "UNSET", "--env", "CFLAGS=") == {
        f"API_KEY={TOKEN}",
        "NEW=a=b",
        "CFLAGS=",
    }
    assert inside("--env", "APP_*", "--env", "!APP_B", "--env", "!CFLAGS") == {"APP_A=a"}
    file = write_policy(project, "p.json", {"env": ["APP_A=file", "NEW=file"]})
    assert inside("--policy", file, "--env", "APP_A", "--env", "!NEW") == {"APP_A=a", "CFLAGS=-O2"}


def test_a_home_behind_a_link_with_linked_and_dangling_dotfiles(repo):
    (repo.scratch / "var").symlink_to(".")
    spelled = repo.scratch / "var/home"
    repo.write(
        {"dots/gitconfig": "[user]\nname = Linked\n", "dots/config/go/env": "A=b\n"}, repo.home
    )
    write_program(repo.home / ".cargo/bin/tool", "echo tool")
    (repo.home / ".gitconfig").unlink()
    links = {
        ".gitconfig": "dots/gitconfig",
        ".config": "dots/config",
        ".npmrc": "gone",
        ".m2": "gone",
    }
    for name, target in {**links, ".ssh": ".ssh", ".rustup": ".rustup"}.items():
        (repo.home / name).symlink_to(target)
    env = {"HOME": str(spelled), **with_path(spelled / ".cargo/bin")}
    script = (
        "echo ~; tool; git config user.name; cat ~/.config/go/env ~/project/README; touch ~/new"
    )
    assert repo.sh(script, env=env) == f"{spelled}\ntool\nLinked\nA=b\nhello\n"


@pytest.mark.parametrize("home", [None, "", "/", "/tmp", "/usr/sbin", "/dev/null", "/nonexistent"])
def test_any_home_gives_a_private_one(project, home):
    env = {"HOME": home, "CORDON_STATE_DIR": str(project.scratch / "state")}
    project.sh(
        'echo kept >~/file; test "$(getent passwd $(id -u) | cut -d: -f6)" = "$HOME"', env=env
    )
    assert project.sh("cat ~/file; test -x /usr/sbin/nologin", env=env) == "kept\n"


def test_a_read_only_home(project):
    in_home(project, [".cargo/x"])
    project.home.chmod(0o555)
    env = {"CORDON_STATE_DIR": str(project.scratch / "state")}
    assert project.sh("touch ~/a ~/.cargo/b; ls ~/.cargo", env=env) == "b\nx\n"


def test_tmp_is_bounded_by_the_policy(project):
    assert planned(project)["/tmp"] == "temporary"
    sizes = project.sh("df -k --output=size /tmp /var/tmp /dev/shm", "--tmp", "8M").split()[1:]
    assert sizes == ["8192"] * 3
