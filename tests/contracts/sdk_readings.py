"""Reads a recorded reply with its vendor's own SDK: the client, its stream parser and its accumulator."""

import json
from dataclasses import dataclass, field
from typing import Any

import anthropic
import httpx2
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

Json = dict[str, Any]
QUESTION: Any = [{"role": "user", "content": "Hello."}]


@dataclass
class Reading:
    """What a reply says, in the terms of our journal."""

    text: Any
    calls: list[Json]
    usage: dict[str, int]
    finish: str
    # The whole reply as the SDK has it, for the rules that explain a difference.
    whole: Json = field(default_factory=dict)


class Reader:
    """The SDKs' clients, on a transport that answers with a recording and opens no connection."""

    def __init__(self) -> None:
        self.recorded: Json = {}
        http = httpx2.Client(transport=httpx2.MockTransport(self.respond), trust_env=False)
        options: Json = {"api_key": "none", "base_url": "http://sdk.invalid", "max_retries": 0}
        self.openai = openai.OpenAI(http_client=http, **options)
        self.anthropic = anthropic.Anthropic(http_client=http, **options)

    def respond(self, _request: httpx2.Request) -> httpx2.Response:
        status, body = self.recorded["status"], self.recorded["body"]
        if isinstance(body, str):
            return httpx2.Response(status, text=body, headers={"content-type": "text/event-stream"})
        return httpx2.Response(status, json=body)

    def read(self, recorded: Json) -> Reading:
        """Raises what the SDK raises."""
        self.recorded = recorded
        read = {"openai-chat": self.chat, "openai-responses": self.responses, "anthropic": self.messages}
        return read[recorded["api"]](isinstance(recorded["body"], str))

    def chat(self, is_stream: bool) -> Reading:
        create = self.openai.chat.completions.create
        completion: Any
        if is_stream:
            state: Any = ChatCompletionStreamState()
            for chunk in create(model="recorded", messages=QUESTION, stream=True):
                # The accumulator fails on OpenRouter's citations, which have no index. We do not read them.
                for streamed in chunk.choices:
                    (streamed.delta.model_extra or {}).pop("annotations", None)
                state.handle_chunk(chunk)
            completion = state.current_completion_snapshot
        else:
            completion = create(model="recorded", messages=QUESTION)
        choice, usage = completion.choices[0], completion.usage
        calls = choice.message.tool_calls or []
        return Reading(
            text=choice.message.content or "",
            calls=[call(each.id, each.function.name, each.function.arguments) for each in calls],
            usage=openai_usage(usage, "prompt_tokens", "completion_tokens"),
            finish="refusal" if choice.message.refusal else choice.finish_reason,
            whole=completion.to_dict(warnings=False),
        )

    def responses(self, is_stream: bool) -> Reading:
        response: Any
        if is_stream:
            with self.openai.responses.stream(model="recorded", input=QUESTION) as stream:
                response = stream.get_final_response()
        else:
            response = self.openai.responses.create(model="recorded", input=QUESTION)
        calls = [item for item in response.output if item.type == "function_call"]
        parts = [part for item in response.output if item.type == "message" for part in item.content]
        finish = response.incomplete_details.reason if response.status == "incomplete" else response.status
        return Reading(
            text=response.output_text,
            calls=[call(each.call_id, each.name, each.arguments) for each in calls],
            usage=openai_usage(response.usage, "input_tokens", "output_tokens"),
            finish="refusal" if any(part.type == "refusal" for part in parts) else finish,
            whole=response.to_dict(warnings=False),
        )

    def messages(self, is_stream: bool) -> Reading:
        message: Any
        if is_stream:
            with self.anthropic.messages.stream(model="recorded", messages=QUESTION, max_tokens=1) as stream:
                message = stream.get_final_message()
        else:
            message = self.anthropic.messages.create(model="recorded", messages=QUESTION, max_tokens=1)
        calls = [block for block in message.content if block.type == "tool_use"]
        return Reading(
            text="".join(block.text for block in message.content if block.type == "text"),
            calls=[call(each.id, each.name, json.dumps(each.input)) for each in calls],
            usage={
                "input": message.usage.input_tokens,
                "cached_input": message.usage.cache_read_input_tokens or 0,
                "cache_write": message.usage.cache_creation_input_tokens or 0,
                "output": message.usage.output_tokens,
            },
            finish=message.stop_reason,
            whole=message.to_dict(warnings=False),
        )


def call(id: str | None, name: str, arguments: str | None) -> Json:
    """Arguments are compared as values if they parse, since their spacing means nothing."""
    try:
        return {"id": id, "name": name, "arguments": json.loads(arguments or "")}
    except ValueError:
        return {"id": id, "name": name, "arguments": arguments or ""}


def openai_usage(usage: Any, input_key: str, output_key: str) -> dict[str, int]:
    """OpenAI's count of input includes the cache's tokens, and our journal counts each token once."""

    def count(holder: Any, key: str) -> int:
        return getattr(holder, key, None) or 0

    details = getattr(usage, f"{input_key}_details", None)
    cached, written = count(details, "cached_tokens"), count(details, "cache_write_tokens")
    return {
        "input": count(usage, input_key) - cached - written,
        "cached_input": cached,
        "cache_write": written,
        "output": count(usage, output_key),
    }
