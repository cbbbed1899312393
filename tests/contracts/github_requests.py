"""Checks a request against GitHub's own descriptions of its REST and GraphQL APIs."""

import functools
import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import graphql
from jsonschema import Draft4Validator

Json = dict[str, Any]
DESCRIPTIONS = Path(__file__).parents[2] / "target/tools/octokit"
# An Enterprise Server has these before each path, and so has the fake.
PREFIX = re.compile(r"^(/github)?(/api(/v3)?)?(?=/)")


def problems(method: str, target: str, body: Any) -> list[str]:
    url = urlsplit(target)
    path = PREFIX.sub("", url.path)
    if (method, path) == ("POST", "/graphql"):
        return graphql_problems(body)
    for template, pattern, operation in operations(method):
        if match := pattern.fullmatch(path):
            names = re.findall(r"{(.*?)}", template)
            in_path = [(name, unquote(value)) for name, value in zip(names, match.groups(), strict=True)]
            found = parameter_problems(operation, "path", in_path)
            found += parameter_problems(operation, "query", parse_qsl(url.query, keep_blank_values=True))
            found += body_problems(operation, body)
            return [f"{method} {template}: {problem}" for problem in found]
    return [f"{method} {path}: no such operation"]


def parameter_problems(operation: Json, place: str, given: list[tuple[str, str]]) -> list[str]:
    known = {each["name"]: each for each in parameters(operation) if each["in"] == place}
    missing = [name for name, each in known.items() if each.get("required") and name not in dict(given)]
    found = [f"{place} parameter {name} is missing" for name in missing]
    for name, text in given:
        if name not in known:
            found.append(f"{place} parameter {name} is unknown")
            continue
        validator = Draft4Validator(json_schema(known[name]["schema"]))
        if not any(validator.is_valid(value) for value in meanings(text)):
            found.append(f"{place} parameter {name} cannot be {text!r}")
    return found


def meanings(text: str) -> list[Any]:
    """A URL holds only text, which may stand for a number or a boolean."""
    return [text, json.loads(text)] if re.fullmatch(r"0|-?[1-9]\d*|true|false", text) else [text]


def body_problems(operation: Json, body: Any) -> list[str]:
    described = resolve(operation.get("requestBody", {}))
    if body is None:
        return ["the body is missing"] if described.get("required") else []
    if "application/json" not in described.get("content", {}):
        return ["it takes no JSON body"]
    validator = Draft4Validator(json_schema(described["content"]["application/json"]["schema"]))
    return [f"{error.json_path}: {error.message:.200}" for error in validator.iter_errors(body)]


def json_schema(schema: Any) -> Any:
    """Turns an OpenAPI 3.0 schema into a JSON Schema that also refuses unknown keys, which GitHub ignores."""
    if isinstance(schema, list):
        return [json_schema(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = dict(resolve(schema))
    for key in schema.keys() & {"items", "additionalProperties", "allOf", "anyOf", "oneOf", "not"}:
        schema[key] = json_schema(schema[key])
    if "properties" in schema:
        schema["properties"] = {name: json_schema(each) for name, each in schema["properties"].items()}
        if schema.get("type") == "object":
            schema.setdefault("additionalProperties", False)
    if schema.get("nullable") and "type" in schema:
        schema["type"] = [schema["type"], "null"]
    return schema


def graphql_problems(body: Json) -> list[str]:
    try:
        document = graphql.parse(body["query"])
    except graphql.GraphQLError as error:
        return [f"GraphQL: {error.message}"]
    found = [error.message for error in graphql.validate(graphql_schema(), document)]
    operation = graphql.get_operation_ast(document)
    if not found and operation:
        definitions = operation.variable_definitions or ()
        values = graphql.get_variable_values(graphql_schema(), definitions, body.get("variables") or {})
        found = [error.message for error in values] if isinstance(values, list) else []
    return [f"GraphQL: {problem}" for problem in found]


@functools.cache
def operations(method: str) -> list[tuple[str, re.Pattern[str], Json]]:
    """Each operation's path, as written and as a pattern. The most literal come first."""
    found = []
    for template, methods in description()["paths"].items():
        if operation := methods.get(method.lower()):
            pattern = re.escape(template)
            for each in parameters(operation):
                segments = "(.+)" if each.get("x-multi-segment") else "([^/]+)"
                pattern = pattern.replace(re.escape(f"{{{each['name']}}}"), segments)
            found.append((template, re.compile(pattern), operation))
    return sorted(found, key=lambda each: -len(re.sub(r"{.*?}", "", each[0])))


def parameters(operation: Json) -> list[Json]:
    return [resolve(each) for each in operation.get("parameters", [])]


def resolve(node: Json) -> Json:
    if "$ref" not in node:
        return node
    target = description()
    for key in node["$ref"].split("/")[1:]:
        target = target[key]
    return resolve(target)


@functools.cache
def description() -> Json:
    return load("api.github.com.json")


@functools.cache
def graphql_schema() -> graphql.GraphQLSchema:
    introspection: Any = load("schema.json")
    # GitHub's schema breaks a few of the specification's newer rules on deprecation.
    return graphql.build_client_schema(introspection, assume_valid=True)


def load(name: str) -> Json:
    path = DESCRIPTIONS / name
    if not path.exists():
        raise SystemExit(f"{path} is missing. Run tests/contracts/fetch_octokit.sh.")
    content: Json = json.loads(path.read_text())
    return content
