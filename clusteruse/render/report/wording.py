"""Figures and names as a report writes them: in full words, for a reader from outside."""

import re
from datetime import timedelta

from clusteruse import words
from clusteruse.fields import Dimension, Metric, Unit
from clusteruse.settings import Settings

UNKNOWN = "–"
_DAY = 86_400


def written(metric: Metric, value: float | None) -> str:
    """For a table."""
    if value is None:
        return UNKNOWN
    if metric.unit != Unit.SECONDS:
        return metric.text(value)
    return f"<1{words.SPACE}min" if value < 60 else re.sub("minutes?", "min", waits(value)[0])


def waits(*seconds: float) -> list[str]:
    """For a sentence. Those of a day or more are all in hours, or all in days."""
    if max(seconds) < 3 * _DAY:
        return [words.length(timedelta(seconds=each)) for each in seconds]
    days = (words.number(round(each / _DAY, int(each < 10 * _DAY))) for each in seconds)
    return [
        f"{said}{words.SPACE}day{'s' * (said != '1')}" if each >= _DAY else waits(each)[0]
        for each, said in zip(seconds, days, strict=True)
    ]


def definition(metric: Metric, settings: Settings) -> str:
    """Its help, unless that speaks of the settings."""
    if metric.key == "outages":
        share, minutes = settings.events.outage_percent, settings.events.outage_minutes
        length = words.length(timedelta(minutes=minutes))
        return f"At least {words.number(share)}% of the cores offline for {length} or more."
    if metric.key == "co2_kg":
        return f"Estimated from that energy, at {settings.co2_kg_per_kwh:g} kg for each kWh."
    if metric.key == "charge":
        return "The hours that jobs used in the period, at the rates that were in force."
    return metric.help


def group_name(dimension: Dimension, value: str) -> str:
    return words.name(dimension.text(value))


def quoted(name: str) -> str:
    """In a sentence, a name that is a number would read as a figure."""
    return f"“{name}”" if name.isdigit() else name


def noun_of(dimension: Dimension) -> str:
    """What one of its groups is. `Level 2` would tell a reader nothing."""
    if depth := re.fullmatch(r"Level (\d+)", dimension.label):
        return "top-level account" if depth[1] == "1" else f"level-{depth[1]} account"
    return "job size" if dimension.key == "size" else words.within_prose(dimension.label)
