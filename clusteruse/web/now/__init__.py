"""The Now page, which is also the screen for a wall."""

from collections.abc import Mapping


def is_kiosk(parameters: Mapping[str, str]) -> bool:
    """Whether a URL asks for the page without anything around it."""
    return parameters.get("page") == "now" and parameters.get("kiosk") in ("1", "true")
