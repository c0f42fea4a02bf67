"""The shapes of work that loops are compared on. Add rows, but never drop one for a bad result."""

import statistics
from dataclasses import dataclass
from functools import cache

import measure
from measure import Loop, Rig
from pools import SERIAL


@dataclass(frozen=True)
class Row:
    processes: int
    microseconds: int  # A loop's serial cost.
    body: str = "compute"
    serial_us: int = 0  # If it is bursty: the serial phase after each loop.
    is_uneven: bool = False  # One process has as many loops to run as all the rest, and one more.
    most_offload: float | None = None  # WS_OFFLOAD's target, in times the best peer's time.
    least_over_gomp: float | None = None

    @property
    def shape(self) -> str:
        return ("bursty" if self.serial_us else "uneven" if self.is_uneven
                else "" if self.body == "compute" else self.body)

    @property
    def key(self) -> str:
        return f"{self.processes}x{self.microseconds}-{self.shape}".rstrip("-")

    def __str__(self) -> str:
        us = self.microseconds
        cost = f"{us} µs" if us < 1000 else f"{us // 1000} ms"
        return f"{self.processes} × {cost} {self.shape}".rstrip()


ROWS = (
    Row(1, 2), Row(1, 25), Row(1, 250, most_offload=1.3), Row(1, 5000, most_offload=1.3),
    Row(1, 50000), Row(1, 20000, "triad"), Row(1, 50, "stencil"), Row(1, 250, "triangular"),
    Row(1, 250, "spiky"), Row(1, 25, "reduction"),
    Row(1, 25, serial_us=25), Row(1, 250, serial_us=1000),
    Row(2, 25), Row(2, 5000), Row(2, 50, "stencil"), Row(2, 20000, "triad"),
    Row(2, 250, serial_us=250), Row(2, 250, is_uneven=True),
    Row(4, 25, most_offload=1.4, least_over_gomp=5),
    Row(4, 250, most_offload=1.4, least_over_gomp=5),
    Row(4, 250, "triangular"), Row(4, 25, "reduction"),
    Row(4, 250, serial_us=250), Row(4, 5000, is_uneven=True),
    Row(16, 2), Row(16, 5000), Row(16, 250, serial_us=250), Row(16, 25, is_uneven=True),
)


@cache
def items_costing(rig: Rig, microseconds: float, body: str = "compute") -> int:
    """Memory-bound bodies cost more per item as they grow, so it closes in on the size."""
    if body == "compute" and microseconds != 250:
        return round(items_costing(rig, 250) * microseconds / 250)
    items = 10000
    for _ in range(3):
        took = statistics.median(
            measure.microseconds_per_loop(rig, SERIAL, Loop(items, body), 0.05) for _ in range(3))
        items = round(items * microseconds / took)
    return items


def loop_of(rig: Rig, row: Row) -> Loop:
    return Loop(items_costing(rig, row.microseconds, row.body), row.body,
                items_costing(rig, row.serial_us))
