"""The description of a case in a checkpoint of format 1, as it is written now."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

from qreverb.core.description import is_added
from qreverb.files import migration
from qreverb.files.tags import TAGS


def from_format_1(description: str) -> str:
    """Format 1 spelled out NARMA's default coefficients. Up to order 10, but for 2, they stand."""
    case = json.loads(description, object_hook=_with_stages)
    task = case["task"]
    usual = task["type"] == "Narma" and task["coefficients"] == [0.3, 0.05, 1.5, 0.1]
    if usual and 2 != task["order"] <= 10:
        task["coefficients"] = None
    return json.dumps(case)


def _with_stages(part: dict[str, Any]) -> Any:
    """A fitted model that serves as a reservoir changes as it does in a model file."""
    if part.get("type") != "Trained":
        return part
    try:
        return _described(migration.from_format_1(_stored(part)))
    except KeyError:
        return part  # It holds the user's code, and is computed again in any case.


def _stored(value: Any) -> Any:
    if isinstance(value, dict):
        arguments = {name: _stored(part) for name, part in value.items() if name != "type"}
        return {"type": value["type"], "arguments": arguments}
    return {"tuple": list(map(_stored, value))} if isinstance(value, list) else value


def _described(node: Any) -> Any:
    match node:
        case {"tuple": parts}:
            return list(map(_described, parts))
        case {"type": tag, "arguments": arguments}:
            parts = {name: _described(part) for name, part in arguments.items()}
            if issubclass(kind := TAGS[tag], tuple):
                return list(kind(**parts))
            # Arguments that were added since then have their defaults.
            known = fields(kind) if is_dataclass(kind) else ()
            stated = (each for each in known if not is_added(each))
            later = {each.name: each.default for each in stated if each.name not in parts}
            return {"type": kind.__name__} | parts | later
    return node
