import os
from contextlib import ExitStack

import pytest

from tests.support.browser import CLUSTERUSE, Dashboard, serving


@pytest.fixture
def viewer(browser, serve):
    """Opens pages. Each must keep a clean console and ask no other host for anything."""
    opened = []

    def new(width=1400, **options):
        context = browser.new_context(viewport={"width": width, "height": 1200}, **options)
        opened.append(Dashboard(context.new_page()))
        return opened[-1]

    yield new
    complaints = [complaint for dashboard in opened for complaint in dashboard.complaints]
    for dashboard in opened:
        dashboard.page.context.close()
    assert complaints == []


@pytest.fixture
def serve(browser):
    """Starts servers, which outlive the test's pages so that those never lose their connection."""
    with ExitStack() as stack:

        def start(*arguments, command=(*CLUSTERUSE, "serve"), **options):
            return stack.enter_context(serving([*command, *arguments], **options))

        yield start


@pytest.fixture(scope="session")
def archive_url(browser, full_archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "clusteruse.toml").write_text('cluster = "Synthetic"\n')
    environment = os.environ | {"CLUSTERUSE_CACHE": str(folder / "cache")}
    with serving([*CLUSTERUSE, "serve", full_archive.folder], cwd=folder, env=environment) as url:
        yield url
