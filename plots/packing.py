"""Pack a view's rows into few bytes for the browser.

The message is deflated. Inside: a JSON header and its length, then the arrays. An array stands
in the header as {"array": [bytes a value, offset, length]}.
"""

import json
import zlib
from typing import Any

import numpy as np
import polars as pl

_EXACT_IN_FLOAT32 = 65_536  # to two decimals, and whole numbers far beyond


def pack(message: dict[str, Any]) -> bytes:
    """Pack JSON that has Series in it. Null becomes NaN, and a time milliseconds."""
    body = bytearray()

    def store(series: pl.Series) -> dict[str, list[Any]]:
        if series.dtype == pl.Datetime:
            series = series.dt.epoch("ms")
        values = series.cast(pl.Float64).to_numpy()
        if not (np.abs(values) >= _EXACT_IN_FLOAT32).any():
            values = values.astype("<f4")
        offset = len(body)
        # Byte by byte across the values, since neighbours share their high bytes.
        body.extend(
            np.ascontiguousarray(values).view(np.uint8).reshape(-1, values.itemsize).T.tobytes()
        )
        return {"array": [values.itemsize, offset, len(values)]}

    header = json.dumps(message, default=store).encode()
    return zlib.compress(len(header).to_bytes(4, "little") + header + body, level=1)
