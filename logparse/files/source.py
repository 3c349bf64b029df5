"""The line of a file that a row came from."""

from collections.abc import Iterable

from logparse import limits
from logparse.files import unpack
from logparse.files.find import Listing
from logparse.files.text import as_windows_1252, line_blocks


def source_line(listings: Iterable[Listing], name: str, number: int) -> str | None:
    """`name` is a listed file's, or a member's of one. None if that has changed, or is gone."""
    for found in (found for listing in listings for found in listing.files):
        if name != found.name and not name.startswith(f"{found.name}/"):
            continue
        try:
            with unpack.open_file(found.path) as file:
                if not found.is_current(file.fileno()):
                    return None
                for suffix, stream in unpack.members(file):
                    if found.name + suffix == name and isinstance(stream, unpack.Stream):
                        return _line(stream, number)
        except (OSError, limits.Refused, limits.Damaged):
            return None
    return None


def _line(stream: unpack.Stream, number: int) -> str | None:
    for block in line_blocks(stream):
        lines = block.count(b"\n") + (not block.endswith(b"\n"))
        if number <= lines:
            return as_windows_1252(block.split(b"\n", number)[number - 1]).decode()
        number -= lines
    return None
