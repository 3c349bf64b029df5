"""The roster on a running server, as its file is edited."""

import os

import pytest
from playwright.sync_api import expect

from tests.support.logs import write
from tests.web.service.site import recent

pytestmark = pytest.mark.browser

FIRST = """\
hosts: {g1: , g9: }
models:
  chat: {label: Chatty, gpu_url: "http://ann:SECRET@g1.example:8000", tiers: [pro]}
"""
SECOND = FIRST + '  code: {label: "**Coder**", gpu_url: "http://g1", tiers: [free]}\n'


def test_a_good_and_a_bad_edit(serve, viewer, tmp_path):
    write(tmp_path / "logs/g1.log", *recent('host=g1, gpu=0, users="ann", util_pct=73'))
    file = tmp_path / "gpu_roster.yaml"
    file.write_text(FIRST)
    url, dashboard = serve("logs", cwd=tmp_path), viewer()
    dashboard.page.set_viewport_size({"width": 1400, "height": 2400})
    dashboard.page.goto(f"{url}/?page=gpus&view=roster")
    roster = dashboard.page.locator(".st-key-graph_roster")
    rows = roster.locator("tbody tr")
    expect(rows).to_have_count(1)
    expect(rows.locator("td").nth(3)).to_contain_text("73")
    expect(roster).to_contain_text("1 host missing: g9 (no readings)")

    file.write_text(SECOND)
    os.utime(file, (0, 0))  # as if restored from a backup
    expect(rows).to_contain_text(["Chatty", "**Coder**"])

    file.write_text(SECOND + "  '[x](http://ann:SECRET@g1)': 5\n")
    roster.get_by_role("button", name="Reload").click()
    expect(dashboard.text("The roster was not loaded")).to_be_visible()
    expect(roster).to_contain_text("gpu_roster.yaml, line 5: model '[x](http")
    expect(roster.locator("a")).to_have_count(0)
    expect(rows).to_have_count(2)
    assert "SECRET" not in dashboard.page.content()

    roster.get_by_role("combobox").click()
    dashboard.page.get_by_role("option", name="free").click()
    expect(rows).to_contain_text(["**Coder**"])
    expect(rows).to_have_count(1)

    file.write_text(FIRST)  # without the chosen tier
    roster.get_by_role("button", name="Reload").click()
    expect(rows).to_contain_text(["Chatty"])
    expect(roster).not_to_contain_text("line 5")

    file.write_text(FIRST.replace("tiers", "tier"))
    expect(roster).to_contain_text("line 3: 'tier' is passed over as it is not spelt 'tiers'")
