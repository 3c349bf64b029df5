"""The dashboard inside another Streamlit app."""

import os
from contextlib import nullcontext
from typing import Any

from clusteruse.errors import InputError
from clusteruse.settings import load_settings
from clusteruse.web.formatting import plain
from clusteruse.web.pages import show_page
from clusteruse.web.service.access import Visitor


def show_dash(
    st: Any,
    container: Any = None,
    logdir: str | os.PathLike[str] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    timezone: str | None = None,
    user: str | None = None,
) -> None:
    """Draw the dashboard in `container`: a tab, a column or any other. Once a page.

    `st` is the host's `streamlit` module. Logs come from `logdir`, else from the settings' `logs`,
    else from log/clusteruse/. The host's URL and page settings are left alone, and demo data is
    never shown. The session state keys `graph_period` and `graph_nodes` may be read and preset.

    Where the settings name `staff`, `user` is the login that the host has signed in. Without one,
    the page shows only what anybody may see.
    """
    with nullcontext() if container is None or container is st else container:
        try:
            paths = [] if logdir is None else [logdir]
            settings = load_settings(paths, config=config, timezone=timezone)
        except InputError as error:
            st.error(plain(str(error)))
            return
        show_page(settings, Visitor(user, user in (settings.sign_in.staff or ())), embedded=True)
