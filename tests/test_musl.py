"""The source needs nothing that only glibc declares."""

import shlex
import subprocess

import pytest
from support.project import BUILD, SOURCE, need


def output_of(*argv):
    return subprocess.run(argv, cwd=BUILD, capture_output=True, text=True, check=True).stdout


@pytest.mark.heavy
def test_it_compiles_against_musls_headers():
    need("musl-gcc")
    flags = shlex.split(output_of("make", "-s", "-o", "Makefile", "print-lint-flags"))
    # The other libraries' headers lie among glibc's, so they are searched after musl's.
    shared = ["/usr/include", f"/usr/include/{output_of('gcc', '-print-multiarch').strip()}"]
    flags = [flag for flag in flags if flag.removeprefix("-I") not in shared]
    flags += [f"-idirafter{folder}" for folder in shared]
    argv = ["musl-gcc", *flags, "-Werror", "-fsyntax-only", *SOURCE.glob("src/**/*.c")]
    result = subprocess.run(argv, cwd=BUILD, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
