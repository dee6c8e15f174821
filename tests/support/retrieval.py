"""The tools through `cordon mcp`, and what .ci/setup.d/retrieval.sh installs."""

import json
import os
from pathlib import Path

INSTALLED = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci")) / "retrieval"


class Tools:
    def __init__(self, project, *flags, env=None):
        self.process = project.start("mcp", *flags, env=env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remarks = self.process.communicate()[1]
        assert self.process.returncode == 0, self.remarks

    def __call__(self, tool, /, **arguments):
        params = {"name": tool, "arguments": arguments}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        print(json.dumps(call), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())["result"]["content"][0]["text"]
