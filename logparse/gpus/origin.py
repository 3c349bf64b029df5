"""What a file's name and age say, for formats that name no host or no time."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

_ENDINGS = re.compile(r"(?i)(?:\.(?:csv|tsv|xml|jsonl?|log|txt|out|gz|bz2|xz|zst))+$")
_DATE = re.compile(
    r"(?<![^-_. ])(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])[-_.]?[0-3]\d"
    r"(?:[-_T ]?[0-2]\d(?:[-_:.]?[0-5]\d){0,2}Z?)?(?![^-_. ])"
)


class Origin(NamedTuple):
    path: str
    modified_ns: int

    @property
    def host(self) -> str:
        """The file's name less its endings and any date. If that is all, the folder's."""
        for part in reversed(self.path.split("/")):
            around = (rest.strip("-_. ") for rest in _DATE.split(_ENDINGS.sub("", part)))
            if name := "-".join(filter(None, around)):
                return name
        return "unknown"

    @property
    def stamp(self) -> str:
        return datetime.fromtimestamp(self.modified_ns // 10**9, UTC).isoformat()
