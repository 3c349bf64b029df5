"""Writing a file whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from clusteruse.collect.stopping import stop_on_signals
from clusteruse.errors import InputError


@contextmanager
def atomic_write(target: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `target` if the block ends well, and else is removed."""
    final = target.resolve()
    part = final.with_name(f".{final.name[:40]}.{os.urandom(4).hex()}.part")
    try:
        with part.open("xb") as out:
            with suppress(OSError):  # there may be no old file, or no modes on this file system
                part.chmod(final.stat().st_mode & 0o777)
            yield out
            out.flush()
            os.fsync(out.fileno())
        part.replace(final)
    finally:
        with suppress(OSError):
            part.unlink()


@contextmanager
def output_file(target: Path, read: Iterable[str | os.PathLike[str]] = ()) -> Iterator[IO[bytes]]:
    """The file that `-o` names, which is never one of those `read`."""
    if target.is_file() and any(os.path.exists(p) and target.samefile(p) for p in read):
        raise InputError(f"{target} is one of the files being read; write somewhere else")
    try:
        if target.exists() and not target.is_file():  # as /dev/stdout
            with target.open("wb") as out:
                yield out
        else:
            with stop_on_signals(), atomic_write(target) as out:
                yield out
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from error
