"""A command that fails for want of something of the host's is told the option that helps."""

import re
import shlex

import pytest
from support.policy import effective, write_policy, write_program


@pytest.fixture
def host(repo):
    repo.write({"api/.env": "DATABASE_URL=postgres://db\n", "[a].key": "x", "start": ". api/.env"})
    repo.write({"common/a.csv": "x", "data/b.csv": "x", ".local/state/tool/ok": "x"}, repo.home)
    write_program(repo.home / "bin/tool", "test -e ~/.local/state/tool/ok")
    write_program(repo.scratch / "sdk/compiler", "true")
    (repo.root / "fixtures").symlink_to("../common")
    (repo.root / "serve").write_text(
        "grep -qs DATABASE_URL api/.e* || { echo \"KeyError: 'DATABASE_URL'\"; exit 1; }"
    )
    repo.env["PATH"] += f":{repo.home}/bin:{repo.scratch}/sdk"
    return repo


@pytest.mark.parametrize(
    ("argv", "option"),
    [
        (["test", "-e", "api/.env"], "--show"),
        (["sh", "start"], "--show"),
        (["sh", "serve"], "--show"),
        (["cat", "fixtures/a.csv"], "--ro"),
        (["sh", "-c", "cat ~/data/b.csv"], "--ro"),
        (["tool"], "--cow"),
        (["compiler"], "--ro"),
    ],
)
def test_the_hint_cures_the_failure(host, argv, option):
    failed = host.cordon("run", "--", *argv, status=None)
    (hint,) = re.findall(r"^hint: if the command needs it, add (.*)", failed.stderr, re.M)
    assert failed.returncode != 0 and hint.startswith(option)
    host.cordon("run", *shlex.split(hint), "--", *argv)


def test_other_failures_get_no_hint_and_no_key_is_offered(host):
    host.write({".ssh/id_rsa": "x"}, host.home)
    for script in ("false", "cat missing README /etc/hosts /tmp ~", "cat ~/.ssh/id_rsa"):
        assert "hint" not in host.cordon("run", "sh", "-c", script, status=1).stderr


def test_links_from_the_system_to_elsewhere_are_followed(project):
    """As /etc/ssl on openSUSE leads into /var/lib."""
    project.write(
        {"var/certs/a.crt": "trusted", "var/other": "x", "etc/ssl/x": ""}, project.scratch
    )
    (project.scratch / "etc/ssl/certs").symlink_to("../../var/certs")
    system = effective(project)["host"]["system"]
    assert {"/etc/ssl/*", "/usr/local"} <= set(system)
    moved = [f"{project.scratch}{path}" for path in system if path.startswith("/etc")]
    policy = write_policy(project, "p.json", {"host": {"system": moved}})
    script = f"cd {project.scratch}; test ! -e var/other; cat etc/ssl/certs/a.crt"
    assert project.sh(script, "--policy", policy) == "trusted"


def test_version_managers_work_by_their_shims(project):
    root = project.home / ".someenv"
    write_program(root / "shims/lang", f"exec {root}/versions/$(cat {root}/version)/bin/lang")
    write_program(root / "versions/2/bin/lang", "echo two")
    state = {".local/state/mise/trusted": "mise\n", ".cache/pre-commit/db": "hooks\n"}
    project.write({".someenv/version": "2", ".someenv/.git/HEAD": "", **state}, project.home)
    env = {"PATH": f"{root}/shims:/usr/bin:/bin"}
    assert project.sh(f"lang; cd; cat {' '.join(state)}", env=env) == "two\nmise\nhooks\n"
