"""--device and --gpu, on a /dev of the test's own. tests/vm has real nodes and their sysfs."""

import pytest
from support.project import CORDON


def with_nodes(*names):
    """Runs what follows where each of these is /dev/zero by another name."""
    script = f"""mkdir -p ~/dev; mount -t tmpfs none ~/dev; cd ~/dev; mkdir -p dri serial/by-id
        for name in null zero {" ".join(names)}; do
            touch $name; mount --bind /dev/$([ $name = null ] && echo null || echo zero) $name
        done
        ln -s ../../ttyUSB0 serial/by-id/board
        mount --rbind . /dev; cd "$OLDPWD"; exec "$@" """
    return ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh"]


NODES = ["ttyUSB0", "nvidia0", "nvidiactl", "kfd", "dri/renderD128", "dri/card0"]
USABLE = f"""cd /dev; for name in {" ".join(NODES)} serial/by-id/board; do
    if head -c1 $name >null 2>&1; then echo $name; fi
done"""


@pytest.mark.parametrize(
    ("flags", "usable"),
    [
        ([], []),
        (["--device", "/dev/ttyUSB0"], ["ttyUSB0"]),
        (["--device", "/dev/serial/by-id/board"], ["ttyUSB0", "serial/by-id/board"]),
        (["--device", "/dev/dri", "--device", "/dev/dri/card0"], ["dri/renderD128", "dri/card0"]),
        (["--gpu"], ["nvidia0", "nvidiactl", "kfd", "dri/renderD128"]),
    ],
)
def test_only_what_is_granted_is_there(project, flags, usable):
    result = project.host(*with_nodes(*NODES), CORDON, "run", *flags, "sh", "-c", USABLE)
    assert result.stdout.split() == usable


def test_the_choice_of_gpu_comes_along_and_policy_show_lists_the_nodes(project):
    cordon = [*with_nodes("nvidia0"), CORDON]
    argv = ["run", "--gpu", "printenv", "CUDA_VISIBLE_DEVICES"]
    assert project.host(*cordon, *argv, env={"CUDA_VISIBLE_DEVICES": "1"}).stdout == "1\n"
    assert "/dev/nvidia0" in project.host(*cordon, "policy", "show", "--gpu").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--device", "/dev/missing"], "/dev/missing: No such file"),
        (["--device", "/etc/passwd"], "neither a device"),
        (["--device", "/dev"], "name the devices"),
        (["--device", "link"], "leads through the workspace"),
        (["--gpu"], "shows no NVIDIA, AMD or Intel device"),
    ],
)
def test_what_cannot_be_granted_refuses_the_run(project, flags, message):
    (project.root / "link").symlink_to("/dev/zero")
    result = project.host(*with_nodes(), CORDON, "run", *flags, "echo", "ran", status=125)
    assert message in result.stderr and result.stdout == ""
