"""`cordon mcp`, by hand on the wire."""

import json


class Server:
    def __init__(self, project, *flags):
        self.process = project.start("mcp", *flags)

    def send(self, message):
        text = message if isinstance(message, str) else json.dumps({"jsonrpc": "2.0", **message})
        self.process.stdin.write(text + "\n")
        self.process.stdin.flush()

    def reply(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, method, **params):
        self.send({"id": 1, "method": method, "params": params})
        return self.reply()

    def call(self, tool, fails=False, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)["result"]
        assert result["isError"] == fails, result
        return result["content"][0]["text"]

    def close(self):
        self.process.stdin.close()
        assert self.process.stdout.read() == ""
        assert self.process.wait() == 0, self.process.stderr.read()
