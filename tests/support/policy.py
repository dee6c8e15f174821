"""The user's settings, and what `cordon policy show` says."""

import json


def settings_file(project):
    return project.home / ".config/cordon/config.json"


def configure(project, settings):
    project.write({".config/cordon/config.json": json.dumps(settings)}, project.home)


def write_policy(project, name, content):
    """Writes a policy file outside the workspace and returns its path."""
    text = content if isinstance(content, (str, bytes)) else json.dumps(content)
    project.write({name: text}, project.scratch)
    return str(project.scratch / name)


def shown(project, *flags, **options):
    return project.json("policy", "show", *flags, **options)


def effective(project, *flags, **options):
    return shown(project, *flags, **options)["policy"]


def planned(project, *flags, **options):
    """Maps each path of the plan to its kind."""
    paths = shown(project, *flags, **options)["plan"]["paths"]
    return {entry["path"]: entry["kind"] for entry in paths}


def overlays(project, *flags, **options):
    """The copy-on-write folders besides the workspace, relative to the home."""
    return {
        path.removeprefix(f"{project.home}/")
        for path, kind in planned(project, *flags, **options).items()
        if kind == "copy-on-write" and path != str(project.root)
    }


def readable(project, paths, *flags, **options):
    """Those of the files that have any content inside the jail."""
    script = 'for f; do if [ -n "$(cat "$f" 2>/dev/null)" ]; then echo "$f"; fi; done'
    argv = ["run", *flags, "--", "sh", "-c", script, "sh", *map(str, paths)]
    return set(project.cordon(*argv, **options).stdout.splitlines())


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
