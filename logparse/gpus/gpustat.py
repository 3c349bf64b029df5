"""The output of `gpustat --json`."""

import json
import re
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from logparse.batch import Options, Pieces
from logparse.files.text import SAMPLE_BYTES
from logparse.gpus.cells import Cells, known
from logparse.gpus.documents import DocumentFormat, Records, held, is_display_server
from logparse.gpus.faults import gpu_fault
from logparse.gpus.origin import Origin
from logparse.gpus.records import USER_SEPARATOR

_OPENING = re.compile(rb'"gpus"\s*:\s*\[')
_BETWEEN = re.compile(r"(?:[\s\ufeff,\[\]]|#.*)*+")
_KEYS = {
    "name": "name",
    "util_pct": "utilization.gpu",
    "mem_used_mib": "memory.used",
    "mem_total_mib": "memory.total",
    "power_w": "power.draw",
    "temp_c": "temperature.gpu",
}
_OURS = re.compile(rb'"(?:query_time|utilization\.gpu|memory\.used)"\s*:')


def pieces(
    start: bytes, blocks: Iterator[bytes], options: Options, origin: Origin
) -> Pieces | None:
    if not (_OPENING.search(start, 0, SAMPLE_BYTES) and _OURS.search(start, 0, SAMPLE_BYTES)):
        return None
    format = DocumentFormat(_records, origin.host, origin.stamp, options.date_order)
    return zip(repeat(format), held(blocks, _last_start))


def _last_start(block: bytes) -> int:
    end = block.rfind(b"}\n{")
    return end + 2 if end >= 0 else 0


def _records(text: str) -> Records:
    at, decoder = 0, json.JSONDecoder()
    while (between := _BETWEEN.match(text, at)) and (start := between.end()) < len(text):
        try:
            report, at = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            at = text.find("\n{", start) + 1 or len(text)
            yield start, "broken or unfinished JSON, up to the next report"
            continue
        gpus = report.get("gpus") if isinstance(report, dict) else None
        if not gpus or not isinstance(gpus, list):
            yield start, "a report without any GPU"
            continue
        poll = {"server": _text(report.get("hostname")), "time": _text(report.get("query_time"))}
        for place, gpu in enumerate(gpus):
            yield start, _cells(gpu, place) | poll if isinstance(gpu, dict) else "no GPU's object"


def _cells(gpu: dict[str, Any], place: int) -> Cells:
    cells = {name: _text(gpu.get(key)) for name, key in _KEYS.items()}
    cells["device"] = _text(gpu.get("index")) or str(place)
    cells["hardware_id"] = _text(gpu.get("uuid"))
    cells["gpu_fault"] = gpu_fault(str(gpu.get("name")), cells["util_pct"], None)
    # A GPU that cannot be read lists no processes either.
    readable = cells["util_pct"] or cells["mem_used_mib"] or gpu.get("processes")
    if readable and isinstance(listed := gpu.get("processes"), list):
        processes = [each if isinstance(each, dict) else {} for each in listed]
        working = sum(not is_display_server(str(each.get("command"))) for each in processes)
        names = dict.fromkeys(_text(each.get("username")) for each in processes if working)
        users = (name.replace(",", "") for name in names if name and name != "?")
        cells["users"], cells["processes"] = USER_SEPARATOR.join(users) or None, str(working)
    return {**cells}


def _text(value: object) -> str | None:
    # JSON can spell half a character, which is no UTF-8.
    return None if value is None else known(str(value).encode(errors="replace").decode())
