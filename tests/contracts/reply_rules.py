"""The ways in which our reading of a reply may differ from the SDK's. A rule's docstring is its reason."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sdk_readings import Json


@dataclass
class Difference:
    recorded: Json
    # The reply as the SDK has it. It is empty if the SDK raised an error.
    whole: Json
    aspect: str
    ours: Any
    theirs: Any

    def __str__(self) -> str:
        source = self.recorded["source"]
        return f"{self.aspect} of {source}: ours {self.ours!r:.300}, theirs {self.theirs!r:.300}"

    def events(self) -> list[Json]:
        body = self.recorded["body"]
        if not isinstance(body, str):
            return [body]
        return [json.loads(data) for data in re.findall(r"^data: ?({.*)$", body, re.MULTILINE)]

    def error(self) -> Json:
        return next((event["error"] for event in self.events() if event.get("error")), {})

    def is_verdict(self, ours: str, theirs: str) -> bool:
        return (self.ours, self.theirs) == (ours, theirs)


def think_block(it: Difference) -> bool:
    """We drop reasoning in a leading <think> block, also one that was cut off."""
    if not isinstance(it.theirs, str) or not it.theirs.lstrip().startswith("<think>"):
        return False
    return bool(it.ours.strip() == it.theirs.partition("</think>")[2].strip())


def thinking_parts(it: Difference) -> bool:
    """Mistral's content is a list of parts, and we keep only those of text."""
    if not isinstance(it.theirs, list):
        return False
    return bool(it.ours == "".join(part["text"] for part in it.theirs if part["type"] == "text"))


def missing_id(it: Difference) -> bool:
    """We give an ID to a call that has none, since its result needs one."""
    if len(it.ours) != len(it.theirs):
        return False
    pairs = zip(it.ours, it.theirs, strict=True)
    return all(ours["id"] and ours == theirs | {"id": theirs["id"] or ours["id"]} for ours, theirs in pairs)


def thinking_in_total(it: Difference) -> bool:
    """We count as output the thinking tokens that appear only in total_tokens."""
    hidden = (it.whole.get("usage") or {}).get("total_tokens", 0) - sum(it.theirs.values())
    return bool(hidden > 0 and it.ours == it.theirs | {"output": it.theirs["output"] + hidden})


def vendors_cache_count(it: Difference) -> bool:
    """We read Mistral's own count of cached tokens, num_cached_tokens."""
    cached = (it.whole.get("usage") or {}).get("num_cached_tokens", 0)
    return bool(it.ours == it.theirs | {"input": it.theirs["input"] - cached, "cached_input": cached})


def cache_counted_twice(it: Difference) -> bool:
    """OpenRouter reports the same tokens as written to Gemini's cache and read from it. We count both."""
    return bool(it.theirs["input"] < 0 and it.ours == it.theirs | {"input": 0})


def usage_lost_by_sdk(it: Difference) -> bool:
    """The SDK keeps only the last chunk's usage, and we find it in an earlier chunk or under x_groq."""
    reported = reported_usage(it)
    if any(it.theirs.values()) or not reported:
        return False
    all_input = sum(it.ours.values()) - it.ours["output"]
    return (all_input, it.ours["output"]) == (
        reported.get("prompt_tokens"),
        reported.get("completion_tokens"),
    )


def estimated_usage(it: Difference) -> bool:
    """We estimate the tokens of a server that counts no input, so that budgets still hold."""
    if it.theirs["input"] or it.theirs["cached_input"] or reported_usage(it).get("prompt_tokens"):
        return False
    estimates = {"input": it.ours["input"], "output": it.theirs["output"] or it.ours["output"]}
    return bool(it.ours["input"] > 0 and it.ours == it.theirs | estimates)


def cache_read_by_compaction(it: Difference) -> bool:
    """Anthropic's last count leaves out what its own compaction read from the cache, and we keep that."""
    steps = reported_usage(it).get("iterations") or []
    cached = sum(step["cache_read_input_tokens"] for step in steps)
    return bool(steps and it.ours == it.theirs | {"cached_input": cached})


def reported_usage(it: Difference) -> Json:
    counts = [event.get("usage") or event.get("x_groq", {}).get("usage") for event in it.events()]
    return next((each for each in reversed(counts) if each), {})


def no_reason(it: Difference) -> bool:
    """Snowflake gives no reason for finishing, and we take its answer as whole."""
    return it.ours == "complete" and not it.theirs


def background(it: Difference) -> bool:
    """A queued background response has no answer yet. We never ask for one, and would try again."""
    return it.is_verdict("retry", "reply") and it.whole.get("status") == "queued"


def unknown_status(it: Difference) -> bool:
    """The status "complete" is not one of the API's, so we do not take the answer as whole."""
    return it.is_verdict("retry", "reply") and it.whole.get("status") == "complete"


def bad_call(it: Difference) -> bool:
    """Groq reports the model's own bad call as an error, which the next try may cure, so we try again."""
    return it.is_verdict("retry", "give up") and it.error().get("code") == "tool_use_failed"


def no_system_role(it: Difference) -> bool:
    """The model refuses the system role, so we ask again without it."""
    return it.is_verdict("ask another way", "give up") and "not support 'system'" in it.error()["message"]


def error_after_limit(it: Difference) -> bool:
    """OpenRouter follows a reply that reached its limit with an error, which must not end the run."""
    reasons = [choice["finish_reason"] for event in it.events() for choice in event.get("choices", [])]
    return it.theirs == "error in the stream" and "length" in reasons and it.ours in ("reply", "retry")


def servers_own_fields(it: Difference) -> bool:
    """A server gets back its own reasoning and signatures, which OpenAI's types do not have."""
    fields = "reasoning|reasoning_content|reasoning_details|extra_content|thought_signature"
    turn = re.escape("openai-chat.messages[assistant]")
    problem = rf"{turn}\.(({fields}): unknown key|content\[thinking\]: this object is not allowed)"
    return it.recorded["vendor"] != "openai" and bool(re.fullmatch(problem, it.ours))


def id_dropped_with_reasoning(it: Difference) -> bool:
    """Reasoning with no encrypted content cannot go back, and the API asks for it by its message's ID."""
    reasoning = [item for item in it.whole.get("output", []) if item["type"] == "reasoning"]
    is_dropped = any(not item.get("encrypted_content") for item in reasoning)
    return is_dropped and it.ours == "openai-responses.input[message].id: missing"


def features_we_do_not_use(it: Difference) -> bool:
    """A block of a vendor's own tool or beta feature, which we never ask for, goes back as it came."""
    blocks = "server_tool_use|advisor_tool_result|code_execution_tool_result|compaction|mcp_tool_(use|result)"
    is_block = re.match(rf"anthropic\.messages\[assistant\]\.content\[({blocks})\]", it.ours)
    return bool(is_block or it.ours.startswith("openai-responses.input[file_search_call]"))


RULES: dict[str, list[Callable[[Difference], bool]]] = {
    "text": [think_block, thinking_parts],
    "calls": [missing_id],
    "usage": [
        thinking_in_total,
        vendors_cache_count,
        cache_counted_twice,
        usage_lost_by_sdk,
        estimated_usage,
        cache_read_by_compaction,
    ],
    "finish": [no_reason],
    "verdict": [background, unknown_status, bad_call, no_system_role, error_after_limit],
    "next request": [servers_own_fields, id_dropped_with_reasoning, features_we_do_not_use],
}


def rule_for(difference: Difference) -> str | None:
    return next((rule.__doc__ for rule in RULES[difference.aspect] if rule(difference)), None)
