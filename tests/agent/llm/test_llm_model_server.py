"""The providers' own SDKs read the scripted server, so what cordon agrees with is their format."""

import json
import os
from pathlib import Path

import pytest
from support.model_server import PROVIDERS, ModelServer, break_off, call, fail, overflow, say
from support.project import SOURCE

SDKS = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"), "sdks/bin/python")


@pytest.mark.heavy
@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_providers_own_sdk_agrees_with_the_server(folder, provider):
    if not SDKS.exists():
        pytest.skip("the SDKs are not installed: see .ci/setup.d/llm.sh")
    text, usage = 'I will look at "naïve" 🙂.', {"input": 70, "cached": 0, "output": 30}
    calls = [call("view_file", path="a é.c"), call("view_file", path="b.c")]
    script = [say(text, *calls, reasoning="Let me think about it.", usage=usage)]
    script += [fail(429, "slow down"), overflow(), break_off(500), say("Done.", usage=usage)]
    with ModelServer(script, provider, split=True) as model:
        program = SOURCE / "tests/programs/sdk_client.py"
        output = folder.host(SDKS, program, provider, str(len(script)), env=model.env).stdout
    first, limited, too_long, broken, last = map(json.loads, output.splitlines())

    assert first == [text, [[each.name, each.arguments] for each in calls], 70, 30]
    assert limited["status"] == 429 and "slow down" in limited["text"]
    assert too_long["status"] == 400 and "scripted failure" in broken["text"]
    assert last == ["Done.", [], 70, 30]
    assert model.requests[-1].last == "ok\nok"
