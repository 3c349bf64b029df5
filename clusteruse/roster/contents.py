"""What a roster holds, its defaults, and warnings about misspelt or misplaced keys."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import urlsplit

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from clusteruse.masking import masked_text, masked_url, masked_value
from clusteruse.roster import document
from clusteruse.roster.document import RosterError, entries, error_at, is_null, pairs, text_of

_SECTIONS = ("hosts", "models")
_SETTINGS = ("gpu_url", "sidecar_url", "label", "max_concurrent", "context", "tiers")
_CUSTOM_PREFIX = "x-"  # as in Compose files, a key that starts so is the author's own
_Pairs = dict[str, tuple[Node, Node]]
_Warnings = Iterator[tuple[Node, str]]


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
    warnings: tuple[RosterError, ...] = ()

    @cached_property
    def tiers(self) -> dict[str, list[str]]:
        tiers: dict[str, list[str]] = {}
        for name, model in self.models.items():
            for tier in model.tiers:
                tiers.setdefault(tier, []).append(name)
        return tiers


def read_contents(raw: bytes, *, had_models: bool) -> Contents:
    """Read a roster's hosts and models, ignoring other keys. Raises RosterError."""
    root = document.parse(raw)
    top = entries(root, "the roster")
    hosts, models = (entries(top.get(key), key) for key in ("hosts", "models"))
    return Contents(
        {name: _plain_value(node) for name, node in hosts.items()},
        {name: _model(name, node) for name, node in models.items()},
        tuple(find_warnings(root, had_models=had_models)),
    )


def _plain_value(node: Node, depth: int = 0) -> Any:
    """Convert a node to the types that JSON has, with secrets masked."""
    document.check_depth(node, depth)
    if isinstance(node, SequenceNode):
        return [_plain_value(item, depth + 1) for item in node.value]
    if isinstance(node, ScalarNode):
        value = document.scalar_of(node)
        if isinstance(value, float) and not math.isfinite(value):
            return node.value
        return masked_text(value) if isinstance(value, str) else value
    items = entries(node, "a host's settings").items()
    return {key: masked_value(key, _plain_value(value, depth + 1)) for key, value in items}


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
    """The host of an address. Give the masked one, so that no part of a login passes for it."""
    try:
        parts = urlsplit(url if re.match(r"([A-Za-z][\w+.-]*:)?//", url) else f"//{url}")
        host, _ = parts.hostname, parts.port  # the port is checked as it is read
    except ValueError:
        host = None
    if not host or not re.fullmatch(r"[\w.:%-]+", host):
        raise error_at(node, f"{what} must be an address such as http://gpu1:8000")
    return host


def _count(node: Node, what: str) -> int:
    value = document.scalar_of(node) if isinstance(node, ScalarNode) else None
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,15}", value):
        value = int(value)
    if type(value) is not int or not 0 <= value < 10**15:
        raise error_at(node, f"{what} must be a whole number, 0 or more")
    return value


def _tiers(node: Node, what: str) -> tuple[str, ...]:
    """Read a model's tiers. `tiers: pro` is one tier, not three letters."""
    names = []
    for item in node.value if isinstance(node, SequenceNode) else [node]:
        if not isinstance(item, ScalarNode) or is_null(item) or not item.value.strip():
            raise error_at(item, f"{what} must be a list of names, such as [pro, enterprise]")
        if item is node and "," in item.value:
            raise error_at(item, f"{what} needs brackets around a list: [pro, enterprise]")
        names.append(masked_text(text_of(item, what)))
    return tuple(dict.fromkeys(names))


def find_warnings(root: Node | None, *, had_models: bool) -> list[RosterError]:
    """Find the keys that look misspelt or misplaced. Raises RosterError if too much is lost."""
    top = pairs(root, "the roster")
    hosts, models = (pairs(top[key][1], key) if key in top else {} for key in _SECTIONS)
    _check_models_are_not_hosts(hosts, has_models=bool(models), had_models=had_models)
    # By key, so that a mistake which `<<` copies into many models is reported once.
    causes = dict([*_at_top(top), *_in_hosts(hosts), *_in_models(models)])
    warnings = [
        error_at(key, causes[key]) for key in sorted(causes, key=lambda k: k.start_mark.index)
    ]
    if warnings and not hosts and not models:
        raise RosterError(
            warnings[0].line, f"{warnings[0].cause}, which leaves no models and no hosts"
        )
    return warnings


