"""Which GPU format a stream holds, if any."""

from collections.abc import Iterator

from logparse.batch import Options, Pieces
from logparse.gpus import board, collected, gpustat, query, smi_table, smi_xml
from logparse.gpus.origin import Origin


def gpu_pieces(
    start: bytes, blocks: Iterator[bytes], options: Options, origin: Origin
) -> Pieces | None:
    """`start` is the first of `blocks`. A format that is not the stream's takes none of them."""
    formats = (collected, smi_xml, gpustat, smi_table, board, query)
    found: Iterator[Pieces | None] = (f.pieces(start, blocks, options, origin) for f in formats)
    return next(filter(None, found), None)
