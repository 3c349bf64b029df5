"""Formats in which a poll is one document: `nvidia-smi -q -x` and `gpustat --json`."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, repeat
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from logparse import limits
from logparse.batch import Batch, Content, Pieces, Text
from logparse.files.text import SAMPLE_BYTES, with_replacements
from logparse.gpus.cells import FILE_TIME, Cells, GpuFormat, cell_frame, known, typed
from logparse.gpus.faults import gpu_fault, indexes_around, lost_gpus
from logparse.gpus.records import USER_SEPARATOR
from logparse.limits import Damaged
from logparse.problems import REJECTED, WARNING, in_line_order, listing

# For each GPU its place in the text, and its cells or what is wrong. In the order of the text.
Records = Iterator[tuple[int, Cells | str]]

_DISPLAY_SERVERS = {
    *("x", "xorg", "xorg.bin", "xwayland", "gnome-shell", "gdm", "sddm", "sddm-greeter"),
    *("lightdm", "kwin_x11", "kwin_wayland", "plasmashell", "cosmic-comp", "dwm.exe"),
    *("xvnc", "mutter", "gnome-remote-desktop-daemon"),
}

_OPEN, _CLOSE = "<nvidia_smi_log", "</nvidia_smi_log>"
_XML_OPENING = re.compile(rb"(?:^|>)[ \t]*<nvidia_smi_log[\s>]", re.MULTILINE)
_PROLOG = re.compile(r"(?:\s|\ufeff|<\?xml[^>]*>|<!DOCTYPE[^>\[]*>|<!--[^>]*>|#.*)*+")
_GPU = re.compile(r"<gpu[\s>/]")
_XML_PATHS = {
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

_GPUSTAT_OPENING = re.compile(rb'"gpus"\s*:\s*\[')
_BETWEEN = re.compile(r"(?:[\s\ufeff,\[\]]|#.*)*+")
_GPUSTAT_KEYS = {
    "name": "name",
    "util_pct": "utilization.gpu",
    "mem_used_mib": "memory.used",
    "mem_total_mib": "memory.total",
    "power_w": "power.draw",
    "temp_c": "temperature.gpu",
}
_GPUSTAT_SIGN = re.compile(rb'"(?:query_time|utilization\.gpu|memory\.used)"\s*:')


def pieces(content: Content) -> Pieces | None:
    sample = content.start[:SAMPLE_BYTES]
    if _XML_OPENING.search(sample):
        return document_pieces(content, _xml_records, _last_xml_start)
    if _GPUSTAT_OPENING.search(sample) and _GPUSTAT_SIGN.search(sample):
        return document_pieces(content, _gpustat_records, _last_gpustat_start)
    return None


def document_pieces(
    content: Content, read: Callable[[str], Records], last_start: Callable[[bytes], int]
) -> Pieces:
    """Cut a file between its documents, each of which `read` turns into records."""
    origin = content.origin
    format = DocumentFormat(read, origin.host, origin.stamp, content.options.date_order)
    return zip(repeat(format), whole_documents(content.blocks, last_start))


def is_display_server(command: str) -> bool:
    return command.partition(" -")[0].replace("\\", "/").split("/")[-1].lower() in _DISPLAY_SERVERS


def whole_documents(blocks: Iterator[bytes], last_start: Callable[[bytes], int]) -> Iterator[bytes]:
    """Join blocks, and cut them again where `last_start` finds a last document. 0 is none."""
    waiting: list[bytes] = []
    size, fault = 0, None
    try:
        for block in map(with_replacements, blocks):
            if at := last_start(block):
                yield b"".join([*waiting, block[:at]])
                waiting, size = [], 0
            waiting.append(block[at:])
            if (size := size + len(block) - at) > limits.HELD_BYTES:
                raise limits.Refused(f"over {limits.HELD_BYTES // limits.MB} MB; split it")
    except Damaged as error:
        fault = error
    if rest := b"".join(waiting):
        yield rest if rest.endswith(b"\n") else rest + b"\n"
    if fault:
        raise fault


@dataclass(frozen=True)
class DocumentFormat(GpuFormat):
    """A file of documents. Each GPU counts as a line, as does each passage that is unreadable."""

    read: Callable[[str], Records]
    host: str  # these two for a document that does not say
    stamp: str
    date_order: str | None

    def parse(self, text: Text) -> Batch:
        pieces = [piece.decode() for piece in text.pieces()]
        ends = list(accumulate(piece.count("\n") for piece in pieces))
        records: list[Cells] = []
        faults: list[tuple[int, str, str, str | None]] = []
        counted = []
        for line, piece in zip([0, *ends], pieces, strict=False):
            counted.append(at := 0)
            warned = False
            for place, record in self.read(piece):
                line, at = line + piece.count("\n", at, place), place
                counted[-1] += 1
                if isinstance(record, str):
                    faults.append((line, REJECTED, record, piece[at : at + 300].partition("\n")[0]))
                    continue
                if not record["time"] and not warned:
                    faults.append((line, WARNING, FILE_TIME, None))
                    warned = True
                record["time"] = record["time"] or self.stamp
                records.append(record | {"line": line, "server": record.get("server") or self.host})
        listed = [listing(faults)]
        rows = typed(cell_frame(records), listed, self.date_order)
        return Batch(rows, in_line_order(listed), ends, counted)


def _last_xml_start(block: bytes) -> int:
    end = block.rfind(f"{_CLOSE}\n".encode())
    return end + len(_CLOSE) + 1 if end >= 0 else 0


def _xml_records(text: str) -> Records:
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
            report = sorted(_xml_report(text[start:at], messages), key=lambda record: record[0])
            yield from ((start + place, cells) for place, cells in report)
        messages = ""


def _xml_report(text: str, messages: str) -> Records:
    """Read one report. `messages` came before it, and may name GPUs that it leaves out."""
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import fromstring

    try:
        root = fromstring(text, forbid_dtd=True)
    except (ParseError, DefusedXmlException) as error:
        yield 0, f"broken XML in this report: {str(error).partition(':')[0]}"
        return
    if root.find("gpu") is None:
        yield 0, "a report without any GPU"
    places = (match.start() for match in _GPU.finditer(text))
    listed = [gpu.get("id") for gpu in root.iterfind("gpu")]
    lost = lost_gpus(f"{messages}\n{text}", listed) if len(root.findall("timestamp")) < 2 else {}
    stamp, indexes = None, indexes_around(lost)
    for child in root:
        if child.tag == "timestamp":  # a loop may put its polls under one root
            stamp, indexes = known(child.text), indexes_around(lost)
        elif child.tag == "gpu":
            yield next(places, 0), _xml_cells(child) | {"time": stamp, "device": str(next(indexes))}
    for index, gpu in lost.items():
        yield 0, gpu.cells(index) | {"time": stamp}


def _xml_cells(gpu: Element) -> Cells:
    cells: Cells = {
        name: next(filter(None, (known(gpu.findtext(path)) for path in paths)), None)
        for name, paths in _XML_PATHS.items()
    }
    cells["hardware_id"] = known(gpu.get("id")) or known(gpu.findtext("uuid"))
    told = (gpu.findtext(_XML_PATHS[name][0]) for name in ("name", "util_pct", "temp_c"))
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


def _last_gpustat_start(block: bytes) -> int:
    end = block.rfind(b"}\n{")
    return end + 2 if end >= 0 else 0


def _gpustat_records(text: str) -> Records:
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
            yield (
                start,
                _gpustat_cells(gpu, place) | poll if isinstance(gpu, dict) else "no GPU's object",
            )


def _gpustat_cells(gpu: dict[str, Any], place: int) -> Cells:
    cells = {name: _text(gpu.get(key)) for name, key in _GPUSTAT_KEYS.items()}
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
