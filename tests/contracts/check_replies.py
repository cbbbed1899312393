"""Compares what the daemon made of each recorded reply with what the vendor's own SDK reads from it.

Usage: check_replies.py RECORDED OUTCOMES. tests/corpus/model_replies.rs writes the outcomes, and runs this.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import anthropic
import model_requests
import openai
from reply_rules import Difference, rule_for
from sdk_readings import Json, Reader, Reading, call

# The vendors' reasons for stopping, in the words of our journal.
FINISHES = {
    **dict.fromkeys(["stop", "tool_calls", "completed", "end_turn", "tool_use", "stop_sequence"], "complete"),
    **dict.fromkeys(["length", "max_tokens", "max_output_tokens"], "cut_off"),
    **dict.fromkeys(["refusal", "content_filter"], "declined"),
    "pause_turn": "paused",
}
# The statuses that both SDKs retry, beside those from 500 up.
RETRIED_STATUSES = {408, 409, 429}


def main(recorded_path: str, outcomes_path: str) -> list[str]:
    """Prints how many replies each rule explains, and returns the differences that none does."""
    replies = read_lines(recorded_path)
    outcomes = {outcome["number"]: outcome for outcome in read_lines(outcomes_path)}
    if not replies or len(outcomes) != len(replies):
        return [f"{len(replies)} replies were recorded, and {len(outcomes)} have a run"]
    reader = Reader()
    explained: Counter[str] = Counter()
    failures = []
    agreed = 0
    for number, recorded in enumerate(replies):
        found = list(differences(reader, recorded, outcomes[number]))
        agreed += all(each.aspect == "next request" for each in found)
        explained.update({rule for each in found if (rule := rule_for(each))})
        failures += [str(each) for each in found if not rule_for(each)]
    print(f"{agreed:4} of {len(replies)} replies are read just as the SDK reads them")
    for reason, count in explained.most_common():
        print(f"{count:4} {reason}")
    return failures


def differences(reader: Reader, recorded: Json, outcome: Json) -> Iterator[Difference]:
    our_verdict, ours = our_reading(outcome)
    their_verdict, theirs = their_reading(reader, recorded)
    whole = theirs.whole if theirs else {}
    pairs = [("verdict", our_verdict, their_verdict)]
    if ours and theirs:
        theirs.finish = FINISHES.get(theirs.finish, theirs.finish)
        aspects = ["text", "calls", "usage", "finish"]
        pairs += [(aspect, getattr(ours, aspect), getattr(theirs, aspect)) for aspect in aspects]
    for aspect, our_value, their_value in pairs:
        if our_value != their_value:
            yield Difference(recorded, whole, aspect, our_value, their_value)
    for problem in sorted(next_request_problems(recorded["api"], outcome["requests"], ours)):
        yield Difference(recorded, whole, "next request", problem, None)


def our_reading(outcome: Json) -> tuple[str, Reading | None]:
    """Says what became of the run's first call, and what was read from it if it was a reply."""
    facts = [entry["fact"] for entry in outcome["trace"]["entries"] if isinstance(entry["fact"], dict)]
    first = next(fact for fact in facts if fact.keys() & {"replied", "faulted", "compacted", "ended"})
    if "replied" not in first:
        verdicts = {"faulted": "retry", "compacted": "compact", "ended": "give up"}
        return verdicts[next(iter(first))], None
    if len(outcome["requests"]) > sum("replied" in fact for fact in facts):
        return "ask another way", None
    reply = first["replied"]
    return "reply", Reading(
        text=reply["text"],
        calls=[call(each["id"], each["name"], each["arguments"]) for each in reply["calls"]],
        usage={key: reply["usage"][key] for key in ["input", "cached_input", "cache_write", "output"]},
        finish=reply["finish"],
    )


def their_reading(reader: Reader, recorded: Json) -> tuple[str, Reading | None]:
    try:
        return "reply", reader.read(recorded)
    except (openai.APIStatusError, anthropic.APIStatusError) as error:
        is_retried = error.status_code in RETRIED_STATUSES or error.status_code >= 500
        return "retry" if is_retried else "give up", None
    except openai.APIError:
        return "error in the stream", None


def next_request_problems(api: str, requests: list[Json], ours: Reading | None) -> set[str]:
    found = {problem for request in requests for problem in model_requests.body_problems(api, request)}
    if ours and len(requests) < 2 and ours.finish != "declined":
        found.add("the turn was not sent back")
    if ours and len(requests) >= 2:
        made, answered = call_ids(requests[1])
        if sorted(made) != sorted(answered) or len(set(made)) != len(made):
            found.add(f"the calls {made} have the results {answered}")
        if ours.finish == "complete" and made != [each["id"] for each in ours.calls if each["id"]]:
            found.add(f"the calls that were sent back are {made}")
    return found


def call_ids(request: Json) -> tuple[list[str], list[str]]:
    """The IDs of the calls in a request of any API, and the IDs that its results refer to."""
    made, answered = [], []
    for item in request.get("messages") or request["input"]:
        blocks = item["content"] if isinstance(item.get("content"), list) else []
        made += [each["id"] for each in item.get("tool_calls") or []]
        for part in [item, *blocks]:
            kind = part.get("type") or part.get("role")
            if key := {"tool_use": "id", "function_call": "call_id"}.get(kind):
                made.append(part[key])
            result_keys = {
                "tool": "tool_call_id",
                "tool_result": "tool_use_id",
                "function_call_output": "call_id",
            }
            if key := result_keys.get(kind):
                answered.append(part[key])
    return made, answered


def read_lines(path: str) -> list[Json]:
    with Path(path).open() as lines:
        return [json.loads(line) for line in lines]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit("\n".join(main(*sys.argv[1:])) or None)
