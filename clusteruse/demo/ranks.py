"""A synthetic training job: a transformer under tensor, pipeline and data parallelism."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]  # nanoseconds, indexed by stage, data-parallel and tensor-parallel place
_US, _MS = 1_000, 1_000_000
_LAYER = (
    ("void layer_norm_kernel<bf16>(Params)", 0.5),
    ("sm90_gemm_bf16_qkv", 5.0),
    ("void flash_attention_kernel<128>(Params)", 7.0),
    ("sm90_gemm_bf16_mlp", 12.0),
    ("void gelu_kernel<bf16>(Params)", 0.9),
)
_AXES = {"tp": (2,), "dp": (1,), "pp": (0,), "world": (0, 1, 2)}


@dataclass(frozen=True)
class Training:
    tp: int = 2
    pp: int = 4
    dp: int = 4
    steps: int = 8
    layers: int = 4
    slow_ranks: Mapping[int, float] = field(default_factory=dict)  # factors on compute time
    slow_stages: Mapping[int, float] = field(default_factory=dict)
    seed: int = 0

    @property
    def ranks(self) -> int:
        return self.tp * self.pp * self.dp

    @property
    def distributed_args(self) -> dict[str, int]:
        return {
            "tensor_model_parallel_size": self.tp,
            "pipeline_model_parallel_size": self.pp,
            "data_parallel_size": self.dp,
            "world_size": self.ranks,
        }

    def group(self, way: str, rank: int) -> range:
        stage = self.tp * self.dp
        stride, size = {
            "tp": (1, self.tp),
            "dp": (self.tp, self.dp),
            "pp": (stage, self.pp),
            "world": (1, self.ranks),
        }[way]
        first = rank - rank // stride % size * stride
        return range(first, first + size * stride, stride)


class Operation(NamedTuple):
    """The same piece of work on every rank."""

    kind: str  # step, compute, memory, or the collective's name
    name: str
    way: str | None  # whose group it runs in
    starts: list[int]  # by rank
    durations: list[int]


def write_ranks(logs: Path, now: int) -> None:
    """Write the demo's training job, in which rank 13 is a fifth slower than its stage."""
    job = Training(slow_ranks={13: 1.2}, slow_stages={3: 1.08})
    write_traces(logs / "training" / "synthetic-gpt", job, now - 3600)


def simulate(job: Training, start: int) -> Iterator[Operation]:
    """Yield a job's operations. A step's own comes after those within it."""
    random, shape = np.random.default_rng(job.seed), (job.pp, job.dp, job.tp)
    pace = random.normal(1, 0.003, shape)
    for rank, factor in job.slow_ranks.items():
        pace.flat[rank] *= factor
    for stage, factor in job.slow_stages.items():
        pace[stage] *= factor
    clock: Times = np.full(shape, start * 10**9)

    def about(nanoseconds: float | NDArray[np.float64], spread: float = 0.02) -> Times:
        return (nanoseconds * random.lognormal(0, spread, shape)).astype(np.int64)

    def work(kind: str, name: str, duration: Times, way: str | None = None) -> Operation:
        nonlocal clock
        begin = clock + about(150 * _US, 0.3)
        end = begin + duration
        if way:
            end += begin.max(_AXES[way], keepdims=True) - begin
        clock = end
        return Operation(kind, name, way, begin.ravel().tolist(), (end - begin).ravel().tolist())

    def all_reduce(way: str, nanoseconds: int) -> Iterator[Operation]:
        if len(job.group(way, 0)) > 1:
            name = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL"
            yield work("allreduce", name, about(nanoseconds, 0.002), way)

    for step in range(100, 100 + job.steps):
        begun = clock
        yield work("memory", "Memcpy HtoD (Pinned -> Device)", about(800 * _US))
        clock = clock + about(5 * _MS, 0.05)  # the data loader
        if job.pp > 1:
            yield work("recv", "ncclDevKernel_SendRecv", about(6 * _MS), "pp")
        for _ in range(job.layers):
            for name, milliseconds in _LAYER:
                yield work("compute", name, about(milliseconds * _MS * pace))
            yield from all_reduce("tp", 2 * _MS)
        before = clock
        yield from all_reduce("dp", 14 * _MS)
        after, clock = clock, before  # gradients are summed while the last ones are computed
        yield work("compute", "sm90_gemm_bf16_wgrad", about(8 * _MS * pace))
        clock = np.maximum(clock, after)
        yield from all_reduce("world", 300 * _US)
        yield work("compute", "void adam_kernel<float>(Params)", about(4 * _MS * pace))
        clock = clock + about(200 * _US)
        lengths = (clock - begun).ravel().tolist()
        yield Operation("step", str(step), None, begun.ravel().tolist(), lengths)


def write_traces(folder: Path, job: Training, start: int = 1_750_000_000) -> None:
    """Write a Kineto trace for each rank."""
    folder.mkdir(parents=True, exist_ok=True)
    operations = list(simulate(job, start))
    for rank in range(job.ranks):
        header = {
            "schemaVersion": 1,
            "traceName": "synthetic",
            "distributedInfo": {"backend": "nccl", "rank": rank, "world_size": job.ranks},
            "distributed_args": job.distributed_args,
        }
        events = ",\n".join(_events(job, rank, operations))
        text = f'{json.dumps(header)[:-1]}, "traceEvents": [\n{events}\n]}}\n'
        (folder / f"rank-{rank}.json").write_text(text)


def _events(job: Training, rank: int, operations: list[Operation]) -> Iterator[str]:
    def event(category: str, name: str, start: int, duration: int, arguments: str) -> str:
        times = f'"ts":{start // _US}.{start % _US:03},"dur":{duration / _US:.3f}'
        return f'{{"ph":"X","cat":"{category}","name":"{name}",{times},"args":{{{arguments}}}}}'

    for number, (kind, name, way, starts, durations) in enumerate(operations):
        start, duration, arguments = starts[rank], durations[rank], f'"correlation":{number}'
        if kind == "step":
            yield event("user_annotation", f"ProfilerStep#{name}", start, duration, "")
            continue
        is_copy = kind == "memory"
        call = "cudaMemcpyAsync" if is_copy else "cudaLaunchKernel"
        yield event("cuda_runtime", call, start - 20 * _US, 4 * _US + duration % 5000, arguments)
        if way:
            group = job.group(way, rank)
            arguments += (
                f',"Collective name":"{kind}","Process Group Name":"{way}{group[0]}"'
                f',"Group size":{len(group)}'
            )
        yield event("gpu_memcpy" if is_copy else "kernel", name, start, duration, arguments)
