"""The docs cover what the code declares."""

import re

import click

from clusteruse import __all__ as public_names
from clusteruse.cli import COMMANDS, cli
from clusteruse.settings import SettingsFile
from clusteruse.web.links import PARAMETERS
from logparse import limits
from logparse.snapshots.columns import METRICS
from tests.support.logs import summary
from tests.support.needs import ROOT

REFERENCE = (ROOT / "docs" / "reference.md").read_text()
LOGS = (ROOT / "docs" / "logs.md").read_text()


def test_the_public_interface_is_in_the_reference():
    commands = [cli.get_command(click.Context(cli), name) for name in COMMANDS]
    flags = [flag for c in commands for p in c.params for flag in p.opts if flag.startswith("-")]
    names = [*COMMANDS, *flags, *PARAMETERS, *public_names, *summary(ROOT / "log" / "sample")]
    assert [name for name in names if not re.search(f"`{name}[` ]", REFERENCE)] == []
    assert [
        name for name in SettingsFile.__struct_fields__ if f"\n{name} = " not in REFERENCE
    ] == []


def test_keys_and_limits_are_stated():
    assert [key for key in METRICS if f"`{key}`" not in LOGS] == []
    for limit in (limits.LINE_BYTES, limits.KEYS, limits.PROBLEMS, limits.NESTING, limits.MEMBERS):
        assert f"| {limit:,} " in LOGS


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
