"""The output of `nvidia-smi -q -x`."""

import re
from collections.abc import Iterator
from itertools import repeat
from xml.etree.ElementTree import Element, ParseError

from logparse.batch import Options, Pieces
from logparse.files.text import SAMPLE_BYTES
from logparse.gpus.cells import Cells, known
from logparse.gpus.documents import DocumentFormat, Records, held, is_display_server
from logparse.gpus.faults import gpu_fault, indexes_around, lost_gpus
from logparse.gpus.origin import Origin

_OPEN, _CLOSE = "<nvidia_smi_log", "</nvidia_smi_log>"
_OPENING = re.compile(rb"(?:^|>)[ \t]*<nvidia_smi_log[\s>]", re.MULTILINE)
_PROLOG = re.compile(r"(?:\s|\ufeff|<\?xml[^>]*>|<!DOCTYPE[^>\[]*>|<!--[^>]*>|#.*)*+")
_GPU = re.compile(r"<gpu[\s>/]")
_PATHS = {
    "name": ["product_name"],
    "mig": ["mig_mode/current_mig"],
    "util_pct": ["utilization/gpu_util"],
    "mem_used_mib": ["fb_memory_usage/used"],
    "mem_total_mib": ["fb_memory_usage/total"],
    "temp_c": ["temperature/gpu_temp"],
    "power_w": [
        f"{group}power_readings/{kind}power_draw"
        for group in ("gpu_", "")
        for kind in ("", "instant_", "average_")
    ],
}


def pieces(
    start: bytes, blocks: Iterator[bytes], options: Options, origin: Origin
) -> Pieces | None:
    if not _OPENING.search(start[:SAMPLE_BYTES]):
        return None
    format = DocumentFormat(_records, origin.host, origin.stamp, options.date_order)
    return zip(repeat(format), held(blocks, _last_start))


def _last_start(block: bytes) -> int:
    end = block.rfind(f"{_CLOSE}\n".encode())
    return end + len(_CLOSE) + 1 if end >= 0 else 0


def _records(text: str) -> Records:
    at, messages = 0, ""
    while (prolog := _PROLOG.match(text, at)) and (start := prolog.end()) < len(text):
        following = text.find(_OPEN, start + 1)
        at = following if following >= 0 else len(text)
        if not text.startswith(_OPEN, start):
            messages = text[start:at]
            yield start, "text between nvidia-smi's reports"
            continue
        if (end := text.find(_CLOSE, start, at)) < 0:
            yield start, "unfinished: the report has no end"
        else:
            at = end + len(_CLOSE)
            report = sorted(_report(text[start:at], messages), key=lambda record: record[0])
            yield from ((start + place, cells) for place, cells in report)
        messages = ""


def _report(text: str, messages: str) -> Records:
    """`messages` came before the report, and may name GPUs that it leaves out."""
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import fromstring

    try:
        root = fromstring(text, forbid_dtd=True)
    except (ParseError, DefusedXmlException) as error:
        yield 0, f"broken XML in this report: {str(error).partition(':')[0]}"
        return
    if root.find("gpu") is None:
        yield 0, "a report without any GPU"
    places = (found.start() for found in _GPU.finditer(text))
    listed = [gpu.get("id") for gpu in root.iterfind("gpu")]
    lost = lost_gpus(f"{messages}\n{text}", listed) if len(root.findall("timestamp")) < 2 else {}
    stamp, indexes = None, indexes_around(lost)
    for child in root:
        if child.tag == "timestamp":  # a loop may put its polls under one root
            stamp, indexes = known(child.text), indexes_around(lost)
        elif child.tag == "gpu":
            yield next(places, 0), _cells(child) | {"time": stamp, "device": str(next(indexes))}
    for index, gpu in lost.items():
        yield 0, gpu.cells(index) | {"time": stamp}


def _cells(gpu: Element) -> Cells:
    cells: Cells = {
        name: next(filter(None, (known(gpu.findtext(path)) for path in paths)), None)
        for name, paths in _PATHS.items()
    }
    cells["hardware_id"] = known(gpu.get("id")) or known(gpu.findtext("uuid"))
    told = (gpu.findtext(_PATHS[name][0]) for name in ("name", "util_pct", "temp_c"))
    cells["gpu_fault"] = gpu_fault(*told)
    listed = gpu.find("processes")
    # In place of a list, a driver that cannot tell writes N/A.
    if listed is not None and (listed.text or "").strip() in ("", "None"):
        computing = [
            process
            for process in listed.iterfind("process_info")
            if (process.findtext("type") or "").strip() != "G"
            and not is_display_server(process.findtext("process_name") or "")
        ]
        cells["processes"] = str(len(computing))
    return cells
