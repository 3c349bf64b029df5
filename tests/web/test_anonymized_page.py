"""With `anonymize = true`, no name reaches the browser."""

import os

import pytest
from playwright.sync_api import expect

from tests.support.logs import write
from tests.support.planted import GRANT, SECRET, plant

pytestmark = pytest.mark.browser


def test_no_frame_or_download_has_a_name(viewer, serve, tmp_path):
    write(tmp_path / "clusteruse.toml", "anonymize = true", GRANT)
    environment = os.environ | {"CLUSTERUSE_ANONYMIZE_KEY": "a key"}
    url = serve(plant(tmp_path / "logs"), cwd=tmp_path, env=environment)
    dashboard, received = viewer(), []
    page = dashboard.page
    page.on("websocket", lambda socket: socket.on("framereceived", received.append))

    def download(label):
        with page.expect_download() as saved:
            page.get_by_role("button", name=label).click()
        received.append(saved.value.path().read_bytes())

    dashboard.open(f"{url}/?period=all&page=jobs&tab=list")
    download("Download every figure")
    download("Download jobs")
    page.get_by_role("table", name="Jobs").locator("td").first.click()
    expect(dashboard.text("Its text is withheld")).to_be_visible()
    dashboard.choose("page", "Jobs")
    page.get_by_role("tab", name="Allocations").click()
    expect(dashboard.cell("Runs out on")).to_be_attached()
    page.get_by_role("tab", name="Efficiency").click()
    expect(dashboard.figure("Time-limit efficiency")).to_be_visible()
    dashboard.text("Data quality (").click()
    download("Download lines")
    expect(dashboard.cell("which was kept")).to_be_attached()
    dashboard.section("Capacity")
    dashboard.choose("page", "Nodes")
    expect(dashboard.text("1 node down")).to_be_visible()
    expect(page.locator("td").get_by_text("(withheld)", exact=True).first).to_be_attached()

    everything = b"".join(part if isinstance(part, bytes) else part.encode() for part in received)
    # What stands in the names' place is there to be found, so the names would be too.
    for shown in (b"user-", b"account-", b"job-", b"group-", b"it starts (withheld)"):
        assert shown in everything
    assert SECRET.encode() not in everything
