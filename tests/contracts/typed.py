"""Checks JSON against the request types of the `openai` and `anthropic` packages.

The packages never check these types at run time. Pydantic could, but it checks an `Iterable` only when it
is read, and so takes the first member of a union that has one.
"""

import collections.abc
import functools
import types
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import TypeAliasType, get_type_hints, is_typeddict

SCALARS: dict[Any, tuple[type, ...]] = {
    str: (str,),
    bool: (bool,),
    int: (int,),
    float: (int, float),
    types.NoneType: (types.NoneType,),
}
# These keys say which member of a union an object is meant to be.
TAGS = ("type", "role")


def problems(value: Any, expected: Any, path: str = "") -> list[str]:
    """Says each way in which `value` is not of the type `expected`."""
    expected = unwrap(expected)
    origin, arguments = get_origin(expected), get_args(expected)
    if expected in (object, Any):
        return []
    if origin in (Union, types.UnionType):
        members = [member for member in union_members(expected) if is_meant(value, member)]
        if not members:
            return [f"{path}: {describe(value)} is not allowed"]
        return min((problems(value, member, path) for member in members), key=len)
    if not has_shape(value, expected):
        return [f"{path}: {describe(value)} is not allowed"]
    if is_typeddict(expected):
        return object_problems(value, expected, path)
    if isinstance(value, dict):
        return [each for key in value for each in problems(value[key], arguments[1], f"{path}.{key}")]
    if isinstance(value, list):
        return [each for item in value for each in problems(item, arguments[0], f"{path}[{tag(item)}]")]
    return []


def object_problems(value: dict[str, Any], expected: Any, path: str) -> list[str]:
    fields = fields_of(expected)
    required = [key for key, field in fields.items() if get_origin(field) is Required]
    found = [f"{path}.{key}: missing" for key in required if key not in value]
    for key, item in value.items():
        if key in fields:
            found += problems(item, fields[key], f"{path}.{key}")
        elif getattr(expected, "__extra_items__", None) is not object:
            found.append(f"{path}.{key}: unknown key")
    return found


def has_shape(value: Any, expected: Any) -> bool:
    """Whether `value` is of the right kind, whatever is inside it."""
    origin = get_origin(expected)
    if expected in (object, Any):
        return True
    if origin is Literal:
        return any(type(value) is type(choice) and value == choice for choice in get_args(expected))
    if is_typeddict(expected) or origin in (dict, collections.abc.Mapping):
        return isinstance(value, dict)
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list)
    # Any other class, such as a file or a response's model, is not something that JSON can hold.
    return type(value) in SCALARS.get(expected, ())


def is_meant(value: Any, member: Any) -> bool:
    if not has_shape(value, member):
        return False
    if not is_typeddict(member):
        return True
    fields = fields_of(member)
    return all(key in fields and not problems(value[key], fields[key]) for key in TAGS if key in value)


@functools.cache
def fields_of(typed_dict: Any) -> dict[str, Any]:
    return get_type_hints(typed_dict, include_extras=True)


def union_members(expected: Any) -> list[Any]:
    expected = unwrap(expected)
    if get_origin(expected) in (Union, types.UnionType):
        return [member for argument in get_args(expected) for member in union_members(argument)]
    return [expected]


def unwrap(expected: Any) -> Any:
    if isinstance(expected, TypeAliasType):
        return unwrap(expected.__value__)
    if get_origin(expected) in (Annotated, Required, NotRequired):
        return unwrap(get_args(expected)[0])
    return expected


def tag(value: Any) -> str:
    """Names an item of a list by its kind and not its position, so that a fault always reads the same."""
    if not isinstance(value, dict):
        return ""
    return str(value.get("type") or value.get("role") or "")


def describe(value: Any) -> str:
    if isinstance(value, dict):
        return "this object"
    return "a list" if isinstance(value, list) else f"{value!r:.60}"
