"""The settings of charges: [charging], [[rates]] and [[allocations]]."""

from datetime import date
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Annotated

import msgspec
from msgspec.structs import force_setattr

PRICES = ("core_hour", "node_hour", "gpu_hour", "memory_gb_hour", "billing_hour")
MATCHED = ("cluster", "queue", "qos", "gpu_type")
MEASURES = ("core_hours", "gpu_hours", "charge")  # that an allocation can be in
MOST_RATES, MOST_GRANTED = 500, 1e15

_Name = Annotated[str, msgspec.Meta(min_length=1)]
_Names = _Name | Annotated[tuple[_Name, ...], msgspec.Meta(min_length=1)]
_Price = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
_Amount = Annotated[float, msgspec.Meta(gt=0, le=MOST_GRANTED)]
_EARLIEST, _LATEST = date(1970, 1, 1), date(2199, 12, 31)
_DATES = {"start": "from", "end": "to"}


def half_up(amount: float, decimals: int = 2) -> Decimal:
    """Round as a bill does. Python would make 0.12 of 0.125."""
    return Decimal(repr(amount)).quantize(Decimal(10) ** -decimals, ROUND_HALF_UP, Context(prec=60))


def _check_dates(start: date, end: date) -> None:
    if not _EARLIEST <= start <= end <= _LATEST:
        raise ValueError("`from` must not be after `to`, and both between 1970 and 2200")


class Charging(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    unit: Annotated[str, msgspec.Meta(min_length=1, max_length=20)] = "SU"
    decimals: Annotated[int, msgspec.Meta(ge=0, le=4)] = 2
    qos_factors: dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e4)]] = {}
    allocations: _Name | None = None  # a CSV file of them

    def __hash__(self) -> int:
        return hash((self.unit, self.decimals, self.allocations, *sorted(self.qos_factors.items())))

    def figure(self, amount: float) -> str:
        return f"{half_up(amount, self.decimals):,f}"

    def text(self, amount: float) -> str:
        return f"{self.figure(amount)} {self.unit}"


class Rate(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename=_DATES):
    """The prices of some runs' hours. `end` is the last day on which it is in force."""

    cluster: _Names | None = None
    queue: _Names | None = None
    qos: _Names | None = None
    gpu_type: _Names | None = None
    start: date | None = None
    end: date | None = None
    core_hour: _Price | None = None
    node_hour: _Price | None = None
    gpu_hour: _Price | None = None
    memory_gb_hour: _Price | None = None
    billing_hour: _Price | None = None

    def __post_init__(self) -> None:
        _check_dates(self.start or _EARLIEST, self.end or _LATEST)
        if not self.prices:
            raise ValueError("it has no price; for runs that are free, write core_hour = 0")
        for key in MATCHED:
            if isinstance(name := getattr(self, key), str):
                force_setattr(self, key, (name,))

    @property
    def prices(self) -> dict[str, float]:
        return {key: float(price) for key in PRICES if (price := getattr(self, key)) is not None}

    @property
    def conditions(self) -> dict[str, tuple[str, ...]]:
        return {key: names for key in MATCHED if (names := getattr(self, key))}


class Allocation(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename=_DATES):
    """One of the MEASURES, granted to an account and those under it. `end` is the last day."""

    account: str
    core_hours: _Amount | None = None
    start: date = date.min  # both are needed, but follow a field that is not
    end: date = date.min
    cluster: str | None = None
    gpu_hours: _Amount | None = None
    charge: _Amount | None = None

    def __post_init__(self) -> None:
        if date.min in (self.start, self.end):
            raise ValueError("it needs both `from` and `to`")
        _check_dates(self.start, self.end)
        if sum(getattr(self, key) is not None for key in MEASURES) != 1:
            raise ValueError("it needs exactly one of core_hours, gpu_hours and charge")

    @property
    def measure(self) -> str:
        return next(key for key in MEASURES if getattr(self, key) is not None)

    @property
    def granted(self) -> float:
        amount: float = getattr(self, self.measure)
        return amount


TABLE_HINTS = {
    "allocations": (
        "Each has account, one of core_hours, gpu_hours and charge, and from and to, "
        "as from = 2024-01-31."
    ),
    "rates": (
        f"Each has prices among {', '.join(PRICES)}, and may have {', '.join(MATCHED)}, "
        "and from and to, as from = 2024-01-31."
    ),
    "charging": f"It may have {', '.join(Charging.__struct_fields__)}.",
}
