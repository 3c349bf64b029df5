"""What `nvidia-smi -q -x` says. Apart from the readers in logparse, which need Polars."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from clusteruse.collect.records import SchedulerError, excerpt
from logparse.gpus.faults import FAILED, gpu_fault, indexes_around, lost_gpus

END = "</nvidia_smi_log>"
COMMAND = ("nvidia-smi", "-q", "-x")
# For each key, where drivers of different ages have it.
_MEASURES = {
    "util_pct": ("utilization/gpu_util",),
    "mem_used_mib": ("fb_memory_usage/used",),
    "mem_total_mib": ("fb_memory_usage/total",),
    "power_w": (
        "gpu_power_readings/power_draw",
        "gpu_power_readings/instant_power_draw",
        "gpu_power_readings/average_power_draw",
        "power_readings/power_draw",
    ),
    "temp_c": ("temperature/gpu_temp",),
}
# Some of these are listed as compute and graphics both.
_DISPLAY_SERVER = re.compile(
    r"(\S*/)?(X|Xorg|Xwayland|Xvnc|gdm\S*|sddm\S*|lightdm|gnome-shell|mutter\S*|kwin_\w+"
    r"|cosmic-comp|gnome-remote-desktop-daemon)(\s|$)"
)


@dataclass(frozen=True)
class Gpu:
    name: str | None
    mig: bool
    pids: list[str] | None  # of compute processes; None where the driver does not say
    measures: dict[str, str | None]  # numbers, as the driver wrote them
    bus_id: str | None
    fault: str | None


def parse_gpus(text: str) -> dict[int, Gpu]:
    """By nvidia-smi's own index, with those that its messages name as lost."""
    # Warnings, as of a corrupt infoROM, come before or after the document.
    found = re.search(r"<nvidia_smi_log>.*</nvidia_smi_log>", text, re.DOTALL)
    try:
        # A process can give itself a name that XML forbids.
        root = fromstring(re.sub(r"[\0-\x08\x0b-\x1f\ufffe\uffff]", " ", found[0] if found else ""))
    except (ParseError, ValueError) as error:
        said = excerpt(" ".join(text.split()))
        raise SchedulerError(f"nvidia-smi gave unreadable output: {said}") from error
    if not (gpus := [_gpu(element) for element in root.findall("gpu")]):
        raise SchedulerError("nvidia-smi lists no GPU")
    lost = lost_gpus(text, [gpu.bus_id for gpu in gpus])
    by_index = dict(zip(indexes_around(lost), gpus, strict=False))
    for index, (bus_id, fault) in lost.items():
        by_index[index] = Gpu(None, False, None, dict.fromkeys(_MEASURES), bus_id, fault)
    return dict(sorted(by_index.items()))


def _gpu(element: Element) -> Gpu:
    mig = _text(element, "mig_mode/current_mig") == "Enabled"
    measures = {key: _number(element, paths) for key, paths in _MEASURES.items()}
    if mig:
        measures["util_pct"] = None
    told = ("product_name", *_MEASURES["util_pct"], *_MEASURES["temp_c"])
    fault = gpu_fault(*map(element.findtext, told))
    # A GPU that has failed lists no processes, which does not make it free.
    pids = (_pids(element) or None) if fault else _pids(element)
    return Gpu(_text(element, "product_name"), mig, pids, measures, element.get("id"), fault)


def _text(element: Element, path: str) -> str | None:
    text = element.findtext(path, "").strip()
    return None if text in ("", "N/A") or text.startswith("[") or re.match(FAILED, text) else text


def _number(element: Element, paths: tuple[str, ...]) -> str | None:
    texts = (_text(element, path) or "" for path in paths)
    numbers = (re.fullmatch(r"(-?[0-9]+(?:\.[0-9]+)?) *(?:%|MiB|W|C)?", text) for text in texts)
    return next((number[1] for number in numbers if number), None)


def _pids(element: Element) -> list[str] | None:
    listing = element.find("processes")
    if listing is None or (listing.text or "").strip() not in ("", "None"):
        return None
    return [
        _text(process, "pid") or ""
        for process in listing.findall("process_info")
        if _text(process, "type") != "G"
        and not _DISPLAY_SERVER.match(_text(process, "process_name") or "")
    ]
