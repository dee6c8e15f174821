"""How to run mini-swe-agent unattended. It runs the model's commands unconfined."""

import json
from collections.abc import Mapping
from pathlib import Path

TRAJECTORY = "trajectory.json"
# Without these it asks questions, and fetches a price list.
ENV = {"OPENAI_API_KEY": "none", "MSWEA_CONFIGURED": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def command(
    venv: Path,
    scratch: Path,
    task: str,
    *,
    model: str,
    sampling: Mapping[str, object],
    steps: int,
    native_tools: bool,
) -> list[str]:
    """Its settings, and later its TRAJECTORY, go in `scratch`."""
    config = {
        "agent": {"step_limit": steps},
        "model": {
            "model_name": model,
            "model_kwargs": {**sampling, "timeout": 1800},
            "cost_tracking": "ignore_errors",
        },
    }
    (scratch / "config.yaml").write_text(json.dumps(config))
    argv = [str(venv / "bin/mini"), "--yolo", "--exit-immediately", "--task", task]
    argv += ["-c", "mini.yaml" if native_tools else "mini_textbased.yaml"]
    argv += ["-c", str(scratch / "config.yaml"), "--output", str(scratch / TRAJECTORY)]
    return argv if native_tools else [*argv, "--model-class", "litellm_textbased"]
