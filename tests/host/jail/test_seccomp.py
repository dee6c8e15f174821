"""The filter as the kernel applies it. Each call has arguments that make it harmless outside."""

import json
import os
import platform
import shutil
import signal
import termios

import pytest
from support import syscalls
from support.project import SOURCE

PYTHON = ["/usr/bin/python3", "-S"]
NEWUSER, HIGH = 0x10000000, 1 << 32

# Each with what the jail answers. The kernel itself answers otherwise.
FIXED = {
    f"unshare {NEWUSER | 0x2000}": "EPERM",
    f"clone {NEWUSER | 0x200} {NEWUSER | 0x200}": "EPERM",
    "clone3": "ENOSYS",
    "io_uring_setup": "ENOSYS",
    "io_uring_enter 999": "ENOSYS",
    "io_uring_register 999": "ENOSYS",
    "keyctl 999": "ENOSYS",
    "add_key": "ENOSYS",
    "request_key": "ENOSYS",
    "socket 40 15": "EAFNOSUPPORT",
    f"socket {HIGH | 40} 15": "EAFNOSUPPORT",
    f"ioctl 999 {termios.TIOCSTI}": "EPERM",
    f"ioctl 999 {HIGH | termios.TIOCSTI}": "EPERM",
    f"ioctl 999 {HIGH | termios.TIOCLINUX}": "EPERM",
    "prlimit64 1 0 8": "EPERM",
}
BY_DEFAULT = {
    "mount": "EPERM",
    "setns 999": "EPERM",
    "pidfd_getfd 999": "EPERM",
    "chroot": "EPERM",
    "socket 38 15": "EAFNOSUPPORT",
    "socket 17 15": "EAFNOSUPPORT",
    "ustat": "ENOSYS",
}


@pytest.fixture
def caller(project):
    shutil.copy(syscalls.__file__, project.root)
    return project


def use_profile(project, profile, prefix=b""):
    path = project.home / "profile.json"
    path.write_bytes(prefix + json.dumps(profile, indent=1).replace("\n", "\r\n").encode())
    project.env["CORDON_SECCOMP"] = str(path)
    return path


def refusing(name, code):
    rule = {"names": [name], "action": "SCMP_ACT_ERRNO", "errnoRet": code}
    return {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}


def inside(project, *calls):
    return project.cordon("run", "--", *PYTHON, "syscalls.py", "call", *calls).stdout.split()


def assert_refused(project, calls):
    assert dict(zip(calls, inside(project, *calls), strict=True)) == calls
    outside = project.host(*PYTHON, "syscalls.py", "call", *calls).stdout.split()
    same = [call for call, answer in zip(calls, outside, strict=True) if calls[call] == answer]
    # A kernel may be built without these.
    assert not [call for call in same if not call.startswith(("io_uring", "ustat"))]


def test_the_default_profile_refuses_what_it_does_not_list(caller):
    assert_refused(caller, FIXED | BY_DEFAULT)
    assert inside(caller, "999", "0x40000027") == ["ENOSYS", "ENOSYS"]


def test_no_profile_lifts_the_fixed_refusals(caller):
    use_profile(caller, {"defaultAction": "SCMP_ACT_ALLOW"})
    assert_refused(caller, FIXED)
    assert inside(caller, "mount", "socket 38 15") == ["EFAULT", "EINVAL"]


def test_the_default_profile_allows_what_tools_need(caller):
    calls = ["personality 0xffffffff", "personality 0x40000", "socket 1 1", "socket 2 1"]
    calls += ["socket 16 3", "unshare 0x200", "membarrier", "prlimit64 1"]
    assert inside(caller, *calls) == ["ok"] * len(calls)
    assert inside(caller, "ptrace 2 99999", "personality 0x400000") == ["ESRCH", "ENOSYS"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="x86-64 machine code")
def test_the_32_bit_entry_kills(project):
    getpid = (
        "import ctypes, mmap; page = mmap.mmap(-1, 4096, prot=7);"
        "page.write(bytes.fromhex('b814000000 cd80 c3'));"
        "ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()"
    )
    outside = project.host(*PYTHON, "-c", getpid, status=None)
    assert outside.returncode in (0, -signal.SIGSEGV), "0, unless the kernel has no such entry"
    use_profile(project, {"defaultAction": "SCMP_ACT_ALLOW", "architectures": ["SCMP_ARCH_X86"]})
    status = 128 + signal.SIGSEGV if outside.returncode else 128 + signal.SIGSYS
    result = project.cordon("run", "--", *PYTHON, "-c", getpid, status=status)
    assert outside.returncode or "seccomp" in result.stderr


