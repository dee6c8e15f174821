"""Machines that are laid out differently, each built around cordon with bubblewrap."""

import os
import shutil
from pathlib import Path

import pytest
from support.project import BUILD, CORDON, SOURCE, need

LIBRARIES = [name for name in ("/lib", "/lib64", "/usr/lib", "/usr/lib64") if Path(name).exists()]


def binds(*paths):
    return [word for path in paths for word in ("--ro-bind", path, path)]


@pytest.fixture
def machine(project):
    """Runs a script in a jail, or with jail=False beside it, on a root with its own /etc."""
    need("bwrap")
    etc = project.scratch / "etc"
    project.write({"passwd": "root:x:0:0:root:/root:/bin/sh\n", "group": "root:x:0:\n"}, etc)

    def run(script, *layout, jail=True, system=("/usr", "/bin", *LIBRARIES), **options):
        root = ["bwrap", "--unshare-user", "--bind", "/proc", "/proc", "--dev-bind", "/dev", "/dev"]
        root += [*binds(*system, SOURCE, BUILD, CORDON.parent), "--ro-bind", etc, "/etc"]
        root += ["--bind", project.scratch, project.scratch, *layout]
        argv = [CORDON, "run", "--"] if jail else []
        return project.host(shutil.which("bwrap"), *root[1:], *argv, "sh", "-ec", script, **options)

    run.etc = etc
    return run


def test_nixos(project, machine):
    nix = project.scratch / "nix"
    for name in ("sh", "cat", "readlink"):
        (nix / "store/a-tools/bin").mkdir(parents=True, exist_ok=True)
        shutil.copy(shutil.which(name), nix / "store/a-tools/bin")
    project.write(
        {
            "store/d-etc/hosts": "10.0.0.1 host-only\n",
            "store/c-env/bin/hello": "#!/bin/sh\necho hello\n",
        },
        nix,
    )
    project.write({"var/nix/daemon-socket/socket": "x", "store/b-system/x": ""}, nix)
    (nix / "store/c-env/bin/hello").chmod(0o755)
    (nix / "store/b-system/sw").symlink_to("/nix/store/a-tools")
    (machine.etc / "static").symlink_to("/nix/store/d-etc")
    (machine.etc / "hosts").symlink_to("/etc/static/hosts")
    profiles = project.home / ".local/state/nix/profiles"
    profiles.mkdir(parents=True)
    (profiles / "profile-1-link").symlink_to("/nix/store/c-env")
    (profiles / "profile").symlink_to("profile-1-link")
    (project.home / ".nix-profile").symlink_to(profiles / "profile")
    layout = ["--ro-bind", nix, "/nix", "--symlink", "/nix/store/b-system", "/run/current-system"]
    layout += ["--symlink", "/nix/store/a-tools/bin/sh", "/bin/sh"]
    env = {"PATH": f"/run/wrappers/bin:{project.home}/.nix-profile/bin:/run/current-system/sw/bin"}
    script = (
        "hello; readlink /run/current-system; cat /etc/hosts; test ! -e /nix/var/nix/daemon-socket"
    )
    output = machine(script, *layout, system=LIBRARIES, env=env).stdout
    assert output.startswith("hello\n/nix/store/b-system\n127.0.0.1 localhost\n")
    assert "host-only" not in output


def test_home_as_a_link_to_var_home(project, machine):
    layout = ["--bind", project.home, "/var/home/me", "--symlink", "var/home", "/home"]
    script = "readlink /home; pwd -P; git config user.name; touch ~/a /home/me/project/b"
    result = machine(script, *layout, "--chdir", "/home/me/project", env={"HOME": "/home/me"})
    assert result.stdout == "var/home\n/var/home/me/project\nTest\n"
    assert not (project.root / "b").exists()


@pytest.mark.parametrize("target", ["/mnt/wsl/resolv.conf", "../run/gone/stub-resolv.conf", "gone"])
def test_resolv_conf_as_a_link(project, machine, target):
    project.write(
        {"wsl/resolv.conf": "nameserver 10.255.255.254\n", "wsl/other": "x"}, project.scratch
    )
    (machine.etc / "resolv.conf").symlink_to(target)
    script = "test ! -e /mnt/wsl/other; cat /etc/resolv.conf || true"
    output = machine(script, "--ro-bind", project.scratch / "wsl", "/mnt/wsl").stdout
    assert output.startswith("nameserver 127.0.0.1\n") == (target != "gone")


def test_a_user_with_no_passwd_entry(project, machine):
    layout = ["--uid", "4242", "--gid", "4243"]
    machine("id -un", *layout, jail=False, status=1)
    env = {"HOME": None, "CORDON_STATE_DIR": str(project.scratch / "state")}
    output = machine(
        "id -u; id -un; id -gn; echo $USER ~ ~user; touch ~/x", *layout, env=env
    ).stdout
    assert output == "4242\nuser\nuser\nuser /home/cordon /home/cordon\n"


def test_root_sees_only_the_public_part_of_etc(project, machine):
    files = {
        "shadow": "secret\n",
        "vpn/keys/a": "secret\n",
        "app/a.key": "secret\n",
        "app/b": "public\n",
    }
    project.write(files, machine.etc)
    for name, mode in [("shadow", 0o640), ("vpn", 0o700), ("app/a.key", 0o600)]:
        (machine.etc / name).chmod(mode)
    script = "id -u; cd /etc; cat " + " ".join(files) + " || true"
    layout = ["--uid", "0", "--gid", "0", "--cap-add", "CAP_SETFCAP"]
    assert machine(script, *layout, jail=False).stdout.count("secret") == 3
    assert machine(script, *layout).stdout == "0\npublic\n"


def test_ssh_accepts_its_system_configuration(project, machine):
    """A file of root's seems to be nobody's, and ssh refuses to include such a file."""
    need("ssh")
    project.write({"ssh/ssh_config": "Include /etc/ssh/ssh_config.d/*.conf\n"}, machine.etc)
    project.write(
        {"ssh/ssh_config.d/a.conf": "", "passwd": f"me:x:{os.getuid()}:1::/:/bin/sh\n"}, machine.etc
    )
    layout = ["--ro-bind", "/etc/shells", "/etc/ssh/ssh_config.d/a.conf"]
    assert "Bad owner" in machine("ssh -G localhost", *layout, jail=False, status=255).stderr
    assert "hostname localhost" in machine("ssh -G localhost", *layout).stdout


def test_a_toolchain_with_a_mount_inside(project, machine):
    project.write(
        {".cargo/bin/a": "a\n", ".cargo/registry/covered": "x", ".cargo/env": "env\n"}, project.home
    )
    project.write({"volume/b": "b\n"}, project.scratch)
    layout = ["--bind", project.scratch / "volume", project.home / ".cargo/registry"]
    script = "cd ~/.cargo; cat bin/a env registry/*; touch new bin/new registry/new"
    assert machine(script, *layout).stdout == "a\nenv\nb\n"
    assert not list(project.scratch.glob("volume/new"))


def test_tools_find_the_processors_and_the_local_names(project):
    script = "getconf _NPROCESSORS_CONF; cat /sys/devices/system/cpu/online"
    assert project.sh(script) == project.host("sh", "-c", script).stdout
    code = "from socket import *; print(gethostbyname('localhost'), gethostbyname(gethostname()))"
    assert project.cordon("run", "python3", "-c", code).stdout == "127.0.0.1 127.0.0.1\n"
