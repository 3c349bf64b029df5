"""A plan in words and as JSON, for the Planning page and `plan` alike."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import polars as pl

from clusteruse import words
from clusteruse.fields import METRICS
from clusteruse.fields.planning import WAIT_KEYS
from clusteruse.questions.planning import demand, outlook
from clusteruse.questions.planning.demand import Demand
from clusteruse.questions.planning.fitting import FEWEST_IN_A_MONTH, RULES
from clusteruse.questions.planning.model import Amount, Scenario
from clusteruse.questions.planning.outlook import Outlook, Verdict
from clusteruse.questions.planning.subject import NOUNS, Subject
from clusteruse.questions.planning.whatif import EASY, Agreement, Outcome, WhatIf

FIXED_DEMAND = (
    "A replay holds demand fixed: the same jobs come at the same times. People submit more to a "
    "larger machine and less to a smaller one, so real waits would change by less."
)
NO_DEMAND = "Nothing is on record in this window."
_GROUPS = {"queue": "in the queue {}", "size": "for jobs of {}", "gpu_type": "for {} GPUs"}


def _whole(percent: float) -> str:
    """Only nothing is 0%, and only everything 100%."""
    if 0 < percent <= 0.5 or 99.5 <= percent < 100:
        return "under 1%" if percent < 1 else "over 99%"
    return f"{percent:,.0f}%"


def _unsized(subject: Subject) -> str:
    whose = "the number that this queue may use" if subject.name.queue else "their number"
    return f"{whose} is not on record"


def scarcity(subject: Subject, demands: Mapping[str, Demand]) -> list[str]:
    """A sentence or two for each resource, the scarcest first."""
    said = []
    for resource, each in sorted(
        demands.items(), key=lambda d: -(d[1].total["short_percent"] or 0)
    ):
        noun, total = NOUNS[resource], each.total
        if total["capacity"] is None:
            continue
        if total["waiting"] is None:
            said.append(
                f"Of the {noun}, {_whole(total['utilization_percent'])} were in use. The logs do "
                "not say how many were waited for."
            )
        elif each.may_be_scarce:
            said.append(
                f"Whether {noun} are scarce is unknown: no job is recorded as ending on "
                f"{_whole(each.silent_percent)} of the days, so records may be missing."
            )
        elif each.is_blocked:
            said.append(
                f"Jobs asked for more {noun} than there are for {_whole(total['over_percent'])} of "
                "the time, but many stood free meanwhile. Look at limits, outages and memory first."
            )
        else:
            short = total["short_percent"] or 0
            how_often = f"for {_whole(short)} of the time" if short else "at no time"
            verdict = "scarce" if each.is_scarce else "not scarce"
            said.append(f"{words.capital(noun)} are {verdict}: they ran short {how_often}.")
    if unsized := [NOUNS[key] for key, each in demands.items() if each.total["capacity"] is None]:
        nouns = words.joined(unsized, "or")
        said.append(f"Whether {nouns} are scarce is unknown, as {_unsized(subject)}.")
    return said


def longest_waits(subject: Subject) -> str:
    """Empty where no group stands out."""
    groups = [
        f"{_GROUPS[by].format(words.name(name))} ({words.duration(wait)})"
        for by, (name, wait) in demand.longest_waits(subject).items()
        if name != words.NOT_RECORDED
    ]
    return f"The mean wait is longest {words.joined(groups)}." if groups else ""


def _month(month: datetime) -> str:
    return f"{month:%B %Y}"


def outlook_in_words(subject: Subject, resource: str, found: Outlook) -> str:
    noun, verdict = NOUNS[resource], found.verdict
    if verdict == Verdict.FULL:
        used = found.utilization_percent or 0
        full = f"already full: {_whole(used)} were in use lately"
        if used < outlook.FULL_PERCENT:
            full = (
                f"already as good as full: they were short for {_whole(found.short_percent or 0)} "
                f"of the time lately, though only {_whole(used)} were in use on average"
            )
        return (
            f"The {noun} are {full}. Use then shows what fitted and not what was wanted, so there "
            "is no trend and no date."
        )
    if found.forecast is None or found.growth_per_year is None:
        return (
            f"There is too little history for a trend in {noun}, and so no date. It takes "
            f"{outlook.FEWEST_MONTHS} whole months, and the logs have {found.months.height}."
        )
    if verdict == Verdict.NO_GROWTH:
        months = f"{found.months.height} months"
        return f"The use of {noun} shows no clear growth over {months}, so there is no date."
    grows = f"Use grows by {words.number(found.growth_per_year)} {noun} a year"
    if verdict == Verdict.NO_CAPACITY:
        return f"{grows}. {words.capital(_unsized(subject))}, so there is no date."
    if verdict == Verdict.UNRELIABLE:
        return f"{grows}, but such a line foresaw this site’s past too poorly to give a date."
    horizon = _month(found.forecast["month"][-1])
    if found.meets is None or found.earliest is None:
        busy = f" A busy month could, from {_month(found.earliest)}." if found.earliest else ""
        return f"{grows}, and does not meet capacity by {horizon}, as far as this looks.{busy}"
    latest = _month(found.latest) if found.latest else f"after {horizon}"
    return (
        f"{grows}, and meets capacity in {_month(found.meets)} (range: {_month(found.earliest)} to "
        f"{latest}). Waits grow well before a machine is full."
    )


def backtest_in_words(found: Outlook) -> str:
    """Empty without a trend."""
    if (test := found.backtest) is None:
        return ""
    return (
        f"Tested on this site’s past, {words.counted(test.forecasts, 'forecast')} of "
        f"{test.months_ahead} months ahead missed by {_whole(test.error_percent)} on average. "
        f"Assuming no change missed by {_whole(test.no_change_error_percent)}."
    ) + " The machine grew meanwhile, and use may only have followed it." * found.follows_capacity


def _amount_in_words(amount: Amount, noun: str) -> str:
    size = f"{abs(amount.size):,g}%" if amount.is_percent else f"{abs(amount.size):,.0f}"
    return f"{size} {'more' if amount.size > 0 else 'fewer'} {noun}"


def scenario_in_words(scenario: Scenario) -> str:
    changes = [
        _amount_in_words(amount, noun)
        for resource, noun in NOUNS.items()
        if (amount := scenario.amount(resource)).size
    ]
    if len(changes) == 2 and scenario.cores == scenario.gpus:
        changes = [_amount_in_words(scenario.cores, "cores and GPUs")]
    changes += ["accurate time limits"] * scenario.accurate_limits
    return words.joined(changes) if changes else "no change"


def agreement_in_words(answer: WhatIf) -> str:
    """How far the replay can be trusted. It goes before any scenario."""
    if answer.agreement == Agreement.TOO_FEW_JOBS:
        started = words.count(answer.recorded.jobs, "job")
        return f"Only {started} started in this window: too few to conclude anything from a replay."
    recorded, replay = answer.recorded.waits, answer.replay.waits
    shares = [
        f"{_whole(100 * replay[key] / recorded[key])} of the recorded {name}"
        for key, name in (("wait_mean_s", "mean wait"), ("wait_p95_s", "95th percentile"))
        if recorded[key] >= 60
    ]
    gives = f"gives {words.joined(shares)}" if shares else "is set against jobs that hardly waited"
    meaning = {
        Agreement.CLOSE: "That is close enough to compare scenarios.",
        Agreement.ROUGH: "That is only roughly alike, so take a change as a guide to its direction "
        "and rough size.",
        Agreement.UNLIKE: "The two are too unlike to conclude anything: waits here depend on "
        "something that the replay lacks, such as limits, priorities or reservations.",
    }
    off = _whole(answer.error_percent)
    error = f"By month and size of job, it is off by {off} of the hours waited."
    return f"The replay of today {gives}. {error} {meaning[answer.agreement]}"


def conclusion(answer: WhatIf, scenario: Scenario) -> str:
    """Empty where the replay allows none."""
    if not answer.is_conclusive or not scenario.changes_something:
        return ""
    outcome, said = answer.scenarios[scenario], f"With {scenario_in_words(scenario)},"
    if outcome.is_overloaded:
        return f"{said} the work no longer fits, and waits grow for as long as the replay lasts."
    if (change := answer.change_percent(outcome, "wait_mean_s")) is None:
        return f"{said} jobs begin to wait in the replay."
    if abs(change) < 0.5:
        return f"{said} the replay’s mean wait stays the same."
    way = "rises" if change > 0 else "falls"
    return f"{said} the replay’s mean wait {way} by {_whole(abs(change))}."


def fit_in_words(answer: WhatIf) -> str:
    fit, plain = answer.fit, "The model is plain EASY backfilling"
    if answer.model == EASY:
        return f"{plain}, with nothing fitted."
    if fit is None:
        return f"{plain}. Fitting takes two months with {FEWEST_IN_A_MONTH} jobs each."
    count = len(fit.tested_months)
    months = f"{words.counted(count, 'month') if count > 1 else 'month'} that it was not fitted to"
    if not fit.kept:
        return f"{plain}: no rule that the logs reveal helped on the {months}."
    rules = words.joined([RULES[each.rule].label for each in fit.kept])
    said = (
        f"The model is EASY backfilling with {rules}. "
        f"On the {months}, that cut its error from {_whole(fit.plain_error_percent)} to "
        f"{_whole(fit.kept[-1].error_percent)} of the hours waited."
    )
    if shares := [_whole(100 * each) for each in sorted(fit.rules.usable.values())]:
        least, most = shares[0], shares[-1]
        held = f"{most} of the cores"
        held = held if least == most else f"{least} to {held}, depending on the set of queues"
        said += (
            f" Jobs seldom held more than {held}, so the model takes the rest to be unusable, and "
            "as large a share of any that are added."
        )
    return said


def notes_on(answer: WhatIf, scenario: Scenario) -> list[str]:
    """What the replays are built from, and what they had to change."""
    notes = [fit_in_words(answer), *answer.notes]
    outcomes = {"the replay of today": answer.replay}
    outcomes |= {"the scenario": answer.scenarios[scenario]} if scenario.changes_something else {}
    for name, outcome in outcomes.items():
        if outcome.narrowed:
            notes.append(
                f"In {name}, {words.count(outcome.narrowed, 'job')} too large for the machine ran "
                "on all of it, for as much longer."
            )
        if lost := answer.recorded.jobs - outcome.jobs:
            notes.append(
                f"{words.capital(name)} leaves out {words.count(lost, 'job')} that never fitted."
            )
    return notes


def comparison(answer: WhatIf, *, unchanged: bool = False) -> pl.DataFrame:
    """A row for the records, the replay of today and each scenario, with each KEY_change.

    The scenario that changes nothing has a row only with `unchanged`.
    """

    def row(name: str, outcome: Outcome, is_scenario: bool = False) -> dict[str, Any]:
        changes = {
            f"{key}_change": answer.change_percent(outcome, key) if is_scenario else None
            for key in WAIT_KEYS
        }
        return {"case": name, **outcome.sizes, **outcome.waits, **changes}

    rows = [row("Recorded", answer.recorded) | answer.replay.sizes]
    rows.append(row("Replay of today", answer.replay))
    for scenario, outcome in answer.scenarios.items():
        if unchanged or scenario.changes_something:
            rows.append(row(words.capital(scenario_in_words(scenario)), outcome, True))
    schema = {"case": pl.String(), **dict.fromkeys(answer.replay.sizes, pl.Int64())}
    schema |= {name: pl.Float64() for key in WAIT_KEYS for name in (key, f"{key}_change")}
    return pl.DataFrame(rows, schema)


def wait_cell(row: Mapping[str, Any], key: str) -> words.Figure:
    """One of those rows' waits, with its change."""
    text, change = METRICS[key].text(row[key]), row[f"{key}_change"]
    if change is None or not round(change):
        return words.Figure(text)
    return words.Figure(f"{text} ({'+' if change > 0 else '−'}{abs(change):,.0f}%)")


