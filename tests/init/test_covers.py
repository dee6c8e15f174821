"""Hiding a host's file from a jail that has already seen it."""

import json

import pytest
from support.project import BUILD

DRIVER = BUILD / "jail-driver"


def outputs(project, *words):
    lines = map(json.loads, project.host(DRIVER, *words).stdout.splitlines())
    return [line["output"] for line in lines if "output" in line]


@pytest.mark.parametrize("content", ["", "clean"])
@pytest.mark.parametrize("in_use", [False, True])
@pytest.mark.parametrize("name", ["note", "a/b/note"])
def test_in_the_workspace_now_and_after_a_restack(project, name, in_use, content):
    project.write({name: "private", "a/b/other": "other"})
    hold = f"exec 3<{name}; sleep 900 <&3 &" if in_use else ""
    look = ["run", f"cat {name}; cat a/b/other; touch a/b/new"]
    steps = ["run", f"cat {name}; {hold}", "cover", project.root / name, content, *look]
    seen = outputs(project, *steps, "end", "snapshot", *look)
    assert seen == ["private", f"{content}other", f"{content}other"]
    assert project.read(name) == "private"
    assert [change["path"] for change in project.json("status")["changes"]] == ["a/b/new"]


@pytest.mark.parametrize("path", ["/usr/share/common-licenses", "/usr/share/common-licenses/GPL-3"])
def test_in_a_read_only_folder_now_and_after_a_restack(project, path):
    file = "/usr/share/common-licenses/GPL-3"
    look = ["run", f"grep -qs GNU {file} && echo seen; touch {path} && echo wrote; touch new"]
    assert outputs(project, *look, "cover", path, "", *look, "snapshot", *look) == [
        "seen\n",
        "",
        "",
    ]


def test_a_jail_that_cannot_be_kept_safe_ends_with_the_reason(project):
    result = project.host(DRIVER, "cover", "", "the scan failed", "run", "touch ran", status=None)
    assert "the jail was ended: the scan failed" in result.stdout + result.stderr
    assert project.sh("ls") == ""
