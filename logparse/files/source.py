"""The text of a file that a row came from."""

from collections.abc import Callable, Iterable, Iterator

from logparse import limits
from logparse.files import unpack
from logparse.files.find import Listing
from logparse.files.text import as_windows_1252, line_blocks


def source_line(listings: Iterable[Listing], name: str, number: int, lines: int = 1) -> str | None:
    """Fetch lines of a listed file, or of a member of one. None if that has changed or gone."""
    return read_source(listings, name, lambda blocks: _lines(blocks, number, lines))


def read_source(
    listings: Iterable[Listing], name: str, read: Callable[[Iterator[bytes]], str | None]
) -> str | None:
    """What `read` finds in the blocks of that file."""
    for listed_file in (listed_file for listing in listings for listed_file in listing.files):
        if name != listed_file.name and not name.startswith(f"{listed_file.name}/"):
            continue
        try:
            with unpack.open_file(listed_file.path) as file:
                if not listed_file.is_current(file.fileno()):
                    return None
                for suffix, stream in unpack.members(file):
                    if listed_file.name + suffix == name and isinstance(stream, unpack.Stream):
                        return read(line_blocks(stream))
        except (OSError, limits.Refused, limits.Damaged):
            return None
    return None


def _from_line(blocks: Iterator[bytes], number: int) -> Iterator[bytes]:
    """The blocks, less the lines before this one."""
    for block in blocks:
        lines = block.count(b"\n") + (not block.endswith(b"\n"))
        if number <= lines:
            yield block.split(b"\n", number - 1)[-1]
            yield from blocks
        number -= lines


def _lines(blocks: Iterator[bytes], number: int, lines: int) -> str | None:
    text = b""
    for block in _from_line(blocks, number):
        if (text := text + block).count(b"\n") >= lines:
            break
    return as_windows_1252(b"\n".join(text.split(b"\n", lines)[:lines])).decode() if text else None
