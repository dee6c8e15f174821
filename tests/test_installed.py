"""Each helper program and kind of data file is found. `make installcheck` runs this too."""

import pytest
from support.diagnosis import examine, failed


def test_the_doctor_finds_nothing_wrong(repo):
    assert failed(examine(repo, status=0)) == []


@pytest.mark.parametrize("policy", ["default", "strict", "agent"])
def test_policies(project, policy):
    assert project.sh("echo ran", "--policy", policy) == "ran\n"


def test_the_proxy(project):
    assert "127.0.0.1" in project.sh('echo "$https_proxy"', "--allow", "example.org")


def test_the_map(repo):
    assert "main.c" in repo.cordon("map").stdout


def test_the_apparmor_profile(folder):
    assert "userns," in folder.cordon("doctor", "--apparmor-profile").stdout
