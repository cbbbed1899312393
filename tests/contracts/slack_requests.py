"""Checks a call of Slack's Web API with `slack-sdk`: the method, its arguments and its blocks."""

import inspect
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from slack_sdk import WebClient
from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block


def problems(_method: str, target: str, body: Any) -> list[str]:
    url = urlsplit(target)
    name = url.path.rsplit("/", 1)[-1]
    function = getattr(WebClient, name.replace(".", "_"), None)
    if function is None:
        return [f"{name}: no such method"]
    given: dict[str, Any] = {**dict(parse_qsl(url.query)), **(body or {})}
    parameters = inspect.signature(function).parameters.values()
    known = {each.name: each for each in parameters if each.kind is each.KEYWORD_ONLY}
    required = [key for key, each in known.items() if each.default is each.empty]
    found = [f"argument {key} is unknown" for key in given if key not in known]
    found += [f"argument {key} is missing" for key in required if key not in given]
    for block in given.get("blocks") or []:
        found += block_problems(block)
    return [f"{name}: {problem}" for problem in found]


def block_problems(block: dict[str, Any]) -> list[str]:
    try:
        parsed = Block.parse(block)
        if parsed is None:
            return [f"block type {block.get('type')} is unknown"]
        # This runs the validators of the block and of everything in it.
        written = parsed.to_dict()
    except (SlackObjectFormationError, TypeError) as error:
        return [f"{block['type']} block: {error}"]
    return [f"{block['type']} block: {path} is unknown" for path in dropped(block, written, "")]


def dropped(given: Any, written: Any, path: str) -> list[str]:
    """The SDK leaves out a key or an element that it does not know, so whatever it loses is wrong."""
    if isinstance(given, dict):
        lost = [f"{path}.{key}" for key in given if key not in written]
        kept = [key for key in given if key in written]
        return lost + [each for key in kept for each in dropped(given[key], written[key], f"{path}.{key}")]
    if isinstance(given, list):
        if len(given) != len(written) or None in written:
            return [f"{path}[]"]
        return [each for pair in zip(given, written, strict=True) for each in dropped(*pair, f"{path}[]")]
    return []
