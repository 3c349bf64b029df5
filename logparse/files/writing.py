"""Write a file whole or not at all. The collector uses this, so it imports nothing heavy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def atomic_write(
    target: Path,
    *,
    mode: int = 0o666,
    staging: Path | None = None,
    sync: bool = True,
    overwrite: bool = True,
) -> Iterator[IO[bytes]]:
    """Open a temporary file that becomes `target` if the block succeeds, and is removed if not.

    The file is a hidden `.part` in `staging`, or else beside the target. With `sync`, it is on the
    disk when the block ends. Without `overwrite`, an existing target raises FileExistsError.
    """
    part = (staging or target.parent) / f".{os.urandom(8).hex()}.part"
    try:
        with open(part, "x+b", opener=lambda path, flags: os.open(path, flags, mode)) as out:
            yield out
            if sync:
                out.flush()
                os.fsync(out.fileno())
        if overwrite:
            part.replace(target)
        else:
            os.link(part, target)
    finally:
        with suppress(OSError):
            part.unlink()
    if sync:
        _sync_folder(target.parent)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # some file systems cannot sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