def plan_document(subject: Subject, answer: WhatIf | str, scenario: Scenario) -> dict[str, Any]:
    """The JSON of `plan`. docs/reference.md describes each key."""
    clock, window, demands = subject.timeline.clock, subject.window, demand.ask(subject)
    document = {
        **subject.name._asdict(),
        "timezone": clock.zone,
        "period": window.period,
        "from": clock.wall(window.start).isoformat(),
        "to": clock.wall(window.end).isoformat(),
        "demand": {resource: each.total for resource, each in demands.items()},
        "scarce": [resource for resource, each in demands.items() if each.is_scarce],
        "waits": {
            by: demand.waits(subject, by).frame.to_dicts() for by in demand.groupings(subject)
        },
        "outlook": {key: _outlook_document(each) for key, each in outlook.ask(subject).items()},
    }
    if isinstance(answer, str):
        keys = ["model", "agreement", "explained_percent", "error_percent", "fit"]
        keys += ["recorded", "replay", "scenario"]
        return document | dict.fromkeys(keys) | {"notes": [*demand.notes(subject), answer]}
    outcome, fit = answer.scenarios[scenario], answer.fit
    return document | {
        "model": answer.model,
        "agreement": answer.agreement,
        "explained_percent": answer.explained_percent,
        "error_percent": answer.error_percent,
        "fit": fit
        and {
            "fitted_months": fit.fitted_months,
            "tested_months": fit.tested_months,
            "plain_error_percent": fit.plain_error_percent,
            "trials": [each._asdict() for each in fit.trials],
        },
        "recorded": {**answer.recorded.waits, "jobs": answer.recorded.jobs},
        "replay": _outcome_document(answer.replay),
        "scenario": _outcome_document(outcome)
        | {
            "accurate_limits": scenario.accurate_limits,
            "change_percent": {key: answer.change_percent(outcome, key) for key in WAIT_KEYS},
        },
        "notes": [
            *demand.notes(subject),
            agreement_in_words(answer),
            FIXED_DEMAND,
            *notes_on(answer, scenario),
        ],
    }


def _outcome_document(outcome: Outcome) -> dict[str, Any]:
    sizes = {each: outcome.sizes.get(each) for each in NOUNS}
    return {**outcome.waits, "jobs": outcome.jobs, **sizes, "overloaded": outcome.is_overloaded}


def _outlook_document(found: Outlook) -> dict[str, Any]:
    months = {"meets": found.meets, "earliest": found.earliest, "latest": found.latest}
    return {
        "verdict": found.verdict,
        "months": found.months.height,
        "growth_per_year": found.growth_per_year,
        **{key: month and f"{month:%Y-%m}" for key, month in months.items()},
        "backtest": found.backtest and found.backtest._asdict(),
    }
