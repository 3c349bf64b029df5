"""The docs cover what the code declares."""

import json
import re
import runpy

import click
import pytest

from clusteruse import __all__ as public_names
from clusteruse import recipes
from clusteruse.cli import COMMANDS, cli
from clusteruse.collect.sacct import FIELDS
from clusteruse.settings import SettingsFile, Thresholds, load_settings
from clusteruse.web.state import PARAMETERS
from logparse import limits
from logparse.jobs import pbs
from logparse.jobs.sacct.values import STATES
from logparse.snapshots.columns import METRICS
from tests.support.capacity import capacity
from tests.support.logs import cli as run
from tests.support.logs import jobs, summary
from tests.support.needs import ROOT

REFERENCE = (ROOT / "docs" / "reference.md").read_text()
SAMPLES = ROOT / "log" / "sample"
LOGS = (ROOT / "docs/reference/logs.md").read_text()


@pytest.mark.slow
def test_the_public_interface_is_in_the_reference():
    commands = [cli.get_command(click.Context(cli), name) for name in COMMANDS]
    flags = [
        flag
        for c in commands
        for p in c.get_params(click.Context(c))
        for flag in p.opts
        if flag.startswith("-")
    ]
    flags = set(flags) - {"-h", "--help"}
    names = [*COMMANDS, *flags, *PARAMETERS, *public_names, *summary(SAMPLES)]
    names += [*capacity(SAMPLES), *json.loads(run("gpus", "--json", SAMPLES / "gpus").out)]
    names += [*jobs(SAMPLES, "--by", "user"), *jobs(SAMPLES, "--list")[0]]
    session = json.loads(run("pilots", "stat,sort,tree,dump", "--json", SAMPLES).out)["sessions"][0]
    names += [*session, *session["pilots"][0], *recipes.__all__]
    assert [name for name in names if not re.search(f"`{name}[` ]", REFERENCE)] == []
    settings = SettingsFile.__struct_fields__
    assert [
        name for name in settings if not re.search(rf"\n({name} = |\[+{name})", REFERENCE)
    ] == []


def test_the_references_tables_are_those_of_the_declarations():
    assert runpy.run_path(ROOT / "docs" / "fields.py")["rewritten"](REFERENCE) == REFERENCE, (
        "make docs"
    )


def test_the_settings_examples_load(tmp_path):
    loaded = []
    for example in re.findall("```toml\n(.*?)```", REFERENCE, re.DOTALL):
        (tmp_path / "example").write_text(example)
        loaded.append(load_settings(config=tmp_path / "example"))
    one, several = loaded
    assert (one.capacity[0].gpus, one.allocations[0].account) == (54, "climate")
    assert several.clusters[0].timezone == "Africa/Johannesburg"


def test_every_threshold_is_described():
    page = (ROOT / "docs/reference/capacity.md").read_text()
    assert [name for name in Thresholds.__struct_fields__ if f"`{name}`" not in page] == []


def test_keys_and_limits_are_stated():
    assert [key for key in METRICS if f"`{key}`" not in LOGS] == []
    for limit in (limits.LINE_BYTES, limits.KEYS, limits.PROBLEMS, limits.NESTING, limits.MEMBERS):
        assert f"| {limit:,} " in LOGS


def test_the_sacct_command_has_the_collectors_fields():
    page = (ROOT / "docs/reference/accounting.md").read_text()
    assert f"-o {','.join(FIELDS)}\n" in page.replace(",\\\n", ",")


def test_every_state_and_record_type_is_described():
    page = (ROOT / "docs/reference/accounting.md").read_text()
    names = [*STATES, *pbs._TYPES.categories, *pbs._OF_NO_JOB]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
