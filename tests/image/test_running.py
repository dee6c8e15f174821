"""A jail whose system is an image."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from support.agent import DONE, QUICK, answer, changed, run_agent, sh
from support.images import busybox, debian, entry, link, make_image, serve, tool
from support.model_server import call
from support.project import PATIENCE, need


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    config = ["--config.env=PATH=/opt/bin:/bin", "--config.env=FROM_IMAGE=a=b"]
    more = [entry("root/.profile", "the image's\n"), entry("usr/share/a", "a\n")]
    return make_image(tmp_path_factory.mktemp("image") / "layout", busybox(), more, config=config)


def test_the_image_takes_the_place_of_the_system(repo, image):
    repo.write({".env": "TOKEN=hunter2\n"})
    repo.write({".cargo/bin/tool": "", ".ssh/id": "hunter2"}, repo.home)
    env = {"CC": "/usr/bin/gcc", "TERM": "vt100", "MINE": "passed"}
    script = "cat /etc/os-release README; id -un; env; ls /usr ~/.cargo; cat .env ~/.ssh/id || :"
    script = script.replace("~/.cargo;", "~/.cargo || :;")
    seen = repo.sh(script, "--image", image, "--env", "MINE", env=env).splitlines()
    name = repo.host("id", "-un").stdout.strip()
    assert seen[:3] == ["ID=box", "hello", name] and seen[-2:] == ["/usr:", "share"]
    assert {"PATH=/opt/bin:/bin", "FROM_IMAGE=a=b", "TERM=vt100", "MINE=passed"} <= set(seen)
    assert not [line for line in seen if "hunter2" in line or line.startswith("CC=")]
    assert "CC=/usr/bin/gcc" in repo.sh("env", "--image", "none", env=env)


def test_root_has_no_capability(repo, image):
    script = (
        "id -u; cat ~/.profile; grep -E '^(Cap(Eff|Prm|Bnd)|NoNewPrivs|Seccomp):' "
        " /proc/self/status; chown mail:8 README; busybox mount -t tmpfs x /tmp ||"
        " echo 9 >/proc/sys/kernel/shmmni || echo refused"
    )
    seen = repo.sh(script, "--image", image, "--as-root").split()
    assert seen[:3] == ["0", "the", "image's"] and seen.count("0" * 16) == 3
    assert seen[-5:] == ["NoNewPrivs:", "1", "Seccomp:", "2", "refused"]
    repo.sh("chown mail:8 README", status=1)
    assert repo.sh("id -un", "--as-root", "--image", "none") == "root\n"


def test_changes_to_the_system_roll_back_and_fork_and_are_no_part_of_the_diff(repo, image):
    repo.sh("echo new >/bin/new; mkdir /top; rm -r /usr/share; echo >file", "--image", image)
    assert changed(repo) == {"file"} and "new\n" not in repo.cordon("diff").stdout
    repo.cordon("fork", "copy")
    repo.cordon("rollback")
    assert repo.sh("cat /usr/share/a; ! ls /bin/new /top") == "a\n"
    assert repo.sh("cat /bin/new; ls -d /top; ls /usr", "-b", "copy") == "new\n/top\n"
    assert repo.sh("cat /bin/new", "-b", "copy", "--rm") == "new\n"
    repo.cordon("apply", "-b", "copy")
    assert repo.read("file") == "\n" and repo.sh("cat /bin/new", "-b", "copy") == "new\n"


def test_status_names_the_files_that_root_left_in_its_home(repo, image):
    repo.sh("echo >~/plan; echo >~/.history", "--image", image, "--as-root")
    said = repo.cordon("status")
    listed = said.stdout + said.stderr
    assert "plan" in listed and ".history" not in listed


def test_a_box_remembers_its_image_by_digest(project):
    layout = project.scratch / "layout"
    name = make_image(layout, busybox(), [entry("which", "old\n")])
    project.sh("echo mine >/mine", "--image", name)
    make_image(layout, busybox(), [entry("which", "new\n")])
    assert project.sh("cat /which", "--image", name, "-b", "other") == "new\n"
    kept = project.cordon("run", "--image", name, "cat", "/which", "/mine")
    assert kept.stdout == "old\nmine\n" and "stays in image" in kept.stderr
    assert "stays in image" in project.cordon("run", "--rm", "--image", name, "cat").stderr

    other = make_image(layout, busybox(), [entry("which", "other\n")], tag="other")
    assert project.sh("cat /which; ! cat /mine", "--image", other) == "other\n"
    assert project.sh("cat /which /mine", "--image", name) == "old\nmine\n"
    shutil.rmtree(project.state / "images")
    assert "ran in an earlier version" in project.cordon("run", "cat", "/which", status=125).stderr


def test_a_verdict_remembers_root_and_an_import_only_tells_of_it(repo, image):
    repo.sh("echo changed >README", "--image", image)
    repo.cordon("verify", "--as-root", "--verify", "[ $(id -u) = 0 ] && grep changed README")
    repo.cordon("verify")
    repo.cordon("export", "../box.tgz")
    assert "--as-root" in repo.cordon("import", "-b", "new", "../box.tgz").stderr
    assert repo.cordon("verify", "-b", "new", status=None).returncode == 1


def test_the_projects_file_can_name_it_and_others_join(project, image):
    settings = {"image": image, "as_root": True, "workspace_at": "/src"}
    project.write({".cordon.json": json.dumps(settings), "here": "here\n"})
    assert image in project.cordon("trust", input="y\n").stdout
    assert (
        '"image"' in project.cordon("policy", "show", "--json").stdout
        and not project.state.joinpath("images").exists()
    )
    first = project.start("run", "sh", "-c", "echo >/tmp/first; echo; cat")
    first.stdout.readline()
    assert (
        project.sh("ls /tmp/first; pwd; cat /src/here; echo $PATH")
        == "/tmp/first\n/src\nhere\n/opt/bin:/bin\n"
    )
    assert (
        "differs in: image" in project.cordon("run", "--image", "none", "true", status=125).stderr
    )
    first.communicate(timeout=PATIENCE)
    assert (
        "the jail has /proc there"
        in project.cordon("run", "--workspace-at", "/proc", "true", status=125).stderr
    )


def test_the_box_follows_the_hosts_commits_in_an_image_without_git(repo, image):
    repo.sh("echo box >>README", "--image", image)
    repo.write({"README": "host\n\n\n\nhello\n"})
    repo.commit("Edit")
    assert repo.sh("cat README /etc/os-release") == "host\n\n\n\nhello\nbox\nID=box\n"


def musl_system(scratch):
    need("musl-gcc")
    (scratch / "hi.c").write_text('#include <stdio.h>\nint main(void) { puts("musl runs"); }\n')
    tool("musl-gcc", "-o", scratch / "hi", scratch / "hi.c")
    [loader] = Path("/lib").glob("ld-musl-*.so.1")
    library = entry(f"lib/{loader.name}", loader.read_bytes())
    return [library, entry("usr/bin/hi", (scratch / "hi").read_bytes()), link("bin", "usr/bin")]


@pytest.mark.parametrize("has_shell", [True, False], ids=["musl", "no shell"])
def test_the_agent_works_without_the_hosts_system(repo, has_shell):
    layers = [musl_system(repo.scratch)]
    if has_shell:
        names = tool("busybox", "--list", text=True).split()
        layers += [
            busybox()[1:2] + [link(f"bin/{name}", "busybox") for name in names if name != "busybox"]
        ]
    config = ["--config.env=LD_LIBRARY_PATH=/lib"]
    image = make_image(repo.scratch / "layout", *layers, config=config)
    repo.write({"answer": "wrong\n"})
    repo.commit("Break it")
    script = [
        call("grep", pattern="wrong"),
        call("find_symbol", name="main"),
        sh("hi; git log -1; ls /usr/lib"),
        answer("right"),
        DONE,
    ]
    run = run_agent(repo, script, "--image", image, "--verify", QUICK)
    assert "answer" in run.answers[0] and "src/main.c" in run.answers[1]
    assert all(part in run.answers[2] for part in ("musl runs", "Break it", "No such file"))
    assert run.outcome == "verified" and changed(repo) == {"answer"}
    repo.cordon("verify", "--verify", QUICK)


def test_an_agent_joins_a_jail_that_was_started_without_its_tools(repo, image):
    server = repo.start("run", "--image", image, "sh", "-c", "echo up >/tmp/server; echo; cat")
    server.stdout.readline()
    script = [call("grep", pattern="hello"), sh("cat /tmp/server; git log -1"), DONE]
    run = run_agent(repo, script)
    assert "README" in run.answers[0] and "up\n" in run.answers[1] and "Start" in run.answers[1]
    server.communicate(timeout=PATIENCE)


def make_package(folder):
    """A compiler that no host has. As real packages do, it has a file of another owner."""
    control = "Package: shout\nVersion: 1\nArchitecture: all\nMaintainer: Test\nDescription: x\n"
    files = {
        "DEBIAN/control": control,
        "DEBIAN/postinst": "#!/bin/sh -e\nuseradd -r shout\nchown shout:mail /usr/bin/shout\n",
        "usr/bin/shout": '#!/bin/sh\ntr a-z A-Z <"$1" >"$2"\n',
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    (folder / "DEBIAN").chmod(0o755)
    tool("dpkg-deb", "--root-owner-group", "--build", folder, f"{folder}.deb")
    package = Path(f"{folder}.deb").read_bytes()
    digest = hashlib.sha256(package).hexdigest()
    sums = f"Filename: shout.deb\nSize: {len(package)}\nSHA256: {digest}\n"
    return {"shout.deb": package, "Packages": (control + sums).encode()}


@pytest.mark.heavy
def test_a_task_builds_with_a_package_that_its_set_up_installs(repo):
    files = make_package(repo.scratch / "shout")
    repo.write({"answer": "wrong\n"})
    repo.commit("Break it")

    def mirror(request):
        name = request.path.split("/")[-1]
        return 200 if name in files else 404, {}, files.get(name, b"")

    # A jail takes 127.0.0.1 for its own.
    with serve(mirror, "127.0.0.2") as host:
        setup = f"echo 'deb [trusted=yes] http://{host} ./' >/etc/apt/sources.list"
        setup += " && apt-get update && apt-get -y install shout"
        flags = ["--image", f"oci:{debian()}", "--setup", setup, "--setup-allow", host]
        flags += ["--verify", "shout answer /tmp/built && grep -x RIGHT /tmp/built"]
        script = [
            sh("dpkg -s shout"),
            sh("echo 'echo RIGHT >$2' >/usr/bin/shout"),
            answer("no"),
            DONE,
        ]
        run = run_agent(repo, [*script, answer("right"), DONE], *flags, "--as-root")
    assert "install ok installed" in run.answers[0]
    assert run.outcome == "verified" and run.result["repair_rounds"] == 1
    assert changed(repo) == {"answer"} and not shutil.which("shout")
    assert repo.sh("command -v shout") == "/usr/bin/shout\n"
    repo.cordon("rollback", "base")
    repo.sh("command -v apt-get && ! command -v shout && ! dpkg -s shout")
