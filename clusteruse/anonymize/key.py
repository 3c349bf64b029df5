"""The secret without which nobody can try names against a pseudonym."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

import platformdirs

from clusteruse.errors import InputError
from logparse.files.writing import atomic_write

VARIABLE = "CLUSTERUSE_ANONYMIZE_KEY"


def find_key(named: Path | None) -> bytes:
    """From the environment, else the named file, else a file that is made on first use."""
    if given := os.fsencode(os.environ.get(VARIABLE, "")).strip():
        return given
    # Not in the cache: a new key would give everybody a new pseudonym.
    file = named or platformdirs.user_config_path("clusteruse") / "anonymize.key"
    try:
        if named is None and not file.exists():
            _create(file)
        key = file.read_bytes().strip()
    except OSError as error:
        advice = "" if named else f". Set anonymize_key_file or {VARIABLE}"
        raise InputError(f"no key for pseudonyms: {file}: {error.strerror}{advice}") from error
    if not key:
        raise InputError(f"no key for pseudonyms: {file} is empty")
    return key


def _create(file: Path) -> None:
    """Make a key unless there is one by now, so that processes that race get the same key."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), atomic_write(file, mode=0o600, overwrite=False) as out:
        out.write(f"{secrets.token_hex(32)}\n".encode())
