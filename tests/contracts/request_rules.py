"""The ways in which a request may differ from its vendor's description, each with its reason."""

import re
from typing import NamedTuple


class Rule(NamedTuple):
    reason: str
    # A pattern for the whole of a problem.
    problem: str
    # A pattern for a part of the name of the test that may send it. By default any test may.
    test: str = ""


RULES = [
    Rule(
        "the app's token goes in a header, where the SDK too puts this argument",
        r"apps\.connections\.open: argument app_token is missing",
    ),
    Rule(
        "the fake's link to a next page has a cursor, and we follow a link as it is given",
        r"GET \S+: query parameter after is unknown",
    ),
    Rule(
        "the fake model signs its turns as Gemini does, and a signature must go back",
        r"openai-chat\.messages\[assistant\]\.extra_content: unknown key",
    ),
    Rule(
        "a test plays a server that wants its reasoning back, in a field of its own",
        r"openai-chat\.messages\[assistant\](\.tool_calls\[function\])?"
        r"\.(reasoning|reasoning_content|reasoning_details|extra_content): unknown key",
        test=r"^model::",
    ),
]


def rule_for(problem: str, test: str) -> str | None:
    for rule in RULES:
        if re.fullmatch(rule.problem, problem) and re.search(rule.test, test):
            return rule.reason
    return None
