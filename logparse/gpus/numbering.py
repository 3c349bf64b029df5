"""GPU numbers that stay put when a neighbour drops out and the driver closes the gap."""

from datetime import datetime, timedelta

import polars as pl

from logparse.gpus.faults import short_id

REMOVED_AFTER = timedelta(days=30)  # a GPU that is absent for longer is no longer expected


def with_stable_numbers(rows: pl.DataFrame) -> pl.DataFrame:
    """Give each GPU of an incomplete poll the `device` that it had in the last complete one.

    `rows` are in order of time. GPUs are told apart by `hardware_id`.
    """
    if not rows["hardware_id"].count():
        return rows
    seen = rows.lazy().select("server", "device", "hardware_id").drop_nulls().unique()
    moved = seen.filter(pl.len().over("server", "hardware_id") > 1).collect(engine="streaming")
    if moved.is_empty():
        return rows
    gpus = (
        rows.select("server", "time", "device", "hardware_id")
        .with_row_index("row")
        .filter(pl.col("server").is_in(moved["server"].implode()))
        .drop_nulls()
    )
    # A layout is a run of a server's polls with the same GPUs under the same numbers.
    polled = (pl.struct("device", "hardware_id").hash() // 2**24).sum().over("server", "time")
    gpus = gpus.with_columns(layout=polled).with_columns(pl.col("layout").rle_id().over("server"))
    keys = ["server", "layout", "device", "hardware_id"]
    layouts = (
        gpus.group_by(keys, maintain_order=True)
        .agg(pl.col("time").max())
        .group_by("server", "layout", maintain_order=True)
        .agg("device", "hardware_id", pl.col("time").max())
    )
    numbers = pl.DataFrame(
        _renumbered(layouts),
        {key: gpus.schema[key] for key in keys} | {"number": gpus.schema["device"]},
        orient="row",
    )
    changed = gpus.join(numbers, on=keys).sort("row")
    return rows.with_columns(rows["device"].clone().scatter(changed["row"], changed["number"]))


def _renumbered(layouts: pl.DataFrame) -> list[tuple[str, int, str, str, str]]:
    """Each GPU of a layout that lacks some of its server's GPUs, with the number it had."""
    complete: dict[str, tuple[dict[str, str], datetime]] = {}
    renumbered = []
    for server, layout, devices, ids, last in layouts.iter_rows():
        written = dict(zip(map(short_id, ids), devices, strict=True))
        before, when = complete.get(server, ({}, last))
        if len(written) < len(ids):
            continue  # two polls under one stamp, or two hosts under one name
        if written.keys() < before.keys() and last - when <= REMOVED_AFTER:
            gpus = zip(devices, ids, strict=True)
            renumbered += [
                (server, layout, device, id, before[short_id(id)]) for device, id in gpus
            ]
        else:
            complete[server] = written, last
    return renumbered
