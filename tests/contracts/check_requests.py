"""Checks every request that the tests' fakes recorded against its vendor's own description.

Usage: check_requests.py FOLDER, where FOLDER was RATCHETD_RECORDINGS while the tests ran.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import github_requests
import model_requests
import slack_requests
from request_rules import rule_for

CHECKERS = {
    "github": github_requests.problems,
    "model": model_requests.problems,
    "slack": slack_requests.problems,
}


def check(folder: Path) -> list[str]:
    """Prints what was checked, and returns the failures."""
    checked: Counter[str] = Counter()
    excused: Counter[str] = Counter()
    # Each problem, with the first test that had it.
    failures: dict[str, str] = {}
    for path in sorted(folder.glob("*.jsonl")):
        with path.open() as lines:
            for request in map(json.loads, lines):
                service = request["service"]
                checked[service] += 1
                for problem in set(CHECKERS[service](request["method"], request["target"], request["body"])):
                    if rule := rule_for(problem, request["test"] or ""):
                        excused[rule] += 1
                    else:
                        failures.setdefault(problem, request["test"])

    for service, count in sorted(checked.items()):
        print(f"{count:6} {service} requests checked")
    for reason, count in excused.most_common():
        print(f"{count:6} allowed: {reason}")
    silent = [
        f"no {service} request was recorded in {folder}" for service in CHECKERS if not checked[service]
    ]
    return silent + [f"{problem} (sent in {test})" for problem, test in sorted(failures.items())]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit("\n".join(check(Path(sys.argv[1]))) or None)
