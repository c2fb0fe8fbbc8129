"""What all sections share: the clock, the data, and the form of a result."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import fedlab_kit as fk
from fedlab_kit.data import Dataset

Row = dict[str, Any]  # one line of a table, by column heading
CORES = 2
RANDAUGMENT = {"num_ops": 3, "magnitude": 19}  # FedCL's, for the kit and the peers alike at any scale


@cache
def cifar10() -> Dataset:
    return fk.data.load("cifar10")


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Wall-clock seconds, and what the work returned."""
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def fastest(work: Callable[[], Any], repeats: int) -> float:
    """The best of several times: whatever else the machine does can only add to one."""
    return min(timed(work)[0] for _ in range(repeats))


def verdict(target: str, met: bool) -> Row:
    return {"Target": target, "Verdict": "met" if met else "**missed**"}


def speed_up(ours: float, theirs: float, target: float) -> Row:
    return {"Speed-up": theirs / ours, **verdict(f"{target:g}x", theirs / ours >= target)}
