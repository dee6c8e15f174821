"""Locked-down machines, made for real by the guest's root. Never run this anywhere else."""

import contextlib
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import loads
from support.diagnosis import assert_diagnosis, examine
from support.project import CORDON, Project

assert socket.gethostname() == "guest" and Path("/payload/arguments").exists()

UID = 1000
USER = ["setpriv", "--reuid", str(UID), "--regid", str(UID), "--clear-groups"]


def root(script):
    subprocess.run(["sh", "-ec", script], check=True)


@contextlib.contextmanager
def changed(do, undo):
    root(do)
    try:
        yield
    finally:
        root(undo)


def make_project(uid):
    project = Project(Path(tempfile.mkdtemp(dir="/var/tmp")))
    project.env["PATH"] += ":/usr/sbin"
    root(f"chown -R {uid}:{uid} {project.scratch}")
    return project


@pytest.fixture
def project():
    return make_project(UID)


def service(project, *properties):
    settings = [f"--property={text}" for text in ("User=tester", *properties)]
    run = ["systemd-run", "--quiet", "--wait", "--pipe", "--same-dir", *settings]
    return [*run, "env", f"HOME={project.home}"]


@pytest.mark.parametrize("name", ["user.max_user_namespaces", "kernel.unprivileged_userns_clone"])
def test_namespaces_switched_off_and_the_fix_works(project, name):
    root(f"sysctl -qw {name}=0")
    try:
        assert_diagnosis(project, USER, "namespaces", f"{name} is 0", f"sysctl -w {name}=")
        fix = examine(project, USER)["namespaces"]["fix"].splitlines()[0]
        root(fix.removeprefix("sudo "))
        project.host(*USER, CORDON, "run", "true")
    finally:
        root(f"sysctl -qw {name}={1 if 'clone' in name else 15000}")


def state_on(project, mount):
    place = project.scratch / "mounted"
    project.env["CORDON_STATE_DIR"] = f"{place}/cordon"
    return changed(f"mkdir {place}; {mount} {place}; chown {UID} {place}", f"umount {place}")


def test_a_state_folder_on_an_old_tmpfs(project):
    with state_on(project, "mount -t tmpfs none"):
        assert_diagnosis(project, USER, "overlay", "is on tmpfs", "CORDON_STATE_DIR")


@contextlib.contextmanager
def project_on(mkfs):
    """A project whose home and state lie on a new file system."""
    place = Path(tempfile.mkdtemp(dir="/var/tmp"))
    make = f"truncate -s 200M {place}.img; {mkfs} {place}.img; mount -o loop {place}.img {place}"
    with changed(make, f"umount {place}; rm {place}.img"):
        project = Project(place)
        root(f"chown -R {UID}:{UID} {place}")
        yield project


def test_files_of_btrfs_subvolumes_stay_distinct():
    with project_on("mkfs.btrfs -q") as project:
        project.root.rmdir()
        project.host(*USER, "btrfs", "subvolume", "create", project.root, cwd=project.home)
        project.host(*USER, "sh", "-c", "mkdir old; for i in $(seq 150); do echo $i >old/$i; done")
        script = """for i in $(seq 60); do echo new >$i; done; mv old/1 moved; echo more >>old/2
            find . -printf '%D %i\\n' | sort | uniq -d; find . -printf '%D\\n' | sort -u | wc -l"""
        assert project.host(*USER, CORDON, "run", "sh", "-ec", script).stdout == "1\n"
        project.host(*USER, CORDON, "apply")
        assert project.read("moved") + project.read("old/2") == "1\n2\nmore\n"

        project.host(*USER, "btrfs", "subvolume", "create", "old/inner")
        result = project.host(*USER, CORDON, "run", "true", status=125)
        assert "old/inner is a Btrfs subvolume" in result.stderr
        project.host(*USER, "mkdir", "plain")
        project.host(*USER, CORDON, "run", "-C", "plain", "true")