def _check_models_are_not_hosts(hosts: _Pairs, *, has_models: bool, had_models: bool) -> None:
    """Refuse `models` under `hosts`, but not a host that has that name or lists its own."""
    strays = not has_models and any(_is_model(value) for _, value in hosts.values())
    for name, (key, value) in hosts.items():
        if name.lower() == "models":
            inner = [each for _, each in _raw_pairs(value).values()]
            bare = not has_models and inner and all(map(is_null, inner))
            if bare or _holds_models(value) or (is_null(value) and strays):
                raise error_at(key, "'models' is indented under hosts")
        inside = _raw_pairs(value).get("models") if had_models and not has_models else None
        if inside and (strays or isinstance(inside[1], MappingNode)):
            raise error_at(inside[0], f"'models' is indented under host {name!r}")


def _at_top(top: _Pairs) -> _Warnings:
    read = {node for name in _SECTIONS if name in top for node in _descendants(top[name][1])}
    for name, (key, value) in top.items():
        if name in _SECTIONS or name.startswith(_CUSTOM_PREFIX):
            continue
        is_anchor = not read.isdisjoint(_descendants(value))
        if not is_anchor and name in _SETTINGS:
            yield key, f"{name!r} is outside any model, and is passed over"
        elif intended := _intended_key(name, _SECTIONS, _SECTIONS if is_anchor else top):
            yield key, f"{name!r} is passed over as it is not spelt {intended!r}"
        elif not is_anchor and (is_null(value) or not isinstance(value, ScalarNode)):
            yield key, f"{name!r} is under neither hosts nor models, and is passed over"


def _in_hosts(hosts: _Pairs) -> _Warnings:
    """Warn of what under a host looks like another entry. Anything else may be there."""
    prefixes = {_host_prefix(name) for name in hosts} - {None}
    details = {detail for _, value in hosts.values() for detail in _raw_pairs(value)}
    for name, (key, value) in hosts.items():
        if "gpu_url" in _raw_pairs(value) or (
            _closest(name, _SECTIONS, 0.8) and _holds_models(value)
        ):
            yield key, f"{name!r} has a model's settings, but is read as a host"
        elif name in _SECTIONS or (name in details and _is_plain(value)):
            yield key, f"{name!r} is read as a host; check its indentation"
        for detail, (inner, given) in (pairs(value, "a host") if _raw_pairs(value) else {}).items():
            is_host = _host_prefix(detail) in prefixes and not _is_plain(given)
            if (
                is_host
                or "gpu_url" in _raw_pairs(given)
                or (detail == "models" and _holds_models(given))
            ):
                yield inner, f"{detail!r} is indented under host {name!r}, and is read as a detail"


def _in_models(models: _Pairs) -> _Warnings:
    for name, (key, value) in models.items():
        if name.lower() in _SECTIONS or (name in _SETTINGS and not _is_model(value)):
            yield key, f"{name!r} is read as a model; check its indentation"
            continue
        given = pairs(value, "a model")
        for setting, (inner, node) in given.items():
            if setting in _SETTINGS or setting.startswith(_CUSTOM_PREFIX):
                continue
            is_section = setting in _SECTIONS and isinstance(node, MappingNode)
            if not _is_model(node) and (intended := _intended_key(setting, _SETTINGS, given)):
                yield inner, f"{setting!r} is passed over as it is not spelt {intended!r}"
            elif is_section or is_null(node) or _is_model(node):
                yield inner, f"{setting!r} is indented under model {name!r}, and is passed over"


def _intended_key(name: str, known: tuple[str, ...], given: Collection[str]) -> str | None:
    """The known key that `name` was meant to be. A loose match counts only if it is missing."""
    missing = tuple(key for key in known if key not in given)
    part = next((key for key in missing if key in name.lower() or key.endswith(f"_{name}")), None)
    return _closest(name, known, 0.8) or part or _closest(name, missing, 0.65)


@lru_cache(1024)
def _closest(name: str, known: tuple[str, ...], cutoff: float) -> str | None:
    return next(iter(get_close_matches(name[:40].lower(), known, 1, cutoff)), None)


def _host_prefix(name: str) -> str | None:
    """The letters before a host's number, which g1 and g22.example have in common."""
    match = re.match(r"(\D+)\d", name)
    return match[1] if match else None


def _raw_pairs(node: Node) -> _Pairs:
    """A mapping's pairs, unchecked, since a value that is ignored may hold anything."""
    items = node.value if isinstance(node, MappingNode) else []
    return {key.value: (key, value) for key, value in items if isinstance(key, ScalarNode)}


def _is_plain(node: Node) -> bool:
    return not is_null(node) and not isinstance(node, MappingNode)


def _is_model(node: Node) -> bool:
    return not _raw_pairs(node).keys().isdisjoint(_SETTINGS)


def _holds_models(node: Node) -> bool:
    return any(_is_model(value) for _, value in _raw_pairs(node).values())


def _descendants(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, MappingNode):
            pending += [value for _, value in node.value]
        elif isinstance(node, SequenceNode):
            pending += node.value
