"""Reading clusteruse.toml, with errors that name the line and the setting."""

import re
import zoneinfo
from collections.abc import Iterable
from pathlib import Path

import msgspec

from clusteruse.errors import InputError
from clusteruse.settings.tables import GpuLimits, SettingsFile, SignIn, Thresholds
from logparse.files.text import decode

_TABLES = {
    "capacity": "Each has cores = 4096, and may have gpus, cluster and from = 2024-01-31.",
    "allocations": "Each has account, core_hours, and from and to, as from = 2024-01-31.",
    "clusters": "Each has a name and logs, and may have timezone and cores.",
    "maintenance": 'Each has from and to, as from = "2024-01-31 08:00", and may have cluster.',
    "events": f"It may have {', '.join(Thresholds.__struct_fields__)}.",
    "gpus": f"It may have {', '.join(GpuLimits.__struct_fields__)}.",
    "sign_in": f"It may have {', '.join(SignIn.__struct_fields__)}.",
}
_WANTED = {
    "logs": "a list of paths in quotes",
    "date_order": '"day-first" or "month-first"',
    "target_percent": "a number above 0, and at most 100",
    "anonymize": "true or false",
    **{name: f"written as [[{name}]] tables" for name in _TABLES},
    **{name: f"written as a [{name}] table" for name in ("events", "gpus", "sign_in")},
}


def read_file(file: Path) -> SettingsFile:
    try:
        raw = file.read_bytes()
        text = decode(raw)
        return msgspec.toml.decode(text, type=SettingsFile)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, line {line}: not UTF-8 text") from error
    except msgspec.ValidationError as error:
        raise InputError(_explain(file, text, str(error))) from error
    except msgspec.DecodeError as error:
        raise InputError(f"{file}: not valid TOML: {error}") from error


def _explain(file: Path, text: str, message: str) -> str:
    """Turn msgspec's message into one that names the line and the setting."""
    known = SettingsFile.__struct_fields__
    if entry := re.fullmatch(r"(.*) - at `\$\.(\w+)(?:\[(\d+)\])?\.?(\w*).*`", message):
        cause, name, index, key = entry.groups()
        if name in _TABLES and (index or key or "unknown field" in cause):
            starts = [found.start() for found in re.finditer(rf"(?m)^ *\[\[? *{name}\b", text)]
            start = starts[int(index or 0)] if int(index or 0) < len(starts) else text.find(name)
            where = f"{file}, line {text.count(chr(10), 0, start) + 1}: {name} {key}".rstrip()
            return f"{where}: {cause}. {_TABLES[name]}"
    if unknown := re.search(r"unknown field `(.*)`", message):
        name = unknown[1]
        cause = f"unknown setting {name!r}.{_suggest(name, known)} Known: {', '.join(known)}."
    elif mistyped := re.search(r"(.*) - at `\$\.(\w+)", message):
        name = mistyped[2]
        cause = f"setting {name!r} must be {_WANTED.get(name, 'text in quotes')}."
    else:
        return f"{file}: {message}"
    found = re.search(rf"^[ \t\[\"']*{re.escape(name)}\b", text, re.MULTILINE)
    line = f", line {text.count(chr(10), 0, found.start()) + 1}" if found else ""
    return f"{file}{line}: {cause}"


def checked_zone(name: str, where: str) -> str:
    # Polars carries its own zone database, which lacks the host's aliases such as "localtime".
    if re.fullmatch(r"[A-Z][\w+/-]*", name) and name != "Factory":
        try:
            return zoneinfo.ZoneInfo(name).key
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            pass
    hint = _suggest(name, zoneinfo.available_timezones() - {name})
    raise InputError(f"{where}: unknown time zone {name!r}.{hint or ' Example: Europe/Berlin.'}")


def _suggest(name: str, choices: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