def test_casefold_is_named(project):
    with project_on("mkfs.ext4 -q -O casefold") as folded:
        state = {"CORDON_STATE_DIR": str(folded.state)}
        assert_diagnosis(project, USER, "overlay", "casefold", "CORDON_STATE_DIR", env=state)
        state = {"CORDON_STATE_DIR": str(project.state)}
        result = folded.host(*USER, CORDON, "run", "true", env=state, status=125)
        assert f"{folded.root}: it is on a file system made with casefold" in result.stderr


def test_a_granted_device_works_through_a_group_and_has_its_part_of_sysfs(project):
    """The disk's controller, which is on the PCI bus, stands in for a GPU."""
    number = Path("/sys/class/nvme/nvme0/dev").read_text().strip()
    make = f"""mkdir /dev/dri; mknod -m 660 /dev/dri/renderD128 c {number.replace(":", " ")}
        mknod -m 660 /dev/nvidia0 c 1 5; chgrp users /dev/nvidia0 /dev/dri/renderD128"""
    member = [*USER[:-1], "--groups", "users", CORDON, "run"]
    script = f"""exec 3<>/dev/dri/renderD128 4<>/dev/nvidia0; ! chmod 666 /dev/nvidia0
        cat /sys/dev/char/{number}/device/vendor /sys/bus/pci/devices/*/vendor; ls /sys/class"""
    with changed(make, "rm -r /dev/dri /dev/nvidia0"):
        assert (
            project.host(*member, "--gpu", "sh", "-ec", script).stdout
            == "0x1b36\n0x1b36\nmem\nnvme\n"
        )
        project.host(*member, "test", "-e", "/dev/nvidia0", status=1)
        refused = project.host(*USER, CORDON, "run", "--gpu", "true", status=125)
        assert "you may not use /dev/nvidia0" in refused.stderr


def test_a_state_folder_on_nfs(project):
    serve = f"""
    mkdir {project.scratch}/export
    modprobe nfsd
    mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
    exportfs -o rw,no_root_squash,no_subtree_check,fsid=0 127.0.0.1:{project.scratch}/export
    systemd-run --quiet --unit test-mountd rpc.mountd --foreground -N 3 --no-udp --no-tcp
    rpc.nfsd -N 3 -H 127.0.0.1 1
    echo Y >/proc/fs/nfsd/v4_end_grace
    """
    with (
        changed(serve, "rpc.nfsd 0; systemctl stop test-mountd"),
        state_on(project, "mount -t nfs4 127.0.0.1:/"),
    ):
        assert_diagnosis(project, USER, "overlay", "is on NFS", "CORDON_STATE_DIR")


def confined(project, name, rules):
    profile = project.scratch / "profile"
    profile.write_text(f"profile {name} flags=(attach_disconnected) {{ {rules} }}\n")
    root(f"apparmor_parser --skip-cache --quiet -r {profile}")
    return [*USER, "aa-exec", "-p", name, "--"]


def test_a_containers_apparmor_profile(project):
    rules = "file, network, capability, signal, ptrace, umount, deny mount,"
    wrapper = confined(project, "docker-default", rules)
    project.env["container"] = "docker"
    assert_diagnosis(project, wrapper, "mounts", "profile docker-default", "apparmor=unconfined")


def test_ubuntus_restriction_in_imitation(project):
    """This kernel lacks the switch. Its effect, a profile without capabilities, is real."""
    rules = "file, network, signal, ptrace, mount, umount, pivot_root, deny capability,"
    switch = """
    mount -t tmpfs none /proc/sys/kernel
    echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
    exec "$@"
    """
    wrapper = ["unshare", "--mount", "sh", "-ec", switch, "sh"]
    wrapper += confined(project, "unprivileged_userns", rules)
    assert_diagnosis(project, wrapper, "namespaces", "AppArmor restricts", "--apparmor-profile")


