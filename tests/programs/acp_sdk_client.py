"""Drives an agent with the official ACP SDK, and prints what the SDK made of it.

Usage: acp_sdk_client.py LOG CORDON [OPTION...]. The agent's own lines are copied to LOG.
"""

import asyncio
import json
import os
import sys

import acp
from acp import schema

seen = []


class Client:
    async def session_update(self, session_id, update, **_):
        seen.append(update.model_dump(by_alias=True, exclude_none=True))
        if seen[-1].get("title") == "run_command sleep 999":
            await connection.cancel(session_id=session_id)

    async def request_permission(self, session_id, tool_call, options, **_):
        seen.append({"permission": tool_call.model_dump(by_alias=True, exclude_none=True)})
        (option,) = (each for each in options if each.kind == "allow_once")
        outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)


async def main():
    global connection
    cwd = os.getcwd()
    argv = ("sh", "-c", '"$@" | tee "$0"', *sys.argv[1:])
    async with acp.spawn_agent_process(Client(), *argv, env=os.environ) as (connection, _):
        hello = await connection.initialize(protocol_version=acp.PROTOCOL_VERSION)
        assert hello.protocol_version == 1 and hello.agent_capabilities.load_session
        session = (await connection.new_session(cwd=cwd, mcp_servers=[])).session_id
        for text in ("Fix it.", "Wait."):
            blocks = [schema.TextContentBlock(type="text", text=text)]
            reply = await connection.prompt(session_id=session, prompt=blocks)
            seen.append({"stop": reply.stop_reason})
        await connection.close_session(session_id=session)
        await connection.load_session(cwd=cwd, session_id=session, mcp_servers=[])


asyncio.run(main())
print(json.dumps(seen))
