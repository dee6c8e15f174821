"""Locked-down machines, built in namespaces of the test's own. tests/vm has the real ones."""

import shutil
import sys

import pytest
from support import syscalls
from support.diagnosis import assert_diagnosis, examine, failed
from support.project import BUILD, CORDON, need, tree

NEWUSER = 0x10000000
LIKE_DOCKER = [f"clone:{NEWUSER}", "clone3", "unshare", "mount", "pivot_root"]
MASK_PROC = "mount --bind /dev/null /proc/keys"


def after(script):
    """Runs what follows in a user and mount namespace that the script has prepared."""
    return ["unshare", "--map-root-user", "--mount", "sh", "-ec", f'{script}\nexec "$@"', "sh"]


def filtered(*calls):
    return [sys.executable, "-S", syscalls.__file__, "refuse", *calls, "--"]


def state_on_overlay(project):
    for name in ("lower", "upper", "work", "state"):
        (project.scratch / name).mkdir()
    project.env["CORDON_STATE_DIR"] = f"{project.scratch}/state/cordon"
    layers = "userxattr,lowerdir=lower,upperdir=upper,workdir=work"
    return f"(cd {project.scratch} && mount -t overlay -o {layers} overlay state)"


def test_a_sound_machine_passes_and_nothing_is_left(repo):
    repo.sh("true")
    before = tree(repo.root), sorted(repo.state.iterdir())
    checks = examine(repo, status=0)
    assert {checks[name]["status"] for name in ("namespaces", "overlay", "jail")} == {"ok"}
    assert str(repo.root) in checks["jail"]["detail"]
    assert {"grammars", "missing", "ctags"} <= checks["parsers"].keys()
    assert (tree(repo.root), sorted(repo.state.iterdir())) == before
    assert repo.cordon("doctor").stdout.endswith("\ncordon works here.\n")
    assert not failed(examine(repo, after("true"), status=0)), (
        "the other tests' wrapper is harmless"
    )


def test_what_a_killed_doctor_left_is_removed_unless_another_is_at_work(project):
    need("flock")
    examine(project, status=0)
    project.write({"trial-result/mine": ""}, project.state)
    before = sorted(project.state.iterdir())
    project.write({".cordon-trial-abcdef/work0/work/file": ""}, project.state)
    (project.state / ".cordon-trial-abcdef/work0/work").chmod(0)
    project.host("flock", "--shared", project.state, CORDON, "doctor")
    assert sorted(project.state.iterdir()) != before
    examine(project, status=0)
    assert sorted(project.state.iterdir()) == before


def test_it_works_outside_any_workspace(project):
    (project.scratch / "tmp").mkdir()
    checks = examine(project, status=0, cwd=project.home, env={"TMPDIR": f"{project.scratch}/tmp"})
    assert checks["jail"]["status"] == "ok"
    assert not list((project.scratch / "tmp").iterdir())
    assert "cannot work in" in project.cordon("doctor", "-C", "missing", status=1).stderr


@pytest.mark.parametrize("kind", ["user", "mnt", "pid", "net", "cgroup"])
def test_namespaces_switched_off(project, kind):
    setting = f"max_{kind}_namespaces"
    wrapper = after(f"echo 0 >/proc/sys/user/{setting}")
    assert_diagnosis(project, wrapper, "namespaces", f"user.{setting} is 0", f"-w user.{setting}=")


@pytest.mark.parametrize(
    "calls, step",
    [(LIKE_DOCKER, "namespaces"), (["mount"], "mounts"), (["pivot_root"], "pivot-root")],
)
def test_an_outer_seccomp_filter(project, calls, step):
    assert_diagnosis(
        project, filtered(*calls), step, "seccomp filter of an outer", "seccomp=unconfined"
    )


def test_an_outer_filter_that_hides_only_newer_calls_is_no_obstacle(project):
    assert project.host(*filtered("clone3"), CORDON, "run", "echo", "ran").stdout == "ran\n"


HOLD_LISTENER = """
import os, sys, ctypes
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
seccomp.seccomp_rule_add(context, 0x7FC00000, seccomp.seccomp_syscall_resolve_name(b"acct"), 0)
assert seccomp.seccomp_load(context) == 0
sys.exit(os.spawnv(os.P_WAIT, sys.argv[1], sys.argv[1:]))
"""


