"""Shows that each checker takes a good request, and refuses it once one thing in it is wrong."""

import json
from pathlib import Path
from typing import Any

import check_requests
import github_requests
import model_requests
import pytest
import slack_requests

Json = dict[str, Any]
USER = {"role": "user", "content": "Hello."}
GOOD_BODIES: dict[str, Json] = {
    "/v1/chat/completions": {"model": "m", "messages": [USER]},
    "/v1/responses": {"model": "m", "input": [USER]},
    "/v1/messages": {"model": "m", "max_tokens": 1, "messages": [USER]},
}
PULLS = "/github/api/v3/repos/acme/docs/pulls"
PULL = {"title": "Fix", "head": "fix", "base": "main"}
QUERY = "query($id: ID!) { node(id: $id) { id } }"
BUTTON = {"type": "button", "action_id": "yes", "text": {"type": "plain_text", "text": "Yes"}}


def assert_refused(problems: list[str], words: str) -> None:
    assert any(words in problem for problem in problems), problems


@pytest.mark.parametrize(
    ("path", "change", "words"),
    [
        ("/v1/chat/completions", {"max_token": 5}, "max_token: unknown key"),
        ("/v1/chat/completions", {"max_tokens": "5"}, "max_tokens: '5' is not allowed"),
        ("/v1/chat/completions", {"max_tokens": True}, "max_tokens: True is not allowed"),
        ("/v1/chat/completions", {"reasoning_effort": "hard"}, "'hard' is not allowed"),
        ("/v1/chat/completions", {"messages": [{"role": "tool", "content": ""}]}, "tool_call_id: missing"),
        ("/v1/chat/completions", {"messages": [{**USER, "content": [{"type": "image"}]}]}, "[image]"),
        ("/v1/responses", {"input": [{"type": "function_call", "name": "f"}]}, "call_id: missing"),
        ("/v1/responses", {"include": ["reasoning"]}, "'reasoning' is not allowed"),
        ("/v1/messages", {"messages": [{**USER, "content": [{"type": "text"}]}]}, "text: missing"),
        ("/v1/messages", {"tools": [{"name": "f", "input_schema": {}, "x": 1}]}, "x: unknown key"),
    ],
)
def test_a_bad_model_request_is_refused(path: str, change: Json, words: str) -> None:
    assert model_requests.problems("POST", path, GOOD_BODIES[path]) == []
    assert_refused(model_requests.problems("POST", path, GOOD_BODIES[path] | change), words)


def test_a_cloud_takes_the_model_only_in_its_path() -> None:
    body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 1, "messages": [USER]}
    assert model_requests.problems("POST", "/model/m/invoke", body) == []
    assert_refused(model_requests.problems("POST", "/model/m/invoke", body | {"model": "m"}), "no model")


def test_good_github_requests_are_taken() -> None:
    assert github_requests.problems("POST", PULLS, PULL) == []
    assert github_requests.problems("GET", f"{PULLS}?state=all&per_page=100", None) == []
    assert github_requests.problems("DELETE", "/repos/acme/docs/git/refs/heads/a/b", None) == []
    assert github_requests.problems("POST", "/graphql", {"query": QUERY, "variables": {"id": "a"}}) == []


@pytest.mark.parametrize(
    ("method", "target", "body", "words"),
    [
        ("GET", "/repos/acme/docs/pull", None, "no such operation"),
        ("DELETE", PULLS, None, "no such operation"),
        ("GET", f"{PULLS}/first", None, "pull_number cannot be"),
        ("GET", f"{PULLS}?state=merged", None, "state cannot be"),
        ("GET", f"{PULLS}?perpage=1", None, "perpage is unknown"),
        ("GET", PULLS, PULL, "takes no JSON body"),
        ("POST", PULLS, None, "body is missing"),
        ("POST", PULLS, {"head": "fix"}, "'base' is a required"),
        ("POST", PULLS, PULL | {"draft": "yes"}, "$.draft"),
        ("POST", PULLS, PULL | {"labels": []}, "'labels' was unexpected"),
        ("POST", "/graphql", {"query": "{ viewer { nick } }"}, "Cannot query field"),
        ("POST", "/graphql", {"query": "{"}, "Syntax Error"),
        ("POST", "/graphql", {"query": QUERY, "variables": {}}, "$id"),
    ],
)
def test_a_bad_github_request_is_refused(method: str, target: str, body: Any, words: str) -> None:
    assert_refused(github_requests.problems(method, target, body), words)


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ({"type": "markdown", "text": "a" * 12_001}, "cannot exceed 12000"),
        ({"type": "markdown", "text": "a", "colour": "red"}, ".colour is unknown"),
        ({"type": "markup", "text": "a"}, "markup is unknown"),
        ({"type": "actions", "elements": [BUTTON | {"style": "loud"}]}, "style"),
        ({"type": "actions", "elements": [BUTTON | {"value": "a" * 2001}]}, "cannot exceed 2000"),
        ({"type": "actions", "elements": [BUTTON | {"label": "Yes"}]}, ".label is unknown"),
    ],
)
def test_a_bad_slack_block_is_refused(block: Json, words: str) -> None:
    def post(block: Json) -> list[str]:
        return slack_requests.problems("POST", "/api/chat.postMessage", {"channel": "C1", "blocks": [block]})

    assert post({"type": "actions", "elements": [BUTTON]}) == []
    assert_refused(post(block), words)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("/api/conversations.all", "no such method"),
        ("/api/conversations.info", "channel is missing"),
        ("/api/conversations.info?channel=C1&full=1", "full is unknown"),
    ],
)
def test_a_bad_slack_call_is_refused(target: str, words: str) -> None:
    assert_refused(slack_requests.problems("GET", target, None), words)


def test_a_bad_recording_fails_and_so_does_a_service_with_none(tmp_path: Path) -> None:
    request = {"service": "slack", "method": "GET", "target": "/auth.tset", "body": None, "test": "typo"}
    (tmp_path / "1.jsonl").write_text(json.dumps(request))
    assert check_requests.check(tmp_path) == [
        f"no github request was recorded in {tmp_path}",
        f"no model request was recorded in {tmp_path}",
        "auth.tset: no such method (sent in typo)",
    ]
