"""What the docs have a site copy is accepted by the programs that will read it."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from clusteruse.cli import cli
from clusteruse.settings import load_settings
from tests.support.logs import write
from tests.support.needs import need
from tests.web.service.site import blocks


def complaints(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return done.returncode, done.stderr


@pytest.mark.parametrize("index", [0, 1], ids=["server", "collector"])
def test_the_units(index, tmp_path):
    unit = blocks("ini")[index]
    name, *flags = re.search("ExecStart=(.*)", unit)[1].split()[1:]
    cli.get_command(click.Context(cli), name).make_context(name, flags)
    need(shutil.which("systemd-analyze"), "systemd-analyze")
    installed = unit.replace("/opt/clusteruse/bin", str(Path(sys.executable).parent))
    file = write(tmp_path / "checked.service", installed)
    code, said = complaints("systemd-analyze", "verify", file)
    assert (code, [line for line in said.splitlines() if file.name in line]) == (0, [])


def test_the_settings(tmp_path):
    loaded = [load_settings(config=write(tmp_path / "site.toml", each)) for each in blocks("toml")]
    assert loaded[0].sign_in.password_file == str(tmp_path / "password")
    assert any(each.rates for each in loaded) and any(each.sign_in.staff for each in loaded)


def test_the_scrape_config(tmp_path):
    need(shutil.which("promtool"), "promtool, from Debian's prometheus")
    file = write(tmp_path / "prometheus.yml", *blocks("yaml"))
    assert complaints("promtool", "check", "config", "--syntax-only", file) == (0, "")
