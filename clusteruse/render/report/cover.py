"""What the operator adds to a report: a title, a logo and words of their own."""

import base64
import io
import os
import re
import stat
import warnings
from typing import NamedTuple

from clusteruse.errors import InputError
from clusteruse.settings import LONGEST_NOTE, LONGEST_TITLE, ReportCover

_MOST_BYTES, _MOST_PIXELS = 2_000_000, 25_000_000
_PICTURES = ("PNG", "JPEG", "GIF", "WEBP")
_SVG = "{http://www.w3.org/2000/svg}svg"


class Cover(NamedTuple):
    title: str | None = None
    logo: str | None = None  # a data: URL, for an <img>, in which nothing of an SVG can run
    note: tuple[str, ...] = ()  # paragraphs


def cover_of(given: ReportCover) -> Cover:
    for name, text, most in (
        ("title", given.title, LONGEST_TITLE),
        ("note", given.note, LONGEST_NOTE),
    ):
        if len(text) > most:
            raise InputError(f"the {name} has {len(text):,} characters, and may have {most:,}")
    paragraphs = filter(None, map(_one_line, re.split(r"\n\s*\n", given.note)))
    logo = _embedded(given.logo) if given.logo else None
    return Cover(_one_line(given.title) or None, logo, tuple(paragraphs))


def _one_line(text: str) -> str:
    """A shell may pass bytes that are no UTF-8."""
    return " ".join(text.split()).encode(errors="replace").decode()


def _embedded(path: str) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"the logo {path} is not a file")
        with open(path, "rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"the logo {path}: {getattr(error, 'strerror', error)}") from error
    if len(content) > _MOST_BYTES:
        raise InputError(f"the logo {path} is over 2 MB; save a smaller copy")
    if not (media_type := _picture_type(content) or _svg_type(content)):
        raise InputError(
            f"the logo {path} cannot be shown: it must be a whole PNG, JPEG, GIF or WebP of "
            "at most 25 megapixels, or a plain SVG"
        )
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _picture_type(content: bytes) -> str | None:
    """Decoded in full, or half a file would be a broken picture on the director's first page."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"):
            picture = Image.open(io.BytesIO(content), formats=_PICTURES)
        if picture.width * picture.height > _MOST_PIXELS:
            return None
        picture.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    return "image/jpeg" if picture.format == "MPO" else picture.get_format_mimetype()


def _svg_type(content: bytes) -> str | None:
    from defusedxml import ElementTree

    try:
        return "image/svg+xml" if ElementTree.fromstring(content).tag == _SVG else None
    except (SyntaxError, ValueError, LookupError):
        return None
