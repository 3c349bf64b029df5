"""Pages without a browser: Streamlit runs the script, and the test reads what it sent."""

from streamlit.testing.v1 import AppTest

from clusteruse.query import Query
from clusteruse.web.state import Scope
from clusteruse.windows import period_window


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


def rows(page, table=0):
    return page.dataframe[table].value.to_dict("records")


def said(page):
    kinds = (page.markdown, page.caption, page.info, page.warning)
    return (
        " ".join(each.value for kind in kinds for each in kind)
        .replace("\\", "")
        .replace("\u2060", "")
    )
