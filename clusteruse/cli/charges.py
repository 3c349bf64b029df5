import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from clusteruse import words
from clusteruse.cli import options, warn
from clusteruse.cli.saving import output_file
from clusteruse.errors import InputError
from clusteruse.render import terminal
from clusteruse.settings import Settings

if TYPE_CHECKING:
    from clusteruse.questions.charges import Bill

_LISTED_UNPRICED = 10


@click.command("charges", short_help="Print a month's charges, and write statements.")
@options.with_settings
@click.option("--month", metavar="YYYY-MM", help="[default: the last that has ended]")
@click.option("--cluster", "which", metavar="NAME", help="Which, or `all` for them together.")
@options.json_flag
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, not a table.")
@click.option("-o", "--output", metavar="DIR", help="Write the statements and a workbook.")
def command(
    settings: Settings,
    month: str | None,
    which: str | None,
    as_json: bool,
    as_csv: bool,
    output: str | None,
) -> None:
    """Print what each account is charged for a month, by the [[rates]] in the settings.

    With -o, write a statement for each account. An earlier one that differs is kept, and the new
    one says what changed.
    """
    from clusteruse.query import Query
    from clusteruse.questions import charges, explore, pricing
    from clusteruse.render.files import write_table

    if as_json and as_csv:
        raise InputError("--json cannot be combined with --csv")
    if not settings.rates:
        raise InputError(pricing.NO_RATES)
    if output is not None and (output in ("", "-") or Path(output).is_file()):
        raise InputError("-o must name a folder")
    folder = None if output is None else Path(output)
    for path in (path for each in settings.each_store for path in each.paths):
        if folder and folder.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{folder} is among the logs, and would be read as one; name another")
    asked = explore.settings_for(settings, Query(which))
    datasets = [options.load(each) for each in asked]
    # An allocation that names no cluster is spent on the others too.
    spends = folder and any(each.cluster is None for each in datasets[0].settings.allocations)
    others = [options.load(each) for each in settings.clusters if spends and each not in asked]
    bill = charges.bill_for(datasets, month, which, others)
    said = _write(bill, folder) if folder else []
    if as_json:
        from clusteruse.render.statements.documents import bill_document

        terminal.print_json(bill_document(bill))
    elif as_csv:
        write_table(bill.summary, "csv", sys.stdout.buffer)
    else:
        _print(bill)
    for line in (*bill.notes, *said):
        warn(line)


def _write(bill: "Bill", folder: Path) -> list[str]:
    """Returns what was done, in words."""
    from clusteruse.render.statements.folder import EARLIER, write_folder

    def write(file: Path, content: bytes) -> None:
        with output_file(file) as out:
            out.write(content)

    folder.mkdir(parents=True, exist_ok=True)
    new, unchanged, revised = write_folder(bill, folder, write)
    said = [f"{each.account or 'no account'}: {each.changes[0]}" for each in revised]
    kept = f"; the earlier ones are in {folder / EARLIER}" * bool(revised)
    counts = f"{new:,} new, {len(revised):,} revised and {unchanged:,} unchanged"
    return [*said, f"the statements in {folder}: {counts}{kept}"]


def _print(bill: "Bill") -> None:
    from clusteruse.fields import METRICS

    charging, total = bill.charging, bill.total
    click.echo(words.printable(f"Charges: {bill.period} ({bill.clock.label})") + "\n")
    headings = ["Account", "Name", "Runs", *(METRICS[key].label for key in bill.hours)]
    rows = [
        [
            row["account"],
            row["account_name"] or "" if has_names else None,
            row["runs"],
            *(METRICS[key].text(row[key]) for key in bill.hours),
            words.Figure("unpriced" if row["billed"] is None else charging.figure(row["billed"])),
            row["unpriced_runs"] if total["unpriced_runs"] else None,
        ]
        for has_names in [bill.accounts["account_name"].count()]
        for row in (*bill.accounts.to_dicts(), total | {"account": "Total", "account_name": None})
    ]
    terminal.print_table([[*headings, f"Charge ({charging.unit})", "Unpriced runs"], *rows])
    if unpriced := total["unpriced_runs"]:
        table = bill.unpriced(_LISTED_UNPRICED).drop("cluster")
        more = f", the largest {table.height} of {unpriced:,}" * (unpriced > table.height)
        click.echo(f"\nUnpriced runs{more}:\n")
        terminal.print_table([table.columns, *table.rows()], unknown="-")
