"""A fake of OpenAI's Chat Completions. The agent follows a script, and the judge passes everything."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]
Script = Callable[[list[Message]], Message]


def says(text: str) -> Message:
    return {"role": "assistant", "content": text}


def calls(tool: str, arguments: object, turn: int) -> Message:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    call = {"id": f"call-{turn}", "type": "function", "function": function}
    return {"role": "assistant", "tool_calls": [call]}


class Model:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.delay = 0.0
        # While this event is unset, no call is answered.
        self.is_open = asyncio.Event()
        self.is_open.set()
        self.calls = self.request_bytes = self.in_flight = self.most_in_flight = 0

    async def answer(self, _target: str, body: bytes) -> object:
        self.calls += 1
        self.request_bytes += len(body)
        message = self.reply_to(json.loads(body))
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        await self.is_open.wait()
        if self.delay:
            await asyncio.sleep(self.delay)
        self.in_flight -= 1
        choice = {"message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}

    def reply_to(self, request: dict[str, Any]) -> Message:
        if wanted := request.get("response_format"):
            criteria = wanted["json_schema"]["schema"]["required"]
            return says(json.dumps({name: {"reason": "It is so.", "pass": True} for name in criteria}))
        return self.script(request["messages"])
