"""YAML as nodes, which know their lines, with limits on what a file can cost."""

import re
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.constructor import SafeConstructor
from yaml.reader import ReaderError

from clusteruse.masking import masked_text
from logparse.files.text import decode

MOST_BYTES = 1 << 18
_MOST_VALUES, _MOST_CHARACTERS, _DEEPEST, _LONGEST_VALUE = 100_000, 4_000_000, 32, 4096
_CORE = "tag:yaml.org,2002:"
_TAGS = {
    _CORE + name
    for name in ("null", "bool", "int", "float", "str", "timestamp", "seq", "map", "merge", "value")
}


class Fault(Exception):
    def __init__(self, line: int | None, cause: str) -> None:
        self.line, self.cause = line, cause


def fault_at(node: Node, cause: str) -> Fault:
    return Fault(node.start_mark.line + 1, cause)


def parse(raw: bytes) -> Node | None:
    """Builds no Python object that the file names. Raises Fault."""
    if len(raw) > MOST_BYTES:
        raise Fault(None, f"larger than {MOST_BYTES >> 10} KiB")
    try:
        text = decode(raw)
    except UnicodeDecodeError as error:
        raise Fault(raw.count(b"\n", 0, error.start) + 1, "not UTF-8 text") from None
    try:
        _check_cost(text)
        root: Node | None = yaml.compose(text, yaml.SafeLoader)
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Fault(line, "has a control character") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(error) from None
    except (ValueError, OverflowError):  # as from "\U99999999"
        raise Fault(None, "not valid YAML: an escape or number is out of range") from None
    return root


def _check_cost(text: str) -> None:
    """Count what it would be with every alias written out."""
    values = characters = 0
    opened: list[tuple[str | None, int, int]] = []
    sizes: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(text, yaml.SafeLoader):
        line = event.start_mark.line + 1 if event.start_mark else None
        if isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, *_ in opened):
                raise Fault(line, "an alias is inside what it refers to")
            more = sizes.get(event.anchor, (0, 0))
            values, characters = values + more[0], characters + more[1]
        elif isinstance(event, yaml.ScalarEvent):
            if len(event.value) > _LONGEST_VALUE:
                raise Fault(line, f"a value is longer than {_LONGEST_VALUE:,} characters")
            values, characters = values + 1, characters + len(event.value)
            sizes[event.anchor] = 1, len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            sizes[anchor] = values - values_before, characters - characters_before
        if values > _MOST_VALUES or characters > _MOST_CHARACTERS:
            raise Fault(line, "too large once its aliases are written out")
        if len(opened) > _DEEPEST:
            raise Fault(line, f"nested more than {_DEEPEST} deep")
        tag = getattr(event, "tag", None)
        if tag not in (None, "!") and tag not in _TAGS:
            raise Fault(line, "a tag is not allowed here; put a value that starts with ! in quotes")


def _syntax_fault(error: yaml.MarkedYAMLError) -> Fault:
    """Not PyYAML's own text, which quotes the line, and so perhaps a password."""
    mark, began = error.problem_mark or error.context_mark, error.context_mark
    cause = (error.problem or "").removeprefix("but ")
    if error.context and began and mark and began.line != mark.line:
        cause += f" ({error.context} from line {began.line + 1})"
    cause = re.sub(r"(alias|anchor|handle) '[^']*'", r"\1", cause)
    return Fault(mark.line + 1 if mark else None, f"not valid YAML: {cause}")


def is_null(node: Node) -> bool:
    return bool(node.tag == f"{_CORE}null")


def text_of(node: Node, what: str) -> str:
    """As it is written, so that the names 3.10 and `no` stay as they are."""
    if not isinstance(node, ScalarNode):
        raise fault_at(node, f"{what} must be text")
    return str(node.value).encode(errors="replace").decode()


def scalar_of(node: ScalarNode) -> Any:
    """A truth value, a number or None; anything else as it is written."""
    if node.tag.removeprefix(_CORE) in ("null", "bool", "int", "float") and len(node.value) < 20:
        try:
            return SafeConstructor().construct_object(node)
        except (ValueError, LookupError):
            pass
    return text_of(node, "it")


def entries(node: Node | None, what: str) -> dict[str, Node]:
    return {name: value for name, (_, value) in pairs(node, what).items()}


def pairs(node: Node | None, what: str, depth: int = 0) -> dict[str, tuple[Node, Node]]:
    """A mapping's keys and values by name, with its `<<` merged. Nothing at all is an empty one."""
    if node is None or is_null(node):
        return {}
    if not isinstance(node, MappingNode):
        raise fault_at(node, f"{what} must be a mapping, with lines such as `name: value`")
    check_depth(node, depth)
    own: dict[str, tuple[Node, Node]] = {}
    merged: dict[str, tuple[Node, Node]] = {}
    lines: dict[str, int] = {}
    for key, value in node.value:
        name = masked_text(text_of(key, f"a name in {what}"))
        if name in lines:
            raise fault_at(key, f"{name!r} is in {what} twice; the first is on line {lines[name]}")
        lines[name] = key.start_mark.line + 1
        if key.tag != f"{_CORE}merge":
            own[name] = key, value
            continue
        for source in value.value if isinstance(value, SequenceNode) else [value]:
            for inherited, found in pairs(source, "what `<<` merges", depth + 1).items():
                merged.setdefault(inherited, found)
    return merged | own


def check_depth(node: Node, depth: int) -> None:
    """Aliases can nest deeper than the text does."""
    if depth > _DEEPEST:
        raise fault_at(node, f"nested more than {_DEEPEST} deep")
