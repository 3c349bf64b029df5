"""Synthetic output of nvidia-smi and gpustat, from a list of GPUs."""

import json
from typing import NamedTuple

LAYOUTS = ("340", "390", "470", "570")  # the drivers whose tables these follow


class Card(NamedTuple):
    slot: int  # gives its bus id and UUID
    load: int | str = 0
    used: int = 3
    processes: tuple[tuple[str, str], ...] = ()  # type and name
    name: str = "NVIDIA L40S"
    watts: int | str = 32
    celsius: int | str = 30
    mig: str = "N/A"

    @property
    def bus_id(self):
        return f"00000000:{self.slot + 1:02X}:00.0"


def _unit(value, unit):
    return value if isinstance(value, str) else f"{value}{unit}"


def table(time, cards, layout="570", indexes=None, slices=()):
    """`slices` are each MIG device's GPU and used MiB."""
    widths = (41, 24, 22) if layout == "570" else (31, 22, 22)
    wide, room, three_rows = sum(widths) + 2, widths[0] - 12, layout >= "470"

    def row(*cells):
        return "|" + "|".join(f"{c} ".rjust(w) for c, w in zip(cells, widths, strict=True)) + "|"

    def across(text):
        return f"|{text:{wide}}|"

    edge, ruled = f"+{'-' * wide}+", "+" + "+".join("-" * w for w in widths) + "+"
    lines = [
        f"{time.ctime()}       ",
        edge,
        across(f" NVIDIA-SMI {layout}.10      Driver Version: {layout}.10"),
        f"|{ruled[1:-1]}+" if layout < "570" else ruled,
        row("GPU  Name       Persistence-M", "Bus-Id        Disp.A", "Volatile Uncorr. ECC"),
        row("Fan  Temp  Perf Pwr:Usage/Cap", "Memory-Usage", "GPU-Util  Compute M."),
        *[row("", "", "MIG M.")] * three_rows,
        f"|{ruled[1:-1].replace('-', '=')}|",
    ]
    numbered = list(zip(indexes or range(len(cards)), cards, strict=True))
    for index, card in numbered:
        name = card.name if len(card.name) <= room else f"{card.name[: room - 3]}..."
        power = f"{_unit(card.watts, 'W')} / 350W"
        lines += [
            row(
                f"{index:4}  {name:{room}}  Off",
                f"{card.bus_id[4 if layout == '340' else 0 :]} Off",
                "0",
            ),
            row(
                f" N/A {_unit(card.celsius, 'C'):>5}    P0{power:>{widths[0] - 17}}",
                f"{card.used}MiB / 46068MiB",
                f"{_unit(card.load, '%')}      Default",
            ),
            *[row("", "", card.mig)] * three_rows,
            ruled,
        ]
    if slices:
        lines += ["", edge, across(" MIG devices:"), ruled, across(" GPU  GI  CI  MIG |")]
        lines.append(across("=" * wide))
        for index, used in slices:
            lines.append(across(f"{index:3}    1   0   0  |  {used}MiB /  9984MiB | 14      0 |"))
            lines += [across(f"{'':18}|     0MiB / 16383MiB |"), ruled]
    title = " Compute processes:" if layout == "340" else " Processes:"
    lines += [
        " " * wide,
        edge,
        across(title),
        across("  GPU  PID  Process name"),
        across("=" * wide),
    ]
    ids = "   N/A  N/A" * three_rows
    listed = [
        across(
            f"{index:5}{ids}{4000 + index:10}{'' if layout == '340' else kind:>7}   {name:26} 9MiB"
        )
        for index, card in numbered
        for kind, name in card.processes
    ]
    lines += [*(listed or [across("  No running processes found")]), edge]
    return "".join(f"{line}\n" for line in lines)


def xml(time, cards):
    gpus = "".join(
        f'<gpu id="{card.bus_id}"><product_name>{card.name}</product_name>'
        f"<fb_memory_usage><used>{card.used} MiB</used></fb_memory_usage>"
        f"<utilization><gpu_util>{_unit(card.load, ' %')}</gpu_util></utilization>"
        "<processes></processes></gpu>\n"
        for card in cards
    )
    return f"<nvidia_smi_log>\n<timestamp>{time.ctime()}</timestamp>\n{gpus}</nvidia_smi_log>\n"


def query(time, cards):
    rows = (
        f"{time:%Y/%m/%d %H:%M:%S}.00{n}, {n}, {card.bus_id}, {_unit(card.load, ' %')}\n"
        for n, card in enumerate(cards)
    )
    return "timestamp, index, pci.bus_id, utilization.gpu [%]\n" + "".join(rows)


def gpustat(time, cards):
    gpus = [
        {"index": n, "uuid": f"GPU-{card.slot}", "utilization.gpu": card.load, "processes": []}
        for n, card in enumerate(cards)
    ]
    return json.dumps({"hostname": "g1", "query_time": time.isoformat(), "gpus": gpus}) + "\n"
