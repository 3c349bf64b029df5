"""Keys that are valid YAML, but misspelt or at the wrong depth."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from functools import lru_cache

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from clusteruse.roster.document import Fault, fault_at, is_null, pairs

_SECTIONS = ("hosts", "models")
_SETTINGS = ("gpu_url", "sidecar_url", "label", "max_concurrent", "context", "tiers")
_OWN = "x-"  # as in Compose files, a key that starts so is the author's own
_Pairs = dict[str, tuple[Node, Node]]
_Slips = Iterator[tuple[Node, str]]


def find_slips(root: Node | None, *, had_models: bool) -> list[Fault]:
    """In a roster that has been read. Raises Fault where a slip would lose too much."""
    top = pairs(root, "the roster")
    hosts, models = (pairs(top[key][1], key) if key in top else {} for key in _SECTIONS)
    _check_models_are_not_hosts(hosts, has_models=bool(models), had_models=had_models)
    # By key, so that a slip which `<<` hands to many models is told once.
    causes = dict([*_at_top(top), *_in_hosts(hosts), *_in_models(models)])
    slips = [fault_at(key, causes[key]) for key in sorted(causes, key=lambda k: k.start_mark.index)]
    if slips and not hosts and not models:
        raise Fault(slips[0].line, f"{slips[0].cause}, which leaves no models and no hosts")
    return slips


def _check_models_are_not_hosts(hosts: _Pairs, *, has_models: bool, had_models: bool) -> None:
    """A host may be called models or list its own, so the name alone is not enough."""
    strays = not has_models and any(_is_model(value) for _, value in hosts.values())
    for name, (key, value) in hosts.items():
        if name.lower() == "models":
            inner = [each for _, each in _own(value).values()]
            bare = not has_models and inner and all(map(is_null, inner))
            if bare or _holds_models(value) or (is_null(value) and strays):
                raise fault_at(key, "'models' is indented under hosts")
        inside = _own(value).get("models") if had_models and not has_models else None
        if inside and (strays or isinstance(inside[1], MappingNode)):
            raise fault_at(inside[0], f"'models' is indented under host {name!r}")


def _at_top(top: _Pairs) -> _Slips:
    read = {node for name in _SECTIONS if name in top for node in _within(top[name][1])}
    for name, (key, value) in top.items():
        if name in _SECTIONS or name.startswith(_OWN):
            continue
        is_anchor = not read.isdisjoint(_within(value))
        if not is_anchor and name in _SETTINGS:
            yield key, f"{name!r} is outside any model, and is passed over"
        elif meant := _meant(name, _SECTIONS, _SECTIONS if is_anchor else top):
            yield key, f"{name!r} is passed over as it is not spelt {meant!r}"
        elif not is_anchor and (is_null(value) or not isinstance(value, ScalarNode)):
            yield key, f"{name!r} is under neither hosts nor models, and is passed over"


def _in_hosts(hosts: _Pairs) -> _Slips:
    """Anything may be under a host, so only what looks like another entry is doubted."""
    series = {_series(name) for name in hosts} - {None}
    details = {detail for _, value in hosts.values() for detail in _own(value)}
    for name, (key, value) in hosts.items():
        if "gpu_url" in _own(value) or (_closest(name, _SECTIONS, 0.8) and _holds_models(value)):
            yield key, f"{name!r} has a model's settings, but is read as a host"
        elif name in _SECTIONS or (name in details and _is_plain(value)):
            yield key, f"{name!r} is read as a host; check its indentation"
        for detail, (inner, given) in (pairs(value, "a host") if _own(value) else {}).items():
            is_host = _series(detail) in series and not _is_plain(given)
            if is_host or "gpu_url" in _own(given) or (detail == "models" and _holds_models(given)):
                yield inner, f"{detail!r} is indented under host {name!r}, and is read as a detail"


def _in_models(models: _Pairs) -> _Slips:
    for name, (key, value) in models.items():
        if name.lower() in _SECTIONS or (name in _SETTINGS and not _is_model(value)):
            yield key, f"{name!r} is read as a model; check its indentation"
            continue
        given = pairs(value, "a model")
        for setting, (inner, found) in given.items():
            if setting in _SETTINGS or setting.startswith(_OWN):
                continue
            is_section = setting in _SECTIONS and isinstance(found, MappingNode)
            if not _is_model(found) and (meant := _meant(setting, _SETTINGS, given)):
                yield inner, f"{setting!r} is passed over as it is not spelt {meant!r}"
            elif is_section or is_null(found) or _is_model(found):
                yield inner, f"{setting!r} is indented under model {name!r}, and is passed over"


def _meant(name: str, known: tuple[str, ...], given: Collection[str]) -> str | None:
    """A distant likeness counts only for a key that is lacking."""
    lacking = tuple(key for key in known if key not in given)
    part = next((key for key in lacking if key in name.lower() or key.endswith(f"_{name}")), None)
    return _closest(name, known, 0.8) or part or _closest(name, lacking, 0.65)


@lru_cache(1024)
def _closest(name: str, known: tuple[str, ...], cutoff: float) -> str | None:
    return next(iter(get_close_matches(name[:40].lower(), known, 1, cutoff)), None)


def _series(name: str) -> str | None:
    """What g1 and g22.example have in common."""
    found = re.match(r"(\D+)\d", name)
    return found[1] if found else None


def _own(node: Node) -> _Pairs:
    """Unlike `pairs`, it finds no fault, since what is passed over may hold anything."""
    found = node.value if isinstance(node, MappingNode) else []
    return {key.value: (key, value) for key, value in found if isinstance(key, ScalarNode)}


def _is_plain(node: Node) -> bool:
    return not is_null(node) and not isinstance(node, MappingNode)


def _is_model(node: Node) -> bool:
    return not _own(node).keys().isdisjoint(_SETTINGS)


def _holds_models(node: Node) -> bool:
    return any(_is_model(value) for _, value in _own(node).values())


def _within(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, MappingNode):
            pending += [value for _, value in node.value]
        elif isinstance(node, SequenceNode):
            pending += node.value
