"""The site from docs/site.md, with a real nginx, HTTPS and a sub-path, all on loopback."""

import csv
import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from plots import theme
from tests.support.browser import Dashboard
from tests.support.logs import steady, write
from tests.support.nginx import running_nginx
from tests.web.service.site import PASSWORD

pytestmark = pytest.mark.browser


@pytest.fixture
def nginx(tmp_path):
    with ExitStack() as stack:
        yield lambda upstream: stack.enter_context(running_nginx(tmp_path, upstream))


class SecureDashboard(Dashboard):
    def _request(self, request):
        if not request.url.startswith("https://127.0.0.1:"):
            super()._request(request)


@pytest.fixture
def context(browser):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            browser.new_context(ignore_https_errors=True, **options)
        )


def test_sign_in_zoom_download_and_sign_out(nginx, serve, context, tmp_path):
    log = write(tmp_path / "a.log", *steady("2024-03-01 00:00", 7 * 24, 60))
    config = write(tmp_path / "site.toml", "[sign_in]", 'user_header = "X-Remote-User"')
    environment = os.environ | {"CLUSTERUSE_PASSWORD": PASSWORD}
    site = nginx(serve(log, "--config", config, "--base-path", "/usage", env=environment))
    page = context(viewport={"width": 1400, "height": 1200}).new_page()
    dashboard = SecureDashboard(page)
    # nginx is a trusted proxy, so it must not pass this on.
    stranger = context(extra_http_headers={"X-Remote-User": "thandi"})

    def sign_in(password):
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()

    page.goto(f"{site}/usage?period=1w")
    sign_in("wrong")
    expect(page.get_by_role("alert")).to_have_text("That is not the password.")
    dashboard.complaints = [text for text in dashboard.complaints if "status of 403" not in text]
    sign_in(PASSWORD)
    dashboard.wait_for_rows("== 168")
    assert page.url == f"{site}/usage/?period=1w"
    assert dashboard.columns_with(0, theme.BLUE).mean() > 0.9
    (cookie,) = (c for c in page.context.cookies() if c["name"].startswith("clusteruse"))
    assert (cookie["secure"], cookie["httpOnly"]) == (True, True)

    dashboard.drag(0, 0.25, 0.5)
    dashboard.wait_for_rows("< 50")
    page.get_by_text("Data (").click()
    with page.expect_download() as started:
        page.get_by_role("button", name="Download CSV").click()
    with open(started.value.path()) as file:
        used = [float(row["cpu_percent"]) for row in csv.DictReader(file)]
    assert set(used) == {50}
    assert 40 <= len(used) <= 44  # a quarter of 168 hours

    assert started.value.url.startswith(f"{site}/usage/media/")
    for url in (started.value.url, f"{site}/usage/metrics", f"{site}/usage/api/summary"):
        assert (page.request.get(url).status, stranger.request.get(url).status) == (200, 401)
    assert dashboard.complaints == []

    view, second = page.url, page.context.new_page()
    second.goto(f"{site}/usage/?page=capacity")
    expect(second.get_by_role("heading", name="Cluster capacity")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url(view.replace("/usage/?", "/usage/sign-in?"))
    # Nobody touched this tab, whose session has ended too.
    expect(second).to_have_url(f"{site}/usage/sign-in?page=capacity")
    assert page.request.get(f"{site}/usage/metrics").status == 401
    sign_in(PASSWORD)
    dashboard.wait_for_rows("> 0").wait_for_rows("< 50")
    assert page.url == view
