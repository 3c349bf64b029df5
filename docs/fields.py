"""Rewrite the tables of figures and dimensions in reference.md. `make docs` runs this."""

from pathlib import Path

from clusteruse import fields
from clusteruse.fields.planning import DEMAND_METRICS
from clusteruse.render.documents import SUMMARY

PAGE = Path(__file__).with_name("reference.md")


def metrics(declared):
    yield from ("| Key | Label | Meaning |", "|---|---|---|")
    for metric in declared:
        yield f"| `{metric.key}` | {metric.label} | {metric.help.removesuffix('.')} |"


def dimensions():
    yield from ("| Key | Flag of `jobs` | URL parameter | Values |", "|---|---|---|---|")
    for each in fields.GROUPINGS.values():
        flag, parameter = (f"`--{each.key}`", f"`{each.parameter}`") if each.parameter else ("", "")
        yield f"| `{each.key}` | {flag} | {parameter} | {each.help} |"


def rewritten(page):
    tables = {
        "usage": metrics(fields.USAGE_METRICS[key] for key in SUMMARY),
        "capacity": metrics(fields.CAPACITY_METRICS.values()),
        "demand": metrics(DEMAND_METRICS.values()),
        "parts": metrics([*fields.PARTS.values(), fields.OVER]),
        "jobs": metrics(fields.JOB_METRICS.values()),
        "metrics": metrics(m for m in fields.METRICS.values() if m.key not in fields.JOB_METRICS),
        "dimensions": dimensions(),
    }
    for name, lines in tables.items():
        mark = f"<!-- make docs: {name} -->"
        before, _, after = page.split(mark)
        page = "\n".join([before + mark, *lines, mark + after])
    return page


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))
