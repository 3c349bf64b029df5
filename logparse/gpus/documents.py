"""Formats in which a poll is one document, and a file holds one or many."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from logparse import limits
from logparse.batch import Batch, Text
from logparse.files.text import with_replacements
from logparse.gpus.cells import FILE_TIME, Cells, cell_frame, listing, typed
from logparse.kinds import GPUS
from logparse.limits import Damaged
from logparse.problems import REJECTED, WARNING
from logparse.segment import Member

# For each GPU its place in the text, and its cells or what is wrong. In the order of the text.
Records = Iterator[tuple[int, Cells | str]]

_DISPLAY_SERVERS = {
    *("x", "xorg", "xorg.bin", "xwayland", "gnome-shell", "gdm", "sddm", "sddm-greeter"),
    *("lightdm", "kwin_x11", "kwin_wayland", "plasmashell", "cosmic-comp", "dwm.exe"),
    *("xvnc", "mutter", "gnome-remote-desktop-daemon"),
}


def is_display_server(command: str) -> bool:
    return command.partition(" -")[0].replace("\\", "/").split("/")[-1].lower() in _DISPLAY_SERVERS


def held(blocks: Iterator[bytes], last_start: Callable[[bytes], int]) -> Iterator[bytes]:
    """Blocks joined, and cut again where `last_start` finds one's last document. 0 is none."""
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
class DocumentFormat:
    """Each GPU counts as a line, and so does each stretch of text that cannot be read."""

    read: Callable[[str], Records]
    host: str  # these two for a document that does not say
    stamp: str
    date_order: str | None

    def describe(self, member: Member) -> None:
        member.kind = GPUS

    def parse(self, text: Text) -> Batch:
        pieces = [piece.decode() for piece in text.pieces()]
        ends = list(accumulate(piece.count("\n") for piece in pieces))
        records: list[Cells] = []
        found: list[tuple[int, str, str, str | None]] = []
        counted = []
        for line, piece in zip([0, *ends], pieces, strict=False):
            counted.append(at := 0)
            warned = False
            for place, record in self.read(piece):
                line, at = line + piece.count("\n", at, place), place
                counted[-1] += 1
                if isinstance(record, str):
                    found.append((line, REJECTED, record, piece[at : at + 300].partition("\n")[0]))
                    continue
                if not record["time"] and not warned:
                    found.append((line, WARNING, FILE_TIME, None))
                    warned = True
                record["time"] = record["time"] or self.stamp
                records.append(record | {"line": line, "server": record.get("server") or self.host})
        rows, listed = typed(cell_frame(records), [listing(found)], self.date_order)
        return Batch(rows, listed, ends, counted)
