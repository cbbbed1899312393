"""A fake of OpenAI's Chat Completions. The agent follows a script, and the judge passes everything."""

import json
import re
from collections.abc import Callable
from typing import Any

from loopback import JSON, Caller, after, encode
from verdicts import passing_value

Message = dict[str, Any]
Script = Callable[[list[Message]], Message]
VERDICT_TOOL = re.compile("grade|verdict", re.IGNORECASE)
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def says(text: str) -> Message:
    return {"role": "assistant", "content": text}


def calls(tool: str, arguments: object, turn: int) -> Message:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    call = {"id": f"call-{turn}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class Model:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.delay = 0.0
        self.calls = self.request_bytes = self.in_flight = self.most_in_flight = 0
        self.held: list[Callable[[], None]] | None = None

    def hold(self) -> None:
        """No call is answered until `release`."""
        self.held = []

    def release(self) -> None:
        held = self.held or []
        self.held = None
        for respond in held:
            respond()

    def answer(self, caller: Caller, _target: str, body: bytes) -> None:
        self.calls += 1
        self.request_bytes += len(body)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        request = json.loads(body)
        message = self.reply_to(request)
        envelope = {"id": f"chatcmpl-{self.calls}", "created": 0, "model": request["model"]}

        def respond() -> None:
            self.in_flight -= 1
            if request.get("stream"):
                caller.respond(streamed(envelope, message), b"text/event-stream")
            else:
                caller.respond(whole(envelope, message), JSON)

        if self.held is None:
            after(self.delay, respond)
        else:
            self.held.append(respond)

    def reply_to(self, request: dict[str, Any]) -> Message:
        """A judge asks for its verdict either as a response format or as a call of a tool."""
        if wanted := request.get("response_format"):
            schema = wanted["json_schema"]["schema"]
            return says(json.dumps(passing_value(schema, schema)))
        for tool in request.get("tools") or ():
            if VERDICT_TOOL.search(name := tool["function"]["name"]):
                schema = tool["function"]["parameters"]
                return calls(name, passing_value(schema, schema), 0)
        return self.script(request["messages"])


def finish_reason(message: Message) -> str:
    return "tool_calls" if "tool_calls" in message else "stop"


def whole(envelope: dict[str, Any], message: Message) -> bytes:
    choice = {"index": 0, "message": message, "finish_reason": finish_reason(message)}
    return encode({**envelope, "object": "chat.completion", "choices": [choice], "usage": USAGE})


def streamed(envelope: dict[str, Any], message: Message) -> bytes:
    envelope = {**envelope, "object": "chat.completion.chunk"}
    choices: list[object] = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas(message)]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish_reason(message)})
    chunks = [{**envelope, "choices": [choice]} for choice in choices]
    chunks.append({**envelope, "choices": [], "usage": USAGE})
    return b"".join(b"data: %b\n\n" % encode(chunk) for chunk in chunks) + b"data: [DONE]\n\n"


def deltas(message: Message) -> list[Message]:
    """Splits a message in two, so that the client has to put it together."""
    if "tool_calls" not in message:
        text = message["content"]
        return [{"role": "assistant", "content": text[:8]}, {"content": text[8:]}]
    (call,) = message["tool_calls"]
    text = call["function"]["arguments"]
    first = {**call, "index": 0, "function": {**call["function"], "arguments": text[:8]}}
    rest = {"index": 0, "function": {"arguments": text[8:]}}
    return [{"role": "assistant", "tool_calls": [first]}, {"tool_calls": [rest]}]
