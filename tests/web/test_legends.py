"""Hiding a series, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.accounting import sacct
from tests.support.logs import steady, write
from tests.support.pilots import SESSION, session_files
from tests.support.pilots import write as write_files

pytestmark = pytest.mark.browser


def entry(view, label):
    return view.page.locator(".bk-Legend .bk-item").filter(has_text=re.compile(f"^{label}$"))


def looks_hidden(view, label, hidden=True):
    expect(entry(view, label)).to_have_css("opacity", "0.45" if hidden else "1")
    line = "line-through" if hidden else "none"
    expect(entry(view, label).locator(".bk-label")).to_have_css("text-decoration-line", line)


def test_a_hidden_series_looks_so_is_in_the_link_and_stays_hidden(serve, viewer, tmp_path):
    pairs = "cpu_used=60, cpu_total=100"
    write(tmp_path / "a.log", *steady("2024-03-01 10:00", 12, pairs=pairs))
    rows = ("1|a,b|@10:00|@11:00|4", "2|cy|@10:00|@11:00|1")
    sacct(tmp_path / "jobs", "JobID|User|Start|End|NCPUS", *rows)
    write_files(tmp_path / SESSION, session_files())
    url = serve(tmp_path)
    view = viewer().open(f"{url}/?page=capacity&period=all")
    entry(view, "Used").click()
    expect(view.page).to_have_url(re.compile("hide=Used"))
    end = view.model("window", ".end")
    write(tmp_path / "b.log", *steady("2024-03-01 11:00", 1, pairs=pairs))
    view.wait_for(f"model('window').end > {end}")
    assert view.model("rows", ".data.top1[0]") == 40  # the idle cores alone
    looks_hidden(view, "Used")
    looks_hidden(view, "Idle", False)
    entry(view, "Used").click()
    expect(view.page).not_to_have_url(re.compile("hide="))
    looks_hidden(view, "Used", False)

    for query, label in (
        ("page=usage", "CPU %"),
        ("page=jobs", "a,b"),
        ("page=explore&metric=mean_cores&by=time,user", "cy"),
        ("page=pilots&inside=tasks", "Executing"),
    ):
        view.open(f"{url}/?period=all&{query}")
        entry(view, label).click()
        expect(view.page).to_have_url(re.compile("hide="))
        looks_hidden(view.open(view.page.url), label)

    # The default session is put in the link, and Back must still get past that.
    view.open(f"{url}/?page=pilots")
    expect(view.page).to_have_url(re.compile("session="))
    for _ in range(2):
        view.page.go_back()
        view.page.wait_for_timeout(1000)
    expect(view.page).to_have_url(re.compile("hide=Executing"))
