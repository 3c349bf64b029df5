"""Writing a month's statements to a folder that may hold earlier ones, none of which is lost."""

import io
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from clusteruse import words
from clusteruse.charging import Charging
from clusteruse.questions.charges import Bill, Statement
from clusteruse.render import statements
from clusteruse.render.statements import Record, digest
from clusteruse.render.workbook import write_bill
from clusteruse.words import NOT_RECORDED

EARLIER = "earlier"  # the folder of files that were replaced
_RUN = ("cluster", "id", "start")
_NAMED_USERS = 20
Write = Callable[[Path, bytes], None]


class Written(NamedTuple):
    new: int
    unchanged: int
    revised: list[Record]


def write_folder(bill: Bill, folder: Path, write: Write) -> Written:
    """`write` puts one file in place, whole or not at all."""
    earlier = dict(_earlier_in(folder, bill))
    accounts = list(dict.fromkeys([*bill.accounts["account"], *earlier]))
    stems = {account: stem for account, (stem, _) in earlier.items()}
    taken = {stem.lower() for stem in stems.values()}  # some file systems know no case
    for account in sorted(set(accounts) - set(stems), key=lambda name: name or ""):
        is_taken = statements.file_stem(bill, account).lower() in taken
        stems[account] = statements.file_stem(bill, account, marked=is_taken)
        taken.add(stems[account].lower())

    records, new, revised = [], 0, []
    for statement, runs in bill.with_runs(accounts):
        page, table = (folder / f"{stems[statement.account]}.{end}" for end in ("html", "csv"))
        _, before = earlier.get(statement.account, (None, None))
        listed = statements.runs_csv(runs)
        record = _record(statement, listed)
        if before is None:
            new += 1
        elif (before.digest, before.runs_digest) == (record.digest, record.runs_digest):
            record = before
        else:
            changes = _changes(before, record, _read(table), listed, bill.charging)
            record = replace(record, revision=before.revision + 1, earlier_billed=before.billed)
            revised.append(record := replace(record, changes=list(changes)))
        # The page first: should this stop half-way, it is the one that knows what changed.
        contents = {page: statements.render_statement(statement, record), table: listed}
        _replace(contents, before.revision if before else 1, write)
        records.append(record)
    write_bill(bill, book := io.BytesIO(), [each for each in records if each.changes])
    _replace({folder / statements.workbook_name(bill): book.getvalue()}, 1, write)
    return Written(new, len(records) - new - len(revised), revised)


def _earlier_in(folder: Path, bill: Bill) -> Iterator[tuple[str | None, tuple[str, Record]]]:
    """By account. A file counts only under its own name, and so a reader's copy does not."""
    for file in sorted(folder.glob(f"statement-{bill.month}-*.html")):
        if record := statements.record_in(_read(file) or b""):
            own = (statements.file_stem(bill, record.account, marked=m) for m in (False, True))
            if file.stem in own:
                yield record.account, (file.stem, record)


def _read(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


def _replace(contents: dict[Path, bytes], revision: int, write: Write) -> None:
    """Write files that go together. Those that they replace are kept, under one free number."""
    old = {file: content for file in contents if (content := _read(file)) is not None}
    if any(content != contents[file] for file, content in old.items()):
        for number in count(revision):
            kept = {f.parent / EARLIER / f"{f.stem}.{number}{f.suffix}": c for f, c in old.items()}
            if all(_read(file) in (None, content) for file, content in kept.items()):
                break
        for file, content in kept.items():
            file.parent.mkdir(exist_ok=True)
            write(file, content)
    for file, content in contents.items():
        if content != old.get(file):
            write(file, content)


def _record(statement: Statement, listed: bytes) -> Record:
    users = statement.users.select(pl.col("user").fill_null(NOT_RECORDED), "billed")
    return Record(
        statement.account,
        revision=1,
        digest=digest(statements.render_statement(statement)),
        runs_digest=digest(listed),
        billed=statement.total["billed"],
        users=dict(users.rows()),
        caveats=statement.caveats,
    )


def _changes(
    before: Record, now: Record, old_runs: bytes | None, runs: bytes, charging: Charging
) -> Iterator[str]:
    def text(billed: float | None) -> str:
        return "unpriced" if billed is None else charging.text(billed)

    if now.billed == before.billed:
        yield f"The charge is still {text(now.billed)}."
    else:
        change = (now.billed or 0) - (before.billed or 0)
        by = f"{charging.text(abs(change))} {'more' if change > 0 else 'less'}"
        yield f"The charge was {text(before.billed)}, and is now {text(now.billed)}: {by}."
    users = [
        f"{words.name(user)} was {text(was)}, and is now {text(billed)}."
        for user in sorted({*before.users, *now.users})
        if (was := before.users.get(user, 0)) != (billed := now.users.get(user, 0))
    ]
    yield from (f"The charge for {each}" for each in users[:_NAMED_USERS])
    if more := users[_NAMED_USERS:]:
        yield f"It also changed for {words.count(len(more), 'more user')}."
    if now.runs_digest == before.runs_digest:
        yield "The runs are the same."
    elif old_runs is None or digest(old_runs) != before.runs_digest:
        yield "The runs differ. Their earlier list is missing or was edited, so it cannot say how."
    else:
        yield from _changes_of_runs(old_runs, runs)
    if now.caveats != before.caveats:
        yield "What is known of the records’ completeness has changed."
    elif now.runs_digest == before.runs_digest:
        yield "What changed is the balance, a name or the wording."


def _changes_of_runs(old: bytes, new: bytes) -> Iterator[str]:
    def runs(listed: bytes) -> pl.LazyFrame:
        rows = pl.read_csv(listed, columns=[*_RUN, "state", "end", "charge"], infer_schema=False)
        charge = pl.col("charge").cast(pl.Float64).fill_null(-1).sum().round(5)
        return rows.lazy().group_by(_RUN).agg(charge, pl.col("state", "end").first())

    def differs(column: str) -> pl.Expr:
        return pl.col(column).ne_missing(pl.col(f"{column}_right"))

    both = runs(old).join(runs(new), _RUN, "full", nulls_equal=True, coalesce=True)
    kinds = {
        "added": pl.col("charge").is_null(),
        "removed": pl.col("charge_right").is_null(),
        "charged differently": differs("charge"),
        "with a new state or end, at the same charge": differs("state") | differs("end"),
    }
    kind = pl.coalesce(pl.when(test).then(pl.lit(name)) for name, test in kinds.items())
    changed = both.select("id", "start", kind=kind).drop_nulls("kind").sort("start", "id").collect()
    for name in kinds:
        if len(ids := changed.filter(kind=pl.lit(name))["id"]):
            yield f"{words.count(len(ids), 'run')} {name}: {words.listed(ids)}."
    if changed.is_empty():
        yield "The same runs are listed, with other details."
