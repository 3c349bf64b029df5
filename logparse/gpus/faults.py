"""What nvidia-smi prints for a GPU that has failed. The collector uses this too, so no Polars."""

import re
from collections.abc import Collection, Iterator
from itertools import count
from typing import NamedTuple

FAILED = r"(?i)(ERR!|GPU is lost|GPU requires reset|Unknown Error)"
_LOST = re.compile(
    r"(?m)^[ \t]*Unable to \w+ the device handle for GPU ?([0-9]{1,3}): "
    r"([0-9A-Fa-f:]+\.[0-9]):? ?([^.\n<]{0,100})"
)


class LostGpu(NamedTuple):
    bus_id: str
    fault: str

    def cells(self, index: int) -> dict[str, str | int | None]:
        return {"device": str(index), "hardware_id": self.bus_id, "gpu_fault": self.fault}


def gpu_fault(name: str | None, load: str | None, temperature: str | None) -> str | None:
    """The error in place of a GPU's readings. One that still tells its load has not failed."""
    if (load or "").strip()[:1].isdigit():
        return None
    match = re.search(FAILED, f"{name} {load} {temperature}")
    return match[1] if match else None


def short_id(hardware_id: str) -> str:
    """A PCI address without the zeros that pad its domain to four digits or to eight."""
    return hardware_id.upper().lstrip("0")


def lost_gpus(messages: str, listed: Collection[str | None]) -> dict[int, LostGpu]:
    """By index, the GPUs that nvidia-smi could not open and so left out of its report."""
    present = {short_id(bus_id) for bus_id in listed if bus_id}
    return {
        int(match[1]): LostGpu(match[2], match[3].strip() or "no device handle")
        for match in _LOST.finditer(messages)
        if short_id(match[2]) not in present
    }


def indexes_around(lost: Collection[int]) -> Iterator[int]:
    """The indexes of the GPUs in a report that leaves these out."""
    return (index for index in count() if index not in lost)
