"""Synthetic samples of a machine that grows, fills, breaks and is mended."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

STEP = timedelta(minutes=5)
_HOUR, _DAY = 12, 288  # in samples
_CORES_A_NODE = 64

Values = NDArray[np.float64]


def simulate(end: datetime, days: int = 4 * 365, seed: int = 7) -> pl.DataFrame:
    rng, count = np.random.default_rng(seed), days * _DAY
    end -= (end - datetime.min) % STEP
    time = pl.datetime_range(end - (count - 1) * STEP, end, STEP, eager=True)
    age = np.linspace(0, 1, count)

    def drift(samples: int) -> Values:
        """Noise of unit size that takes about this long to change."""
        spectrum = np.fft.rfft(rng.normal(size=count))
        noise = np.fft.irfft(spectrum / (1 + (np.fft.rfftfreq(count) * samples * 6) ** 2), count)
        scaled: Values = noise / noise.std()
        return scaled

    nodes = np.where(age < 0.45, 480, 720)
    offline = np.round(np.exp(1.8 + 0.7 * drift(2 * _DAY)))
    open_share = np.ones(count)
    # Maintenance twice a year, with the queue drained before it. Faults come unannounced.
    for start in range(count - 50 * _DAY, _DAY, -182 * _DAY):
        open_share[start - _DAY : start] = np.linspace(1, 0, _DAY) ** 0.6
        offline[start : start + 14 * _HOUR] = nodes[start]
    for start in [*rng.integers(0, count - 6 * _DAY, days // 45), count - 4 * _DAY]:
        offline[start : start + rng.integers(_HOUR, 9 * _HOUR)] += rng.choice([40, 80, 240])
    offline = np.minimum(offline, nodes)

    hour = time.dt.hour().to_numpy() + time.dt.minute().to_numpy() / 60
    daytime = np.sin((hour - 9) / 24 * 2 * np.pi)
    weekly = np.cos((time.dt.weekday().to_numpy() + hour / 24 - 4) / 7 * 2 * np.pi)
    holidays = np.exp(-(((time.dt.ordinal_day().to_numpy() - 222) / 16.0) ** 2))
    # Demand takes some months to grow into the new nodes.
    growth = 0.66 + 0.3 * age - np.where(age < 0.45, 0, 0.1 + 0.2 * np.exp((0.45 - age) * 12))
    demand = growth + 0.09 * daytime + 0.05 * weekly - 0.16 * holidays
    demand += 0.04 * drift(8 * _DAY) + 0.025 * drift(3 * _HOUR) + 0.012 * drift(2)
    busy = np.clip(demand - 0.75 * np.logaddexp(0, 18 * (demand - 0.9)) / 18, 0.02, 1) * open_share
    running = np.round((nodes - offline) * busy)
    used = np.round(running * _CORES_A_NODE * np.clip(0.88 + 0.02 * drift(_HOUR), 0, 1))
    waiting = 900 * np.logaddexp(0, 9 * (demand - running / nodes * 0.9 - 0.12)) / 9 + 25
    gpus = np.where(age < 0.45, 64, 192)
    gpu_share = np.clip(0.2 + 0.2 * age + 0.045 * (daytime + drift(_DAY) + drift(_HOUR) / 2), 0, 1)

    counts = {
        "jobs_running": used / (70 + 6 * drift(6 * _HOUR)),
        "jobs_queued": waiting * np.exp(0.22 * drift(8 * _HOUR) + 0.04 * drift(3)),
        "jobs_held": np.exp(2.6 + 0.5 * drift(_DAY)),
        "jobs_exiting": rng.poisson(running / 300),
        "nodes_running": running,
        "nodes_offline": offline,
        "nodes_total": nodes,
        "cpu_used": used,
        "cpu_total": nodes * _CORES_A_NODE,
        "gpu_used": gpus * gpu_share * open_share * (1 - offline / nodes),
        "gpu_total": gpus,
        "power_kw": 0.14 * (nodes - offline) + used * 0.0075 + 20,
    }
    logged = np.ones(count, dtype=bool)
    for start in rng.integers(0, count - 10 * _DAY, days // 180):
        logged[start : start + rng.integers(2 * _HOUR, 5 * _DAY)] = False
    samples = pl.DataFrame({key: np.round(values).astype(int) for key, values in counts.items()})
    return samples.insert_column(0, time.alias("time")).filter(pl.Series(logged))
