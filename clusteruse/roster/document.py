"""Parse YAML into nodes, which know their lines, with limits on what a file can cost."""

import re
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.constructor import SafeConstructor
from yaml.reader import ReaderError

from clusteruse.masking import masked_text
from logparse.files.text import decode

MAX_BYTES = 1 << 18
_MAX_VALUES, _MAX_CHARACTERS, _MAX_DEPTH, _MAX_VALUE_LENGTH = 100_000, 4_000_000, 32, 4096
_CORE = "tag:yaml.org,2002:"
_TAGS = {
    _CORE + name
    for name in ("null", "bool", "int", "float", "str", "timestamp", "seq", "map", "merge", "value")
}


class RosterError(Exception):
    def __init__(self, line: int | None, cause: str) -> None:
        self.line, self.cause = line, cause


def error_at(node: Node, cause: str) -> RosterError:
    return RosterError(node.start_mark.line + 1, cause)


def parse(raw: bytes) -> Node | None:
    """Parse YAML without building any Python object that it names. Raises RosterError."""
    if len(raw) > MAX_BYTES:
        raise RosterError(None, f"larger than {MAX_BYTES >> 10} KiB")
    try:
        text = decode(raw)
    except UnicodeDecodeError as error:
        raise RosterError(raw.count(b"\n", 0, error.start) + 1, "not UTF-8 text") from None
    try:
        _check_limits(text)
        root: Node | None = yaml.compose(text, yaml.SafeLoader)
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise RosterError(line, "has a control character") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error) from None
    except (ValueError, OverflowError):  # as from "\U99999999"
        raise RosterError(None, "not valid YAML: an escape or number is out of range") from None
    return root


def _check_limits(text: str) -> None:
    """Refuse a file that would be too large or too deep with every alias written out."""
    values = characters = 0
    opened: list[tuple[str | None, int, int]] = []
    sizes: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(text, yaml.SafeLoader):
        line = event.start_mark.line + 1 if event.start_mark else None
        if isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, *_ in opened):
                raise RosterError(line, "an alias is inside what it refers to")
            more = sizes.get(event.anchor, (0, 0))
            values, characters = values + more[0], characters + more[1]
        elif isinstance(event, yaml.ScalarEvent):
            if len(event.value) > _MAX_VALUE_LENGTH:
                raise RosterError(line, f"a value is longer than {_MAX_VALUE_LENGTH:,} characters")
            values, characters = values + 1, characters + len(event.value)
            sizes[event.anchor] = 1, len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            sizes[anchor] = values - values_before, characters - characters_before
        if values > _MAX_VALUES or characters > _MAX_CHARACTERS:
            raise RosterError(line, "too large once its aliases are written out")
        if len(opened) > _MAX_DEPTH:
            raise RosterError(line, f"nested more than {_MAX_DEPTH} deep")
        tag = getattr(event, "tag", None)
        if tag not in (None, "!") and tag not in _TAGS:
            raise RosterError(
                line, "a tag is not allowed here; put a value that starts with ! in quotes"
            )


def _syntax_error(error: yaml.MarkedYAMLError) -> RosterError:
    """Reword PyYAML's error, whose own text quotes the line and so perhaps a password."""
    mark, began = error.problem_mark or error.context_mark, error.context_mark
    cause = (error.problem or "").removeprefix("but ")
    if error.context and began and mark and began.line != mark.line:
        cause += f" ({error.context} from line {began.line + 1})"
    cause = re.sub(r"(alias|anchor|handle) '[^']*'", r"\1", cause)
    return RosterError(mark.line + 1 if mark else None, f"not valid YAML: {cause}")


def is_null(node: Node) -> bool:
    return bool(node.tag == f"{_CORE}null")


def text_of(node: Node, what: str) -> str:
    """A scalar as it is written, so that the names 3.10 and `no` stay as they are."""
    if not isinstance(node, ScalarNode):
        raise error_at(node, f"{what} must be text")
    return str(node.value).encode(errors="replace").decode()


def scalar_of(node: ScalarNode) -> Any:
    """A scalar as a truth value, a number or None, and otherwise as it is written."""
    if node.tag.removeprefix(_CORE) in ("null", "bool", "int", "float") and len(node.value) < 20:
        try:
            return SafeConstructor().construct_object(node)
        except (ValueError, LookupError):
            pass
    return text_of(node, "it")


def entries(node: Node | None, what: str) -> dict[str, Node]:
    return {name: value for name, (_, value) in pairs(node, what).items()}


def pairs(node: Node | None, what: str, depth: int = 0) -> dict[str, tuple[Node, Node]]:
    """A mapping's keys and values by name, with its `<<` merged. Null is an empty mapping."""
    if node is None or is_null(node):
        return {}
    if not isinstance(node, MappingNode):
        raise error_at(node, f"{what} must be a mapping, with lines such as `name: value`")
    check_depth(node, depth)
    own: dict[str, tuple[Node, Node]] = {}
    merged: dict[str, tuple[Node, Node]] = {}
    lines: dict[str, int] = {}
    for key, value in node.value:
        name = masked_text(text_of(key, f"a name in {what}"))
        if name in lines:
            raise error_at(key, f"{name!r} is in {what} twice; the first is on line {lines[name]}")
        lines[name] = key.start_mark.line + 1
        if key.tag != f"{_CORE}merge":
            own[name] = key, value
            continue
        for source in value.value if isinstance(value, SequenceNode) else [value]:
            for inherited, pair in pairs(source, "what `<<` merges", depth + 1).items():
                merged.setdefault(inherited, pair)
    return merged | own


def check_depth(node: Node, depth: int) -> None:
    """Refuse deep nesting, which aliases can reach even where the text does not."""
    if depth > _MAX_DEPTH:
        raise error_at(node, f"nested more than {_MAX_DEPTH} deep")