def test_a_hardened_service(project):
    wrapper = service(project, "RestrictNamespaces=yes")
    assert_diagnosis(project, wrapper, "namespaces", "seccomp filter of an", "RestrictNamespaces=")


def test_a_masked_proc(project):
    mask = ["unshare", "--mount", "sh", "-ec", 'mount --bind /dev/null /proc/keys; exec "$@"', "sh"]
    assert_diagnosis(project, mask + USER, "proc", "/proc/keys is masked", "systempaths=unconfined")


def test_a_chroot(project):
    script = """
    mount -t tmpfs none /mnt; cd /mnt; mkdir usr etc proc var payload dev
    for folder in *; do mount --rbind /$folder $folder; done
    ln -s usr/bin usr/lib usr/lib64 .
    exec chroot . env -C "$OLDPWD" "$@"
    """
    wrapper = ["unshare", "--mount", "sh", "-ec", script, "sh", *USER]
    assert_diagnosis(project, wrapper, "namespaces", "inside a chroot", "pivot_root")


def test_with_no_user_manager_no_bus_is_asked(project):
    with socket.socket(socket.AF_UNIX) as bus:
        bus.bind(f"{project.scratch}/bus")
        os.chmod(bus.getsockname(), 0o777)
        bus.listen()
        bus.setblocking(False)
        for kind in ("SYSTEM", "SESSION"):
            project.env[f"DBUS_{kind}_BUS_ADDRESS"] = f"unix:path={bus.getsockname()}"
        project.host(*USER, CORDON, "run", "true")
        result = project.host(*USER, CORDON, "run", "--memory", "64M", "true", status=125)
        assert "there is no systemd user manager" in result.stderr
        assert f"loginctl enable-linger {UID}" in result.stderr
        with pytest.raises(BlockingIOError):
            bus.accept()


def test_undelegated_controllers_after_lingering(project):
    folder = "/run/systemd/system/user@.service.d"
    restrict = f"""
    mkdir {folder}; printf '[Service]\\nDelegate=\\nDelegate=memory pids\\n' >{folder}/test.conf
    systemctl daemon-reload; loginctl enable-linger {UID}; systemctl start user@{UID}
    """
    undo = f"loginctl disable-linger {UID}; systemctl stop user@{UID}; rm -r {folder}"
    with changed(restrict, f"{undo}; systemctl daemon-reload"):
        wrapper = service(project)
        checks = examine(project, wrapper, status=0)
        assert [checks[name]["enforced"] for name in ("memory", "cpus")] == [True, False]
        assert "Delegate=cpu memory pids" in checks["cpus"]["fix"]
        result = project.host(*wrapper, CORDON, "run", "--cpus", "1", "true", status=125)
        assert "the cpu controller is not delegated" in result.stderr


def test_a_service_with_a_delegated_cgroup_needs_no_manager(project):
    argv = [CORDON, "run", "--memory", "32M", *loads.hog(64)]
    result = project.host(*service(project, "Delegate=yes"), *argv, status=137)
    assert "out of memory: limit 32M" in result.stderr


def test_as_root():
    project = make_project(0)
    result = project.cordon("run", "--memory", "32M", "true", status=125)
    assert "systemd-run --scope -p Delegate=yes" in result.stderr
    scope = ["systemd-run", "--quiet", "--scope", "-p", "Delegate=yes"]
    result = project.host(*scope, CORDON, "run", "--memory", "32M", *loads.hog(64), status=137)
    assert "out of memory: limit 32M" in result.stderr
    result = project.cordon("run", "--pids", "8", "--best-effort", *loads.fork_bomb(5), status=137)
    assert "too many processes: limit 8" in result.stderr


def test_with_no_passwd_entry_and_no_home():
    project = make_project(4321)
    stranger = ["setpriv", "--reuid", "4321", "--regid", "4321", "--clear-groups"]
    assert examine(project, stranger, status=0, env={"HOME": None})["jail"]["status"] == "ok"
