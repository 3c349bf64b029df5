"""How full is the cluster? The public names are described in docs/reference.md."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clusteruse.errors import InputError
    from clusteruse.library import Logs
    from clusteruse.library import open as open
    from clusteruse.query import Answer
    from clusteruse.roster import Roster
    from clusteruse.web.embed import show_dash

# `open` is public too. Listed here, it would hide Python's own after `from clusteruse import *`.
__all__ = ["Answer", "InputError", "Logs", "Roster", "__version__", "show_dash"]
__version__ = "0.1.0"

# Loaded on demand, so that whatever draws nothing never imports Streamlit.
_MODULES = {"open": "library", "Logs": "library", "Answer": "query", "InputError": "errors"}
_MODULES |= {"Roster": "roster", "show_dash": "web.embed"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
