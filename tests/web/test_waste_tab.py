"""The Waste tab of the Jobs page."""

import pytest
from playwright.sync_api import expect

from clusteruse.errors import InputError
from clusteruse.questions.waste.findings import Evidence
from clusteruse.settings import Settings, load_settings
from clusteruse.site import Site
from clusteruse.web.waste import has_waste
from tests.support import pages
from tests.support.logs import write
from tests.support.waste import job, site, told

RECORD = "clusteruse-notices.jsonl"


def told_site(folder, *settings):
    jobs = [job("ana", busy=1), job("ben", 64, busy=1, name="<b>**fit**</b>")]
    jobs += [job("cai", busy=1, day=-12), job("cai")]
    refused = told("ben", -9, "refused", reason="550 ben@example.org is unknown")
    write(folder / RECORD, told("cai", -10), refused)
    return site(folder, jobs, *settings)


def test_it_shows_what_is_due_what_was_sent_and_what_followed(tmp_path):
    page = pages.opened(config=told_site(tmp_path), page="jobs", tab="waste", notice="ben")
    due = [(row["user"], row["status"], row["wasted"]) for row in pages.rows(page, "Notices")]
    assert due == [("Ana Test (ana)", "Due", 310), ("Ben Test (ben)", "Due", 630)]
    assert "Hello Ben Test" in page.code[0].value
    (cai,) = pages.rows(page, "Follow-ups")
    assert (cai["outcome"], cai["before"], cai["after"]) == ("Fell", "96.9%", "0.0%")
    assert [row["status"] for row in pages.rows(page, "Messages")] == ["Refused", "Sent"]
    write(tmp_path / RECORD, "damaged")
    assert "line 1: not a line of the record" in pages.said(page.run()) and not page.exception


def test_anonymized_it_shows_no_name_or_address(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "0123456789abcdef" * 4)
    page = pages.opened(config=told_site(tmp_path, "anonymize = true"), page="jobs", tab="waste")
    tables = [pages.rows(page, label) for label in ("Notices", "Follow-ups", "Messages")]
    assert all(row["user"].startswith("user-") for rows in tables for row in rows)
    assert tables[1][0]["outcome"] == "Fell"
    shown = f"{tables} {page.code[0].value} {pages.said(page)}"
    assert "example.org" not in shown and " Test," not in shown and "fit" not in shown


def test_it_is_for_staff_alone(tmp_path):
    config = told_site(tmp_path, "notices.exempt.users = 'cai'")
    staff = Site(load_settings(config=config)).refresh()
    own = staff.for_viewer("ana")
    assert has_waste(pages.scope_of(staff)) and not has_waste(pages.scope_of(own))
    assert own.settings.notices == Settings().notices
    with pytest.raises(InputError, match="staff alone"):
        Evidence(own)


@pytest.mark.browser
def test_a_click_shows_that_users_message(tmp_path, serve, viewer):
    url, page = serve("--config", told_site(tmp_path)), viewer().page
    page.goto(f"{url}/?page=jobs")
    page.get_by_role("tab", name="Waste").click()
    expect(page.get_by_text("Hello Ana Test")).to_be_visible()
    page.get_by_role("button", name="Ben Test (ben)").click()
    expect(page.get_by_text("(<b>**fit**</b>, 1 Mar 2024)")).to_be_visible()
    page.wait_for_url("**notice=ben*")
