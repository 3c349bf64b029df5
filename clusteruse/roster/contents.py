"""What a roster may hold, and its defaults. Other keys are passed over."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from yaml import Node, ScalarNode, SequenceNode

from clusteruse.masking import masked_text, masked_url, masked_value
from clusteruse.roster.document import (
    Fault,
    check_depth,
    entries,
    fault_at,
    is_null,
    parse,
    scalar_of,
    text_of,
)
from clusteruse.roster.slips import find_slips


@dataclass(frozen=True)
class Model:
    label: str
    host: str | None = None  # the one in `gpu_url`
    gpu_url: str = ""
    sidecar_url: str = ""
    max_concurrent: int = 1
    context: int = 65536
    tiers: tuple[str, ...] = ("enterprise",)


@dataclass(frozen=True)
class Contents:
    hosts: dict[str, Any]
    models: dict[str, Model]
    slips: tuple[Fault, ...] = ()

    @cached_property
    def tiers(self) -> dict[str, list[str]]:
        tiers: dict[str, list[str]] = {}
        for name, model in self.models.items():
            for tier in model.tiers:
                tiers.setdefault(tier, []).append(name)
        return tiers


def read_contents(raw: bytes, *, had_models: bool) -> Contents:
    """Raises Fault."""
    root = parse(raw)
    top = entries(root, "the roster")
    hosts, models = (entries(top.get(key), key) for key in ("hosts", "models"))
    return Contents(
        {name: _as_given(node) for name, node in hosts.items()},
        {name: _model(name, node) for name, node in models.items()},
        tuple(find_slips(root, had_models=had_models)),
    )


def _as_given(node: Node, depth: int = 0) -> Any:
    """In types that JSON has."""
    check_depth(node, depth)
    if isinstance(node, SequenceNode):
        return [_as_given(item, depth + 1) for item in node.value]
    if isinstance(node, ScalarNode):
        value = scalar_of(node)
        if isinstance(value, float) and not math.isfinite(value):
            return node.value
        return masked_text(value) if isinstance(value, str) else value
    found = entries(node, "a host's settings").items()
    return {key: masked_value(key, _as_given(value, depth + 1)) for key, value in found}


def _model(name: str, node: Node) -> Model:
    given: dict[str, Any] = {"label": name}
    for key, value in entries(node, f"model {name!r}").items():
        what = f"{key} of model {name!r}"
        if is_null(value):
            continue
        if key == "label":
            given[key] = masked_text(text_of(value, what)) or name
        elif key in ("gpu_url", "sidecar_url"):
            given[key] = masked_url(text_of(value, what).strip())
            if key == "gpu_url" and given[key]:
                given["host"] = _host(given[key], value, what)
        elif key in ("max_concurrent", "context"):
            given[key] = _count(value, what)
        elif key == "tiers":
            given[key] = _tiers(value, what)
    return Model(**given)


def _host(url: str, node: Node, what: str) -> str:
    """From the masked address, so that no part of a login can pass for the host."""
    try:
        parts = urlsplit(url if re.match(r"([A-Za-z][\w+.-]*:)?//", url) else f"//{url}")
        host, _ = parts.hostname, parts.port  # the port is checked as it is read
    except ValueError:
        host = None
    if not host or not re.fullmatch(r"[\w.:%-]+", host):
        raise fault_at(node, f"{what} must be an address such as http://gpu1:8000")
    return host


def _count(node: Node, what: str) -> int:
    value = scalar_of(node) if isinstance(node, ScalarNode) else None
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,15}", value):
        value = int(value)
    if type(value) is not int or not 0 <= value < 10**15:
        raise fault_at(node, f"{what} must be a whole number, 0 or more")
    return value


def _tiers(node: Node, what: str) -> tuple[str, ...]:
    """`tiers: pro` is one tier, not three letters."""
    names = []
    for item in node.value if isinstance(node, SequenceNode) else [node]:
        if not isinstance(item, ScalarNode) or is_null(item) or not item.value.strip():
            raise fault_at(item, f"{what} must be a list of names, such as [pro, enterprise]")
        if item is node and "," in item.value:
            raise fault_at(item, f"{what} needs brackets around a list: [pro, enterprise]")
        names.append(masked_text(text_of(item, what)))
    return tuple(dict.fromkeys(names))
