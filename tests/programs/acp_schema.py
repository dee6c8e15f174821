"""Holds an agent's messages against the ACP schema in the file that is named.

Each line of input is [method, message], where a response has its request's method. Each line of
output is what is wrong, or empty. The schema's top level takes any method with any parameters, so
a message is also held against its own method's definition.
"""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator

schema = json.loads(Path(sys.argv[1]).read_text())
definitions = schema["$defs"]


def problems(name, value):
    validator = Draft202012Validator({"$defs": definitions, "$ref": f"#/$defs/{name}"})
    return [error.message for error in validator.iter_errors(value)]


for line in sys.stdin:
    method, message = json.loads(line)
    found = [] if message.get("jsonrpc") == "2.0" else ["no version"]
    if "error" in message:
        found += problems("Error", message["error"]) + problems("RequestId", message["id"])
    else:
        answers = "result" in message
        (name,) = (
            name
            for name, definition in definitions.items()
            if definition.get("x-method") == method and name.endswith("Response") == answers
        )
        found += problems(name, message["result" if answers else "params"])
    print(json.dumps(found), flush=True)
