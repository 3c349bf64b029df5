"""Limits on input, and the errors that stop a file's reading.

docs/reference/logs.md states the limits.
"""

MB = 1 << 20

LINE_BYTES = 65_536
JOB_LINE_BYTES = 4 * MB  # PBS and LSF list every node or core of a job on its line
KEYS = 200
PROBLEMS = 1_000_000  # rejected lines and warnings in one file
NESTING = 4  # layers of archives and compression; a tar.gz is two
MEMBERS = 200_000  # in one file, at all depths
UNPACKED_BYTES = 16_384 * MB
# Logs pack about 10 to 1. A file may unpack to the floor plus this many times what was read of it.
UNPACKED_RATIO = 100
UNPACKED_FLOOR = 128 * MB
HELD_BYTES = 512 * MB  # a nested zip or a Parquet file, which cannot be read as a stream


class Refused(Exception):
    """One file is past a limit. It is listed with this reason, and the others are read."""


class Damaged(Exception):
    """A file's data stops short or fails its checksum."""


class TooManyKeys(Exception):
    """The lines at hand hold more than KEYS distinct keys."""


class TooManyKeysInAll(Exception):
    """The files hold too many keys between them. None is at fault, so nothing can be shown."""

    def __init__(self, file: str | None = None) -> None:
        where = f", counting up to {file}" if file else ""
        super().__init__(f"the logs hold more than {KEYS} distinct keys{where}")