def test_an_outer_listener_as_wsl_has_with_mirrored_networking(repo):
    assert examine(repo, status=0)["listener"]["status"] == "ok"
    wsl = ["env", "WSL_DISTRO_NAME=Debian", sys.executable, "-Sc", HOLD_LISTENER]
    finding = examine(repo, wsl, status=0)["listener"]
    assert finding["status"] == "warning" and "networkingMode" in finding["fix"]
    for argv, status in (["git", "mv", "src", "lib"], 128), (["--log-refused", "true"], 125):
        assert "networkingMode" in repo.host(*wsl, CORDON, "run", *argv, status=status).stderr
    assert repo.host(*wsl, CORDON, "run", "sh", "-ec", "mv src lib; ls lib").stdout == "main.c\n"


def test_a_masked_proc(project):
    assert_diagnosis(
        project, after(MASK_PROC), "proc", "/proc/keys is masked", "systempaths=unconfined"
    )


def test_a_state_folder_on_overlayfs(project):
    wrapper = after(state_on_overlay(project))
    assert_diagnosis(project, wrapper, "overlay", "is on overlayfs", "folder on a volume")


def test_a_state_folder_on_ramfs(project):
    project.env["CORDON_STATE_DIR"] = f"{project.home}/ram/cordon"
    wrapper = after("mkdir -p ~/ram; mount -t ramfs none ~/ram")
    assert_diagnosis(project, wrapper, "overlay", "is on ramfs", "CORDON_STATE_DIR")


def test_a_state_folder_that_cannot_be_made(project):
    (project.home / "closed").mkdir(0o555)
    checks = examine(project, env={"CORDON_STATE_DIR": f"{project.home}/closed/cordon"})
    assert failed(checks) == ["state"]
    assert "CORDON_STATE_DIR" in checks["state"]["fix"]
    assert checks["proc"]["status"] == "ok"


def test_one_run_names_all_of_a_containers_obstacles(project):
    container = [*after(f"{MASK_PROC}\n{state_on_overlay(project)}"), *filtered(*LIKE_DOCKER)]
    assert failed(examine(project, container)) == ["namespaces", "proc", "overlay"]
    text = project.host(*container, CORDON, "doctor", status=1).stdout
    assert text.count(" fix: ") >= 3
    assert text.endswith("until what failed is fixed.\n")


def test_inside_a_jail(project):
    result = project.cordon(
        "run",
        "--ro",
        BUILD,
        "--ro",
        (BUILD / ".source").resolve(),
        CORDON,
        "run",
        "true",
        status=125,
    )
    assert "already a cordon jail" in result.stderr


def test_a_broken_policy_is_a_finding(project):
    project.write({"policy.json": '{"limts": {}}'}, project.home)
    checks = examine(project, env={"CORDON_POLICY": f"{project.home}/policy.json"})
    assert failed(checks) == ["policy"]
    assert "limts" in checks["policy"]["detail"]


def test_the_last_step_is_the_jail_that_run_would_start(project):
    (project.root / "mounted").mkdir()
    wrapper = after("mount -t tmpfs none mounted")
    ran = project.host(*wrapper, CORDON, "run", "true", status=None).returncode == 0
    checks = examine(project, wrapper, status=0 if ran else 1)
    assert ran or (failed(checks) == ["jail"] and "mounted" in checks["jail"]["detail"])

    refuse_all = '{"defaultAction": "SCMP_ACT_KILL_PROCESS"}'
    project.write({"profile.json": refuse_all}, project.home)
    assert failed(examine(project, env={"CORDON_SECCOMP": f"{project.home}/profile.json"})) == [
        "jail"
    ]


def test_the_apparmor_profile_names_these_very_programs(folder):
    odd = folder.scratch / "a {b}*"
    odd.mkdir()
    shutil.copy(BUILD / "cordon", odd)
    (odd / ".source").symlink_to((BUILD / ".source").resolve())
    profile = folder.host(odd / "cordon", "doctor", "--apparmor-profile").stdout
    escaped = f"{folder.scratch}/a \\173b\\175\\052"
    assert f'profile cordon "{escaped}/cordon" flags=(unconfined) {{\n  userns,\n' in profile
    assert f'"{escaped}/cordon-{{agent,image,net,review,transfer}}"' in profile
