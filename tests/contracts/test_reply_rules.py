"""Shows that the rules explain only the difference that they name, and not a wrong reading near it."""

from typing import Any

import pytest
from reply_rules import Difference, rule_for

USAGE = {"input": 10, "cached_input": 0, "cache_write": 0, "output": 5}
CALL = {"id": "", "name": "search", "arguments": {"for": "a"}}
TURN = "openai-chat.messages[assistant]"


@pytest.mark.parametrize(
    ("aspect", "theirs", "explained", "wrong"),
    [
        ("text", "<think>Hm.</think>Yes.", "Yes.", "Hm.Yes."),
        ("text", "<think>Hm.</think>Yes.", "Yes.", ""),
        ("calls", [CALL], [CALL | {"id": "a"}], [CALL | {"id": "a", "arguments": {}}]),
        ("calls", [CALL], [CALL | {"id": "a"}], []),
        ("usage", USAGE, USAGE | {"output": 30}, USAGE | {"output": 31}),
        ("usage", USAGE, USAGE | {"output": 30}, USAGE | {"input": 35}),
        ("finish", "", "complete", "cut_off"),
        ("verdict", "give up", "retry", "reply"),
        ("next request", None, f"{TURN}.reasoning: unknown key", f"{TURN}.annotations: unknown key"),
    ],
)
def test_a_wrong_reading_is_not_explained(aspect: str, theirs: Any, explained: Any, wrong: Any) -> None:
    whole = {"usage": {"total_tokens": 40}, "error": {"code": "tool_use_failed"}}
    recorded = {"vendor": "groq", "body": whole}
    assert rule_for(Difference(recorded, whole, aspect, explained, theirs))
    assert not rule_for(Difference(recorded, whole, aspect, wrong, theirs))
