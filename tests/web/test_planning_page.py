"""The Planning page."""

import pytest
from playwright.sync_api import expect

from clusteruse.settings import load_settings
from clusteruse.web.sites import _shared
from tests.support import pages
from tests.support.planning import Job, pairs, write_jobs


@pytest.fixture
def site(tmp_path):
    (config := tmp_path / "clusteruse.toml").write_text("[[capacity]]\ncores = 4\n")
    return write_jobs(tmp_path / "logs" / "a", pairs(50, queue="*x*")), config


def test_a_slip_is_named_and_the_replay_of_today_stays(site):
    page = pages.opened(site[0], config=site[1], page="planning", plan="whatif", add_cores="*a*")
    assert "Add cores: '*a*' is no amount" in pages.said(page)
    assert [row["case"] for row in pages.rows(page, "Replays")] == ["Recorded", "Replay of today"]
    assert page.text_input[0].value == "*a*"


def test_new_jobs_are_replayed_only_when_that_is_asked_for(site):
    def recorded():
        return pages.rows(page, "Replays")[0]["wait_mean_s"].split()

    page = pages.opened(site[0], config=site[1], page="planning", plan="whatif", model="easy")
    assert recorded() == ["4.0", "h"] and "logs have changed" not in pages.said(page)
    write_jobs(site[0], [*pairs(50), *(Job(24 * day, 24 * day, 1, 1) for day in range(50, 150))])
    store = _shared(load_settings([site[0]], config=site[1]))
    grown = store.refresh()
    store.current = lambda wait=0: grown  # a file that was only just written is read once more
    page.text_input[0].set_value("4").run()
    assert recorded() == ["4.0", "h"] and "logs have changed" in pages.said(page)
    next(each for each in page.button if each.label == "Replay again").click().run()
    assert recorded() == ["2.0", "h"] and "logs have changed" not in pages.said(page)


def test_the_outlook_says_when_there_is_too_little_history(site):
    page = pages.opened(site[0], config=site[1], page="planning", plan="outlook")
    assert "too little history" in pages.said(page)


@pytest.mark.browser
def test_demand_is_drawn_and_a_typed_scenario_is_replayed(site, viewer, serve):
    page = viewer().page
    page.goto(f"{serve(site[0], '--config', site[1])}/?page=planning")
    expect(page.get_by_text("Cores are scarce")).to_be_visible(timeout=60_000)

    def drawn(name, column, expected):
        page.wait_for_function(
            """([name, column, expected]) => window.Bokeh?.documents.some((each) =>
                [...(each.get_model_by_name(name)?.data[column] ?? [])]
                    .slice(0, 5).join() == expected)""",
            arg=[name, column, expected],
        )

    drawn("rows", "capacity", "4,4,4,4,4")
    page.get_by_role("tab", name="What if").click()
    drawn("Mean", "y", "4,4,4,4,0")  # only twice the cores let both jobs run at once
    page.get_by_label("Add cores").fill("100%")
    page.keyboard.press("Enter")
    expect(page.get_by_text("mean wait falls by 100%")).to_be_visible(timeout=30_000)
    page.wait_for_url("**/?period=1y&page=planning&plan=whatif&add_cores=100%25")


@pytest.mark.browser
def test_tabs_and_expanders_are_not_replaced_under_the_keyboard(site, viewer, serve):
    page = viewer().page
    page.goto(f"{serve(site[0], '--config', site[1])}/?page=planning")
    quality = page.locator("summary", has_text="Data quality")
    for control, key, said in (
        (page.get_by_role("tab", name="Demand"), "ArrowRight", "too little history"),
        (quality, "Enter", "In all the logs"),
    ):
        expect(control).to_be_enabled(timeout=60_000)
        pressed = control.element_handle()
        control.press(key)
        expect(page.get_by_text(said).first).to_be_visible()
        assert pressed.evaluate("(node) => node.isConnected")
