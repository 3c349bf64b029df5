"""The GPU page, in Chromium."""

import io
import re
import sys
from datetime import datetime, timedelta

import pytest
from PIL import Image
from playwright.sync_api import expect

from plots import theme
from tests.support.gpu_lines import polls
from tests.support.logs import steady, write

pytestmark = pytest.mark.browser

NAME = "<img/src=x>*$$y$$"
ANN, BOB = theme.LAYERS[:2]  # in order of GPU-hours
READINGS = ", mem_used_mib=1200, mem_total_mib=4000, power_w=250, temp_c=66"


def site(folder):
    """Eight hours up to now. Nothing is read in the fourth and fifth, and `old` never again."""
    start = datetime.now().replace(second=0, microsecond=0) - timedelta(minutes=480)
    lines = polls("old", 0, "", 0, 18, start=start)
    for first, count in ((0, 18), (300, 19)):
        for gpu, users in enumerate(("ann", "ann bob", "", "bob" if first else "ann")):
            load = 0 if gpu == 3 and first else None
            lines += polls("g1", gpu, users, first, count, start=start, util=load, more=READINGS)
    return write(folder / "a", *lines, *polls("g2", 0, NAME, 480, start=start)), start


def painted(gpu, across):
    picture = Image.open(io.BytesIO(gpu.screenshot())).convert("RGB")
    return "#" + bytes(picture.getpixel((int(across * picture.width), picture.height - 3))).hex()


def test_the_board_of_a_site_with_nothing_but_gpus(serve, viewer, tmp_path):
    path, start = site(tmp_path)
    write(tmp_path / "history.parquet", "PAR1 broken")
    url = serve(tmp_path)
    view = viewer().open_board(url)
    gpus, tip = view.page.locator(".gpu"), view.page.locator(".tip")
    expect(view.page.locator(".server .name")).to_have_text(["g1", "g2", "old"])
    expect(view.page.locator(".server .note")).to_have_text(["1 free", "", "stale"])
    expect(view.figure("Free")).to_have_text("1")
    expect(
        view.text(f"Last updated {start + timedelta(minutes=170):%Y-%m-%d %H:%M}")
    ).to_be_visible()
    assert [painted(gpus.nth(1), across) for across in (0.45, 0.55)] == [ANN, BOB]
    assert painted(gpus.nth(2), 0.1) < "#404040"
    gpus.nth(1).hover()
    expect(tip).to_have_text(
        "g1 · GPU 1ann50%bob50%ModelL40SLoad90%Memory1,200 of 4,000 MiBPower250 WTemperature66 °C"
    )
    gpus.nth(3).hover()
    expect(tip).to_contain_text("Idle since")
    gpus.nth(4).hover()
    expect(tip).to_contain_text(f"{NAME}ModelL40SLoad90%MemoryunknownPowerunknown")

    with path.open("a") as log:
        log.write(polls("g2", 1, "", 480, start=start)[0] + "\n")
    expect(view.figure("Free")).to_have_text("2")
    view.page.get_by_role("tab", name="Held but idle").click()
    expect(view.text("3 GPU-hours wasted")).to_be_visible()

    dark = viewer(color_scheme="dark").open_board(f"{url}/?find=free")
    expect(dark.page.locator(".server .name")).to_have_text(["g1", "g2"])
    assert painted(dark.page.locator(".gpu").nth(2), 0.1) > "#e0e0e0"


def test_the_history_is_painted_in_the_boards_colours_with_its_gap(serve, viewer, tmp_path):
    site(tmp_path)
    write(tmp_path / "b", *steady("2024-03-01 00:00", 3))
    view = viewer().open(f"{serve(tmp_path)}/?page=gpus&view=history&period=all")
    for color in (ANN, BOB):
        shown = view.columns_with(0, color)
        at = [bool(shown[int(len(shown) * minute / 490)]) for minute in (10, 170, 190, 290, 310)]
        assert at == [True, True, False, False, True]
    expect(view.hover(0, 0.2)).to_contain_text(re.compile(r"5 in all.*FREE\s*2.*ann\s*2\.5", re.S))
    expect(view.hover(0, 0.5)).to_contain_text("no data")
    # Four GPUs at 250 W for 37 polls of ten minutes.
    expect(view.figure("Energy")).to_have_text("6.2 kWh")
    view.text("Thinned polls").click()
    view.wait_for_rows("< 10")
    expect(view.figure("Energy")).to_have_text("6.2 kWh")
    view.drag(0, 0.05, 0.3)
    expect(view.page).to_have_url(re.compile(r"from=.*to=.*polls=thinned"))
    expect(view.figure("Coverage")).to_have_text("100.0%")


def test_250_servers_fit_two_screens_embedded_and_in_a_named_cluster(serve, viewer, tmp_path):
    lines = (polls(f"g{n // 8}", n % 8, f"u{n // 50}" if n % 10 else "")[0] for n in range(2000))
    write(tmp_path / "g" / "a", *lines)
    write(tmp_path / "s" / "a", *steady("2024-03-01 00:00", 3))
    clusters = (f'[[clusters]]\nname = "{name}"\nlogs = "{name}"' for name in "gs")
    write(tmp_path / "clusteruse.toml", *clusters)
    host = write(
        tmp_path / "host.py", "import streamlit as st, clusteruse", "clusteruse.show_dash(st)"
    )
    url = serve(
        *(host, "--server.address=127.0.0.1", "--server.headless=true"),
        "--browser.gatherUsageStats=false",
        command=[sys.executable, "-m", "streamlit", "run"],
        port_flag="--server.port",
        cwd=tmp_path,
    )
    view = viewer().open_board(url)
    expect(view.figure("Free when last read")).to_have_text("200")
    expect(view.page.locator(".segment.free")).to_have_count(200)
    assert view.page.locator(".servers").bounding_box()["height"] < 2400
    assert view.page.locator(".gpu").first.bounding_box()["width"] > 12
    view.page.get_by_placeholder("Server, user").fill("g249")
    view.page.keyboard.press("Enter")
    expect(view.page.locator(".server .name")).to_have_text(["g249"])


def test_long_host_names_can_be_told_apart(serve, viewer, tmp_path):
    hosts = [f"gpu-node-a100-{n:03}.hpc.example.org" for n in range(1, 81)]
    hosts += ["a-host-with-a-very-long-name-indeed-7", "twin.a", "twin.b", "192.0.2.7"]
    write(tmp_path / "a", *(polls(host, 0, "ann")[0] for host in hosts))
    names = viewer(390).open_board(serve(tmp_path)).page.locator(".server .name")
    # A part is legible if it is not cut, and lies within its name's column.
    legible = names.evaluate_all(
        """(names) => names.map((name) => [...name.children]
            .filter((part) => part.scrollWidth <= part.clientWidth
                && part.getBoundingClientRect().right <= name.getBoundingClientRect().right + 1)
            .map((part) => part.textContent).join(""))"""
    )
    short = {host.removesuffix(".hpc.example.org") for host in hosts if "indeed" not in host}
    assert set(legible) == short | {"ndeed-7"}
