"""What `nvidia-smi -q -x` says. Apart from the readers in logparse, which need Polars."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from clusteruse.collect.records import SchedulerError, excerpt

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


def parse_gpus(text: str) -> list[Gpu]:
    """In the order of nvidia-smi's own index."""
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
    return gpus


def _gpu(element: Element) -> Gpu:
    mig = _text(element, "mig_mode/current_mig") == "Enabled"
    measures = {key: _number(element, paths) for key, paths in _MEASURES.items()}
    if mig:
        measures["util_pct"] = None
    return Gpu(_text(element, "product_name"), mig, _pids(element), measures)


def _text(element: Element, path: str) -> str | None:
    text = element.findtext(path, "").strip()
    return None if text in ("", "N/A", "Unknown Error") or text.startswith("[") else text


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
