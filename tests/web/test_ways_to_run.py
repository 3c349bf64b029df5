"""From a checkout, inside a host app, and installed elsewhere."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from itertools import product
from pathlib import Path

import pytest
from playwright.sync_api import expect

from plots import theme
from tests.support.browser import CLUSTERUSE
from tests.support.logs import steady, write
from tests.support.needs import ROOT, need

pytestmark = pytest.mark.browser

STREAMLIT = {"command": [sys.executable, "-m", "streamlit", "run"], "port_flag": "--server.port"}
HOST = """
import streamlit as st
from dash import show_dash

st.session_state.setdefault("graph_period", "1w")
usage, other = st.tabs(["Usage", "Other"])
show_dash(st, usage{arguments})
other.write("the host's own tab")
st.write(f"host sees {{st.session_state.graph_period}} {{st.session_state.get('graph_nodes')}}")
"""


def listening_addresses(url):
    table = Path("/proc/net/tcp")
    need(table.exists(), "/proc/net/tcp")
    rows = [
        line.split() for file in table.parent.glob("tcp*") for line in file.read_text().splitlines()
    ]
    port = f":{int(url.rpartition(':')[2]):04X}"
    return {row[1].removesuffix(port) for row in rows if row[1].endswith(port) and row[3] == "0A"}


def host_app(serve, folder, arguments=""):
    (folder / "host.py").write_text(HOST.format(arguments=arguments))
    shutil.copy(ROOT / "dash.py", folder)
    shutil.copytree(ROOT / ".streamlit", folder / ".streamlit")
    return serve("host.py", "--server.headless=true", cwd=folder, **STREAMLIT)


def test_both_commands_serve_the_default_folder_on_loopback_only(serve, viewer, tmp_path):
    write(tmp_path / "log/clusteruse/a.log", *steady("2024-03-01 00:00", 5))
    script = serve(ROOT / "dash.py", "--server.headless=true", cwd=tmp_path, **STREAMLIT)
    for url in (script, serve(cwd=tmp_path)):
        assert viewer().open(url).values("cpu_percent") == [50] * 5
        assert listening_addresses(url) == {"0100007F"}


def test_the_script_shows_nothing_where_sign_in_is_set(serve, viewer, tmp_path):
    write(tmp_path / "log/clusteruse/a.log", *steady("2024-03-01 00:00", 5))
    write(tmp_path / "clusteruse.toml", "[sign_in]", 'user_header = "X-User"')
    page = viewer()
    page.page.goto(serve(ROOT / "dash.py", "--server.headless=true", cwd=tmp_path, **STREAMLIT))
    expect(page.text("streamlit run cannot ask for it")).to_be_visible()
    expect(page.figure("Utilization")).to_have_count(0)


def test_embedded_in_a_tab(serve, viewer, tmp_path):
    pairs = "cpu_used=50, cpu_total=100, nodes_running=3"
    write(tmp_path / "log/clusteruse/a.log", *steady("2024-03-01 00:00", 7 * 24, 60, pairs))
    url = host_app(serve, tmp_path)
    page = viewer().open(url).wait_for_rows("== 168")
    expect(page.page.get_by_role("tabpanel").locator(".bk-Figure")).to_have_count(2)
    assert page.columns_with(0, theme.BLUE).mean() > 0.9
    page.period("1 Day")
    page.wait_for_rows("== 24").text("Show node counts").click()
    expect(page.text("host sees 1d True")).to_be_visible()
    page.page.get_by_role("tab", name="Other").click()
    expect(page.figure("Utilization")).to_be_hidden()
    page.page.get_by_role("tab", name="Usage").click()
    page.wait_for("model('nodes_running')?.data_source.data.at.length").drag(0, 0.1, 0.4)
    page.wait_for_rows("< 10")
    assert page.page.url == f"{url}/"


def test_embedded_never_shows_the_demo(serve, viewer, tmp_path):
    page = viewer()
    page.page.goto(host_app(serve, tmp_path, ", logdir='elsewhere'"))
    expect(page.text("No logs found")).to_be_visible()
    expect(page.text("elsewhere (No such file or directory)")).to_be_visible()
    expect(page.text("Demo")).to_have_count(0)


def test_back_undoes_a_zoom_that_changed_the_widgets(serve, viewer):
    page = viewer().open(serve(command=[*CLUSTERUSE, "demo"]))
    length = "model('window').end - model('window').start"
    page.drag(0, 0.3, 0.6)
    expect(page.page.get_by_role("button", name="Back to")).to_be_visible()
    page.wait_for(f"{length} < 864e5 / 2")
    expect(page.page).to_have_url(re.compile("from="))
    expect(page.page.get_by_test_id("stApp")).to_have_attribute(
        "data-test-script-state", "notRunning"
    )
    page.page.go_back()
    page.wait_for(f"{length} >= 864e5")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installs_elsewhere_and_serves(serve, viewer, tmp_path, source):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(*command):
        subprocess.run(command, check=True, capture_output=True, timeout=300, env=environment)

    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
        names = set(zipfile.ZipFile(package).namelist())
        tops = {name.split("/")[0] for name in names}
        for top, kind in product(("clusteruse", "plots"), ("js", "css", "html")):
            assert {
                str(file.relative_to(ROOT)) for file in (ROOT / top).rglob(f"*.{kind}")
            } <= names
        assert {top for top in tops if "dist-info" not in top} == {
            "clusteruse",
            "logparse",
            "plots",
        }
    else:
        need((ROOT / ".git").exists() and shutil.which("git"), "git and a git checkout")
        package = f"git+{ROOT.as_uri()}"
    home = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", home)
    run(sys.executable, "-m", "pip", "--python", home, "install", "--no-deps", package)
    # This environment lends the dependencies. Its own .pth files, which name the checkout, are
    # not followed from there.
    (packages,) = home.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    check = "import clusteruse as c; assert callable(c.show_dash) and 'venv/lib' in c.__file__"
    run(home / "bin/python", "-c", check)
    log = write(tmp_path / "logs" / "a.log", *steady("2024-03-01 00:00", 24 * 12))
    page = viewer().open(serve(log, command=[home / "bin/clusteruse", "serve"], env=environment))
    assert page.columns_with(0, theme.BLUE).mean() > 0.7
