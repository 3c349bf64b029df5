"""How full is the cluster? The public names are described in docs/reference.md."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clusteruse.roster import Roster
    from clusteruse.web.embed import show_dash

__all__ = ["Roster", "__version__", "show_dash"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    # Loaded on demand, so that commands that draw nothing never import Streamlit.
    if name == "show_dash":
        from clusteruse.web.embed import show_dash

        return show_dash
    if name == "Roster":
        from clusteruse.roster import Roster

        return Roster
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
