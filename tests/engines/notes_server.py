"""An MCP server over standard input and output. Its one tool answers with the program's argument."""

import json
import sys
from typing import Any

TOOL = {
    "name": "look_up",
    "description": "Looks a topic up in the team's notes.",
    "inputSchema": {"type": "object", "properties": {"topic": {"type": "string"}}, "required": ["topic"]},
}


def answer(request: dict[str, Any]) -> dict[str, Any]:
    match request:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            about = {"name": "notes", "version": "1"}
            return {
                "result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}
            }
        case {"method": "tools/list"}:
            return {"result": {"tools": [TOOL]}}
        case {"method": "tools/call", "params": {"name": "look_up", "arguments": {"topic": str()}}}:
            return {"result": {"content": [{"type": "text", "text": sys.argv[1]}]}}
        case _:
            return {"error": {"code": -32601, "message": "This server does not take that request."}}


for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer(message)}), flush=True)
