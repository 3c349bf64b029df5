"""Pages without a browser: Streamlit runs the script, and the test reads what it sent."""

import itertools
import json
import re

from streamlit.testing.v1 import AppTest

from clusteruse.query import Query
from clusteruse.web.state import Scope
from clusteruse.windows import period_window

_SERIALS = itertools.count()


def scope_of(dataset):
    timeline = dataset.timeline(dataset.choose())
    window = period_window(timeline, "all")
    return Scope(dataset.settings, dataset, timeline, window, Query(window=window))


def opened(*paths, config=None, **url):
    """The app on these logs, at a URL with these parameters."""

    def script(paths, config):
        from clusteruse.settings import load_settings
        from clusteruse.web.app import show_app

        show_app(load_settings(paths, config=config))

    page = AppTest.from_function(script, args=(paths, config), default_timeout=60)
    page.query_params = {"period": "all"} | url
    assert not page.run().exception
    return page


def tiles(page):
    return {tile.label: tile.value for tile in page.metric}


def components(page, name):
    """What each of our components of one kind was sent, with its `key`."""
    protos = (each.proto for each in page.get("bidi_component"))
    return [
        json.loads(proto.json) | {"key": proto.id.split("-", 2)[2]}
        for proto in protos
        if proto.component_name == f"clusteruse_{name}"
    ]


def table(page, which=0):
    """A table, by its place or its label."""
    tables = components(page, "table")
    return (
        {each["label"]: each for each in tables}[which] if isinstance(which, str) else tables[which]
    )


def rows(page, which=0):
    """The rows on a table's page. A cell is its text, or the number that it plainly reads as."""
    shown = table(page, which)

    def cell(column, text):
        is_number = column["look"] in ("figure", "bar") and re.fullmatch(r"-?[\d,.]+", text or "")
        return float(text.replace(",", "")) if is_number else text

    return [
        {
            column["key"]: cell(column, text)
            for column, text in zip(shown["columns"], row["cells"], strict=True)
        }
        for row in shown["rows"]
    ]


def edit(page, component, /, **sent):
    """Send what a component's script would, and run the page."""
    usual = {
        key: component[key] for key in ("session", "subject", "order", "page") if key in component
    }
    page.session_state[component["key"]] = {"edit": usual | sent | {"serial": next(_SERIALS)}}
    assert not page.run().exception
    return page


def said(page):
    kinds = (page.markdown, page.caption, page.info, page.warning)
    return (
        " ".join(each.value for kind in kinds for each in kind)
        .replace("\\", "")
        .replace("\u2060", "")
    )
