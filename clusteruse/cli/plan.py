import shutil
import textwrap
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import click

from clusteruse import words
from clusteruse.cli import options
from clusteruse.errors import InputError
from clusteruse.render.terminal import print_columns, print_groups, print_json, print_table
from clusteruse.settings import Settings

if TYPE_CHECKING:
    from clusteruse.questions.planning.model import Scenario
    from clusteruse.questions.planning.subject import Subject
    from clusteruse.questions.planning.whatif import WhatIf


@click.command("plan")
@options.with_settings
@options.time_flags
@click.option("--queue", metavar="NAME", help="One queue's waits, and capacity for its nodes.")
@click.option("--add-cores", default="", metavar="N|N%", help="Replay with more cores, or fewer.")
@click.option("--add-gpus", default="", metavar="N|N%", help="Replay with more GPUs, or fewer.")
@click.option("--accurate-limits", is_flag=True, help="Replay with run times as time limits.")
@click.option(
    "--model",
    type=click.Choice(["fitted", "easy"]),
    default="fitted",
    show_default=True,
    help="EASY backfilling with the rules that the logs reveal, or plain.",
)
@options.json_flag
def command(
    settings: Settings,
    add_cores: str,
    add_gpus: str,
    accurate_limits: bool,
    model: str,
    as_json: bool,
    **flags: Any,
) -> None:
    """Print demand, its outlook, and what more capacity would buy."""
    from clusteruse.questions.planning import demand, whatif
    from clusteruse.questions.planning.model import Amount, Scenario
    from clusteruse.questions.planning.subject import subject_of
    from clusteruse.render.planning import plan_document
    from clusteruse.windows import span_of

    amounts = Amount.parse(add_cores, "--add-cores"), Amount.parse(add_gpus, "--add-gpus")
    scenario = Scenario(*amounts, accurate_limits)
    dataset = options.load(settings)
    subject = subject_of(dataset, options.query_from(dataset, flags))
    with ThreadPoolExecutor(1) as beside, options.progress_bar("Replaying jobs") as progress:
        beside.submit(_prepare, subject)
        answer = whatif.ask(subject, model, [scenario], progress)
    if isinstance(answer, str) and scenario.changes_something:
        raise InputError(answer)
    if as_json:
        print_json(plan_document(subject, answer, scenario))
    else:
        clock = subject.timeline.clock
        _say(f"{subject.name.title}: {span_of(subject.window, clock)} ({clock.label})")
        _print_demand(subject)
        _print_outlook(subject)
        _print_what_if(answer, scenario)
    options.warn_of_losses(dataset, *demand.notes(subject))


def _prepare(subject: "Subject") -> None:
    """A replay uses one core. These answers are kept, and one that fails does so again in print."""
    from clusteruse.questions.planning import demand, outlook

    demand.ask(subject)
    outlook.ask(subject)
    for by in demand.groupings(subject):
        demand.waits(subject, by)


def _say(*sentences: str) -> None:
    """A paragraph."""
    if text := " ".join(filter(None, sentences)):
        width = min(shutil.get_terminal_size((100, 24)).columns, 100)
        click.echo(textwrap.fill(words.printable(text.replace(words.SPACE, " ")), width) + "\n")


def _print_demand(subject: "Subject") -> None:
    from clusteruse.fields.planning import DEMAND_METRICS, SHORT
    from clusteruse.questions.planning import demand
    from clusteruse.questions.planning.subject import NOUNS
    from clusteruse.render import planning

    click.secho("Demand", bold=True)
    if not (demands := demand.ask(subject)):
        _say(planning.NO_DEMAND)
        return
    is_told = any(each.total["short_percent"] is not None for each in demands.values())
    _say(*planning.scarcity(subject, demands), SHORT * is_told, planning.longest_waits(subject))
    rows = (
        [words.capital(NOUNS[key]), *(m.text(each.total[k]) for k, m in DEMAND_METRICS.items())]
        for key, each in demands.items()
    )
    print_table([["", *(each.label for each in DEMAND_METRICS.values())], *rows])
    for by in demand.groupings(subject):
        if (waits := demand.waits(subject, by)).frame.height:
            click.echo()
            print_groups(waits, waits.metrics)
    click.echo()


def _print_outlook(subject: "Subject") -> None:
    from clusteruse.questions.planning import outlook
    from clusteruse.render import planning

    if outlooks := outlook.ask(subject):
        click.secho("Outlook", bold=True)
    for resource, found in outlooks.items():
        _say(planning.outlook_in_words(subject, resource, found), planning.backtest_in_words(found))


def _print_what_if(answer: "WhatIf | str", scenario: "Scenario") -> None:
    from clusteruse.fields import METRICS
    from clusteruse.fields.planning import WAIT_KEYS
    from clusteruse.questions.planning.subject import NOUNS
    from clusteruse.render import planning

    click.secho("What if", bold=True)
    if isinstance(answer, str):
        _say(answer)
        return
    _say(planning.agreement_in_words(answer), planning.conclusion(answer, scenario))
    sizes, table = list(answer.replay.sizes), planning.comparison(answer)
    labels = [words.capital(NOUNS[k]) for k in sizes] + [METRICS[k].label for k in WAIT_KEYS]
    rows = (
        [row["case"], *map(row.get, sizes), *(planning.wait_cell(row, key) for key in WAIT_KEYS)]
        for row in table.iter_rows(named=True)
    )
    print_columns([["", *labels], *rows])
    click.echo()
    _say(planning.FIXED_DEMAND, *planning.notes_on(answer, scenario))
    if not scenario.changes_something:
        click.echo("To try a change, give --add-cores 25%, --add-gpus 8 or --accurate-limits.")
