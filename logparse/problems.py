"""The table of lines that could not be used as they are."""

from collections.abc import Iterable

import polars as pl

SCHEMA = pl.Schema({"line": pl.UInt32, "kind": pl.String, "reason": pl.String, "text": pl.String})
REJECTED, CONFLICT, WARNING = "rejected", "conflict", "warning"

_SHOWN_CHARACTERS = 300


def problems(lines: pl.DataFrame, kind: str, reason: str | pl.Expr) -> pl.DataFrame:
    """One problem for each of `lines`, keeping its `line`, and `file` and `text` if it has them."""
    text = pl.col("text") if "text" in lines.columns else pl.lit(None, pl.String)
    return lines.with_columns(
        kind=pl.lit(kind),
        reason=pl.lit(reason) if isinstance(reason, str) else reason,
        # Joining copies the text, which would otherwise keep its whole batch in memory.
        text=text.str.head(_SHOWN_CHARACTERS) + "",
    ).select(*(["file"] if "file" in lines.columns else []), *SCHEMA)


def listing(rows: Iterable[tuple[int, str, str, str | None]]) -> pl.DataFrame:
    """Build problems from each one's line, kind, reason and text."""
    cut = [(*row[:3], row[3] and row[3][:_SHOWN_CHARACTERS]) for row in rows]
    return pl.DataFrame(cut, schema=SCHEMA, orient="row")


def in_line_order(listed: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Join the problems of one batch."""
    return pl.concat([SCHEMA.to_frame(), *listed]).sort("line", maintain_order=True)


def first_true(tests: dict[str, pl.Expr]) -> pl.Expr:
    """The label of the first test that holds."""
    return pl.coalesce(pl.when(test).then(pl.lit(label)) for label, test in tests.items())


def quoted(text: pl.Expr) -> pl.Expr:
    return pl.format('"{}"', text.str.head(60))


def and_more(others: pl.Expr) -> pl.Expr:
    """The end of a warning that stands for this many later lines too."""
    return (
        pl.when(others > 0).then(pl.format(" (and {} more like it)", others)).otherwise(pl.lit(""))
    )
