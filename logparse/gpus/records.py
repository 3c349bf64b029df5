"""The one typed table that every GPU format is read into. Null is unknown, and never 0."""

import polars as pl

USER_SEPARATOR = ", "
MEASURES = ("util_pct", "mem_used_mib", "mem_total_mib", "power_w", "temp_c")
SCHEMA = pl.Schema(
    {
        "line": pl.UInt32(),
        "time": pl.Datetime("us"),  # when its server was read
        "poll": pl.Datetime("us"),  # in a history table, shared by the rows of one poll
        "server": pl.Categorical(),
        "device": pl.Categorical(),
        "hardware_id": pl.Categorical(),  # its PCI address, or else its UUID
        "name": pl.Categorical(),  # the model
        "users": pl.Categorical(),  # as listed, repeats too; null where none is named
        "in_use": pl.Boolean(),  # true without users is "in use, user unknown"; false is FREE
        "mig": pl.Boolean(),
        **dict.fromkeys(MEASURES, pl.Float32()),
        "fault": pl.Categorical(),  # why a GPU has failed; without a device, its whole server
    }
)


def sorted_users(users: pl.Expr) -> pl.Expr:
    """A GPU's users in one order, so that lists can be compared."""
    return users.cast(pl.String).str.split(USER_SEPARATOR).list.sort().list.join(USER_SEPARATOR)
