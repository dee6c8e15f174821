"""A folder includes only folders above it in ORDER."""

import re

from support.project import SOURCE

FOLDERS = "base policy box jail sandbox net review files index llm agent cli"
ORDER = FOLDERS.split()
STRANGERS = {"jail": {"box"}, "llm": set(ORDER) - {"base", "llm"}}


def test_every_folder_has_a_place():
    assert {path.name for path in (SOURCE / "src").iterdir() if path.is_dir()} == set(ORDER)


def test_includes_point_upwards():
    wrong = []
    for path in (SOURCE / "src").glob("**/*.[ch]"):
        folder = path.relative_to(SOURCE / "src").parts[0]
        allowed = set(ORDER[: ORDER.index(folder) + 1]) - STRANGERS.get(folder, set())
        for name in re.findall(r'^#\s*include "([^"]+)"', path.read_text(), re.M):
            if name.split("/")[0] not in allowed:
                wrong.append(f"{path} includes {name}")
    assert not wrong
