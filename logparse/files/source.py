"""The line of a file that a row came from."""

from collections.abc import Iterable

from logparse import limits
from logparse.files import unpack
from logparse.files.find import Listing
from logparse.files.text import as_windows_1252, line_blocks


def source_line(listings: Iterable[Listing], name: str, number: int) -> str | None:
    """Fetch a line of a listed file, or of a member of one. None if that has changed or gone."""
    for listed_file in (listed_file for listing in listings for listed_file in listing.files):
        if name != listed_file.name and not name.startswith(f"{listed_file.name}/"):
            continue
        try:
            with unpack.open_file(listed_file.path) as file:
                if not listed_file.is_current(file.fileno()):
                    return None
                for suffix, stream in unpack.members(file):
                    if listed_file.name + suffix == name and isinstance(stream, unpack.Stream):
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
