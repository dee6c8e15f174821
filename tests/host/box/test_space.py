"""Boxes stay near the size of their work, and what is no longer needed can be freed."""

import os

from support.agent import DONE, QUICK, answer, run_agent, sh

MIB = 1 << 20
GROW = "echo $0 >>big; echo $0 >>steps"


def used(project):
    return int(project.host("du", "-sk", project.state).stdout.split()[0]) * 1024


def snapshots(project):
    return [snapshot["id"] for snapshot in project.json("log")["snapshots"]]


def test_old_versions_of_a_large_file_thin_out(project):
    project.write({"big": b"x" * 20 * MIB})
    project.sh("echo small >first")
    for step in range(2, 8):
        project.cordon("run", "sh", "-c", GROW, str(step))
        if step == 3:
            project.cordon("snapshot", "named")
    assert snapshots(project) == [1, 3, 5, 6, 7]
    assert used(project) < 5.2 * 20 * MIB
    for name, steps in (("5", "2345"), ("named", "23"), ("7", "234567")):
        project.cordon("rollback", name)
        assert project.sh("tr -d 'x\\n' <big; tr -d '\\n' <steps") == steps * 2
    project.cordon("apply")
    assert project.read("big").strip("x").split() == list("234567")


def test_gc_frees_the_versions_that_no_snapshot_shows(project):
    project.write({"big": b"x" * MIB})
    project.sh("mkdir out; cp big out/a; chmod 500 out")
    for step in range(4):
        project.cordon("run", "sh", "-c", GROW, str(step))
        if step == 1:
            project.cordon("fork", "other")
    project.sh("chmod 700 out; rm -r out; mkdir out")
    project.cordon("gc", "--older-than", "0")
    assert used(project) < 4.5 * MIB
    assert project.sh("tr -d 'x\\n' <big; wc -c <out/a", "-b", "other") == f"01{MIB}\n"
    project.cordon("discard", "other")
    project.cordon("gc")
    assert used(project) < 2.5 * MIB
    project.cordon("apply", "steps")
    project.cordon("apply")
    assert project.read("big").strip("x").split() == list("0123")
    assert not os.listdir(project.root / "out")


def test_undo_records_are_listed_and_go_with_gc_once_their_box_has(project):
    project.write({"big": b"x" * MIB})
    project.sh("echo 1 >small", "-b", "stays")
    project.cordon("apply", "-b", "stays")
    for _ in range(2):
        project.sh("echo more >>big")
        project.cordon("apply")
    project.cordon("gc")
    assert project.json("list")["undo_bytes"] > 4 * MIB
    assert "apply --undo" in project.cordon("list").stdout
    project.cordon("discard")
    project.cordon("gc")
    assert used(project) < MIB
    project.cordon("apply", "--undo")
    assert os.listdir(project.root) == ["big"]


def test_the_base_of_a_sparse_file_is_sparse(project):
    with open(project.root / "image", "wb") as image:
        image.write(b"start")
        image.truncate(50 * MIB)
    project.sh("echo x >>image")
    assert used(project) < 5 * MIB
    os.utime(project.root / "image")
    project.cordon("apply")
    assert (project.root / "image").stat().st_size == 50 * MIB + 2


def test_the_state_folder_can_be_measured_and_removed(project):
    project.sh("echo 1 >f")
    project.sh("true")
    project.host("du", "-s", project.state)
    project.host("rm", "-rf", project.state)


def test_a_task_that_was_thinned_out_is_listed_and_can_be_resumed(project):
    project.write({"answer": "wrong\n"})
    steps = [sh(f"yes {step} | head -c 20M >big") for step in range(6)]
    run_agent(project, steps, "--verify", QUICK, "--max-steps", "6", task="Mend the answer.")
    assert used(project) < 5.2 * 20 * MIB
    (box,) = project.json("list")["boxes"]
    assert (box["task"], box["outcome"]) == ("Mend the answer.", "budget")
    assert "task: Mend the answer.  budget" in project.cordon("list").stdout
    resumed = run_agent(project, [sh("rm big"), answer("right"), DONE], "--resume", task=None)
    assert resumed.outcome == "verified"


def test_old_versions_of_a_file_of_a_few_megabytes_thin_out_too(project):
    project.write({"big": b"x" * 6 * MIB})
    for step in range(7):
        project.cordon("run", "sh", "-c", GROW, str(step))
    assert used(project) < 5.2 * 6 * MIB
