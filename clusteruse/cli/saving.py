"""Writing the file that `-o` names."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

from clusteruse.errors import InputError


def save(
    target: Path, read: Iterable[str | os.PathLike[str]], write: Callable[[IO[bytes]], object]
) -> None:
    """Whole or not at all, so that a full disk never leaves half a file; never over an input."""
    if target.is_file() and any(os.path.exists(p) and target.samefile(p) for p in read):
        raise InputError(f"{target} is one of the files being read; write somewhere else")
    direct = target.exists() and not target.is_file()  # as /dev/stdout
    final = target if direct else target.resolve()
    part = final if direct else final.with_name(f".{final.name}.{os.getpid()}.part")
    try:
        with part.open("wb") as out:
            write(out)
        if not direct:
            part.replace(final)
    except OSError as error:
        if not direct and part.exists():
            part.unlink()
        raise InputError(f"cannot write {target}: {error.strerror or error}") from error
