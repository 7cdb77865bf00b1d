"""The content of a model file of format 1, rewritten as format 2. Both are plain JSON.

Format 1 knew a type by its class name, and a model's stages by their places in a chain.
"""

import re
from typing import Any

type Node = dict[str, Any]

# Any other tag is the old name in snake case.
_TAGS = {"Experience": "statistics", "Kalman": "filter", "LoopState": "channel_state"}
_STATE_NAMES = {"_weights": "feedback", "_bias": "bias", "_input_weights_by_width": "input"}
_STAGE_NAMES = {  # by the type of the second stage, and the number of stages
    ("Linear", 2): ("reservoir", "readout"),
    ("RunningMean", 3): ("reservoir", "pooling", "readout"),
    ("SideBySide", 3): ("reservoir", "both", "readout"),
    ("Linear", 4): ("reservoir", "link", "second", "readout"),
    ("Kalman", 4): ("reservoir", "filter", "delays", "estimate"),
}


def from_format_1(content: Node) -> Node:
    """Return a saved model, stream or reservoir in format 2."""
    return _upgraded(_unnested(content)[0] if content["type"] == "Trained" else content)


def _upgraded(node: Any) -> Any:
    match node:
        case list():
            return [_upgraded(part) for part in node]
        case {"type": str(name)}:
            arguments = _ARGUMENTS.get(name, dict)(node.get("arguments", {}))
            drawn = {
                _STATE_NAMES.get(key, key): part for key, part in node.get("drawn", {}).items()
            }
            learned = node.get("learned", {})
            if name == "Smoother" and learned:  # Its length_ and shots_ are in its stages too.
                learned = _picked(learned, "fit_")
            groups = {"arguments": arguments, "state": learned | drawn}
            return {"type": _tag(name)} | {
                group: {key: _upgraded(part) for key, part in parts.items()}
                for group, parts in groups.items()
            }
        case dict():
            return {kind: _upgraded(content) for kind, content in node.items()}
    return node


def _unnested(trained: Node, state: Node | None = None) -> tuple[Node, Node | None]:
    """Bring a cascade's link and second reservoir, and their state, up among the other stages.

    A cascade that serves as a reservoir stays nested, since the user's types may hold its state.
    """
    first, *rest = _members(trained["arguments"]["pipeline"])
    if rest[0]["type"] != "SideBySide":
        return trained, state
    (_, deep), readout = _members(rest[0]), rest[1]
    chain = _node("Chain", reservoirs=_tuple(first, *_members(deep), readout))
    if state is not None:
        early, both, last = state["tuple"]
        state = _tuple(early, *both["tuple"][1]["tuple"], last)
    return _node("Trained", **trained["arguments"] | {"pipeline": chain}), state


def _trained(old: Node) -> Node:
    members = _members(old["pipeline"])
    names = _STAGE_NAMES[members[1]["type"], len(members)]
    sources = {"readout": ("reservoir", "second")} if "link" in names else {}
    stages = (
        _node("stage", name=name, reservoir=member, sources=_tuple(*sources.get(name, ())))
        for name, member in zip(names, members, strict=True)
    )
    return (
        {"pipeline": _node("pipeline", stages=_tuple(*stages))}
        | _picked(old, "input_shape", "output_shape", "output", "labels")
        | {"columns": old.get("columns", _node("columns", inputs=_tuple(), targets=_tuple()))}
    )


def _fit(old: Node) -> Node:
    """Only a model that could forecast had extremes, and its readout was steadied already.

    So its history passes the test of one step, and the numbers that steadying reads are unused.
    """
    trained, state = _unnested(old["trained"], old["state"])
    notes = dict(old["notes"]["dict"]) if old["notes"] else {}
    if names := notes.get("column_names"):
        trained["arguments"]["columns"] = _node("columns", **dict(names["dict"]))
    history = None
    if extremes := trained["arguments"]["extremes"]["tuple"]:
        (low, high), verdict = extremes, {"steps": 0, "mismatch": 0.0, "rival": 0.0}
        ends = {"low": low, "high": high, "earlier_width": high, "last": old["last_target"]}
        history = _node("history", **ends, **verdict)
    found = {
        "trained": trained,
        "state": state,
        "statistics": old["experience"],
        "history": history,
    }
    return found | _picked(old, "n_series", "notes")


def _stream(old: Node) -> Node:
    """It kept nothing from the end of training."""
    fit = _fit(old | {"last_target": old["unfed"], "n_series": 0, "experience": None})
    return {"fit": _node("fit", **fit), "state": fit["state"]} | _picked(old, "unfed", "latest")


def _filter(old: Node) -> Node:
    response = _picked(old, "offset") | {"window": old["response"]}
    return {
        "whitening": _node("whitening", mean=old["mean"], matrix=old["whitener"]),
        "response": _node("response", **response, **_picked(old, "summarizer", "echo")),
        "noise": _node("noise", **_picked(old, "shots", "denoiser", "disturbances", "opening")),
        "prior": _node("prior", transition=old["transition"], window=old["prior"]),
    }


_ARGUMENTS: dict[str, Any] = {
    "Trained": _trained,
    "Fit": _fit,
    "Stream": _stream,
    "SmootherStream": _stream,
    "Kalman": _filter,
}


def _tag(name: str) -> str:
    if name.startswith("user."):
        return name
    return _TAGS.get(name) or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _members(composite: Node) -> list[Node]:
    return composite["arguments"]["reservoirs"]["tuple"]


def _node(kind: str, /, **arguments: Any) -> Node:
    return {"type": kind, "arguments": arguments}


def _tuple(*parts: Any) -> Node:
    return {"tuple": list(parts)}


def _picked(node: Node, *names: str) -> Node:
    return {name: node[name] for name in names}