def test_a_profile_in_dockers_form_works_as_it_is(caller):
    shipped = json.loads((SOURCE / "policy/seccomp.json").read_text())["syscalls"]
    allowed = {n for rule in shipped if rule["action"] == "SCMP_ACT_ALLOW" for n in rule["names"]}
    admin = {"caps": ["CAP_SYS_ADMIN"]}
    masked = {"index": 0, "value": 2114060288, "op": "SCMP_CMP_MASKED_EQ"}
    rules = [
        {"names": sorted(allowed - {"clone", "ptrace", "unshare", "sync"}), "args": None},
        {"names": ["ptrace"], "includes": {"minKernel": "4.8"}},
        {"names": ["clone", "mount", "unshare"], "includes": admin},
        {"names": ["clone"], "args": [masked], "excludes": admin, "comment": ""},
        {"names": ["sync"], "action": "SCMP_ACT_ERRNO", "errnoRet": 5, "excludes": admin},
    ]
    arch = {"architecture": "SCMP_ARCH_X86_64", "subArchitectures": ["SCMP_ARCH_X86"]}
    profile = {"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 1, "archMap": [arch]}
    profile["syscalls"] = [{"action": "SCMP_ACT_ALLOW"} | rule for rule in rules]
    use_profile(caller, profile, prefix=b"\xef\xbb\xbf")
    calls = {"ptrace 2 99999": "ESRCH", "mount": "EPERM", "sync": "EIO", "999": "ENOSYS"}
    assert inside(caller, *calls) == list(calls.values())
    assert caller.sh("echo forks | cat") == "forks\n"


def test_a_broken_profile_refuses_the_run(project):
    path = use_profile(project, {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"nmes": []}]})
    result = project.cordon("run", "--", "echo", "ran", status=125)
    assert f'{path}: syscalls[0]: unknown key "nmes"' in result.stderr
    assert 'did you mean "names"?' in result.stderr
    assert result.stdout == ""


def test_a_profile_too_large_for_the_kernel_refuses_the_run(project):
    rule = {"names": ["read", "write", "close", "dup", "fcntl", "ioctl"], "action": "SCMP_ACT_LOG"}
    rule["args"] = [{"index": 0, "value": n * 3, "op": "SCMP_CMP_EQ"} for n in range(700)]
    use_profile(project, {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]})
    assert "there is room for" in project.cordon("run", "true", status=125).stderr


def test_the_cache_is_used_but_never_stale(caller):
    path = use_profile(caller, refusing("getppid", 5))
    assert inside(caller, "getppid") == ["EIO"]
    [entry] = caller.state.glob("**/filter-*")
    inode = entry.stat().st_ino
    assert caller.sh(f"test -e {entry} || echo hidden") == "hidden\n"
    assert entry.stat().st_ino == inode

    before = path.stat()
    use_profile(caller, refusing("getppid", 2))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert inside(caller, "getppid") == ["ENOENT"]
    assert list(caller.state.glob("**/filter-*")) == [entry]


def test_a_damaged_cache_is_compiled_again(project):
    project.sh("true")
    [entry] = project.state.glob("**/filter-*")
    good = entry.read_bytes()
    for bad in (b"", good[:-16], good[:-24] + bytes(8) + good[-16:], good + good):
        entry.write_bytes(bad)
        project.sh("true")
        assert entry.read_bytes() == good
    entry.chmod(0o666)
    project.sh("true")
    assert entry.stat().st_mode & 0o777 == 0o600


def test_refused_calls_can_be_named_without_root(caller):
    calls = ["mount", "mount", "keyctl", "999"]
    argv = ["--", *PYTHON, "syscalls.py", "call", *calls]
    quiet = caller.cordon("run", *argv)
    logged = caller.cordon("run", "--log-refused", *argv)
    assert logged.stdout == quiet.stdout
    assert "refused" not in quiet.stderr
    assert logged.stderr.count("refused mount with EPERM: the seccomp profile") == 1
    assert "refused keyctl with ENOSYS: no profile can allow this" in logged.stderr
    assert "refused system call 999" in logged.stderr


def test_the_rename_listener_does_not_lift_a_profiles_refusal(project):
    project.write({"a": "", "b": ""})
    project.sh("mv a c")
    profile = refusing("renameat2", 13)
    profile["syscalls"][0]["names"] += ["rename", "renameat"]
    use_profile(project, profile)
    assert "Permission denied" in project.cordon("run", "mv", "b", "d", status=1).stderr
