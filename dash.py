"""For a checkout: `streamlit run dash.py`, or `from dash import show_dash` in a host app."""

from clusteruse import show_dash

__all__ = ["show_dash"]

if __name__ == "__main__":
    from clusteruse.web.app import show_app

    show_app()
