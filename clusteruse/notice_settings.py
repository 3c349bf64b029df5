"""The [notices] table, with each rule's thresholds. docs/reference/waste.md explains them."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

RECORD_FILE = "clusteruse-notices.jsonl"

Name = Annotated[str, Meta(min_length=1)]
Names = Name | tuple[Name, ...]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Percent = Annotated[float, Meta(ge=0, le=100)]
Count = Annotated[int, Meta(ge=1, le=10**6)]
Days = Annotated[int, Meta(ge=1, le=3660)]


class Exempt(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    users: Names = ()
    accounts: Names = ()  # with all below them
    queues: Names = ()
    qos: Names = ()

    def by_dimension(self) -> dict[str, tuple[str, ...]]:
        named = {
            "user": self.users,
            "account": self.accounts,
            "queue": self.queues,
            "qos": self.qos,
        }
        return {k: (names,) if isinstance(names, str) else names for k, names in named.items()}


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = True
    exempt: Exempt = Exempt()
    # A user is told once their waste has reached all three.
    hours: Amount = 100  # in the rule's unit
    jobs: Count = 1
    share_percent: Percent = 10  # of all of theirs that the rule could judge


class JobLimits(Limits, frozen=True):
    percent: Percent = 25  # what of, each rule says
    minutes: Amount = 60  # a shorter run is not judged
    # Of a job that was killed, a scheduler may have lost the CPU time.
    states: Annotated[tuple[Name, ...], Meta(min_length=1)] = ("COMPLETED",)


class UnusedCores(JobLimits, frozen=True):
    percent: Percent = 5


class SerialJob(JobLimits, frozen=True):
    percent: Percent = 85


class UnderusedCores(JobLimits, frozen=True):
    hours: Amount = 500


class ExcessMemory(JobLimits, frozen=True):
    percent: Percent = 20
    hours: Amount = 2000
    jobs: Count = 3


class ExcessTime(JobLimits, frozen=True):
    percent: Percent = 20
    minutes: Amount = 10
    hours: Amount = 2000
    jobs: Count = 5


class ThinSpread(JobLimits, frozen=True):
    hours: Amount = 50


class IdleGpus(Limits, frozen=True):
    hours: Amount = 24


class Notices(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    days: Days = 30
    cooldown_days: Days = 14
    template: Name | None = None
    record: Name | None = None  # once a settings file is loaded, RECORD_FILE beside it
    exempt: Exempt = Exempt()
    unused_cores: UnusedCores = UnusedCores()
    serial_job: SerialJob = SerialJob()
    underused_cores: UnderusedCores = UnderusedCores()
    excess_memory: ExcessMemory = ExcessMemory()
    excess_time: ExcessTime = ExcessTime()
    thin_spread: ThinSpread = ThinSpread()
    idle_gpus: IdleGpus = IdleGpus()

    @property
    def paths(self) -> list[Path]:
        return [Path(each) for each in (self.template, self.record) if each]

    def found_by(self, find: Callable[[str], Path]) -> "Notices":
        template = self.template and str(find(self.template))
        return replace(self, template=template, record=str(find(self.record or RECORD_FILE)))


TABLE_HINT = (
    f"It may have {', '.join(Notices.__struct_fields__)}. A rule may have "
    f"{', '.join(JobLimits.__struct_fields__)}; and exempt, {', '.join(Exempt.__struct_fields__)}."
)
