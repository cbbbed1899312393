"""Checks a request to a model against the request types of the `openai` and `anthropic` packages."""

import re
from typing import Any
from urllib.parse import unquote, urlsplit

import typed
from anthropic.types import message_create_params as messages
from openai.types.chat import completion_create_params as chat
from openai.types.responses import response_create_params as responses

# Each API's type for a plain request, and for a streamed one.
TYPES = {
    "openai-chat": (chat.CompletionCreateParamsNonStreaming, chat.CompletionCreateParamsStreaming),
    "openai-responses": (responses.ResponseCreateParamsNonStreaming, responses.ResponseCreateParamsStreaming),
    "anthropic": (messages.MessageCreateParamsNonStreaming, messages.MessageCreateParamsStreaming),
}
PATHS = {"/chat/completions": "openai-chat", "/responses": "openai-responses", "/messages": "anthropic"}
# Anthropic's SDK moves the model from the body to these paths, and adds the cloud's version to the body.
CLOUD_PATHS = {
    "bedrock-2023-05-31": re.compile(r"/model/(.+)/invoke(-with-response-stream)?$"),
    "vertex-2023-10-16": re.compile(r"/publishers/anthropic/models/(.+):(rawPredict|streamRawPredict)$"),
}


def problems(method: str, target: str, body: Any) -> list[str]:
    path = unquote(urlsplit(target).path)
    if method == "GET" and path.endswith("/models"):
        return []
    for ending, api in PATHS.items():
        if method == "POST" and path.endswith(ending):
            return body_problems(api, body)
    for version, pattern in CLOUD_PATHS.items():
        if method == "POST" and (match := pattern.search(path)):
            return cloud_problems(version, match[1], body)
    return [f"{method} {path}: no such operation"]


def body_problems(api: str, body: dict[str, Any]) -> list[str]:
    plain, streamed = TYPES[api]
    return typed.problems(body, streamed if body.get("stream") else plain, api)


def cloud_problems(version: str, model: str, body: dict[str, Any]) -> list[str]:
    body = dict(body)
    if body.pop("anthropic_version", None) != version or "model" in body:
        return [f"anthropic: this cloud needs anthropic_version {version}, and no model in the body"]
    return body_problems("anthropic", {**body, "model": model})
