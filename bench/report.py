"""Medians of paired ratios, their intervals, and verdicts on targets."""

import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

HEADING = "\n| measure | median | 95% interval | rounds | target | |\n|---|--:|--:|--:|--:|---|"

# An interval that is this close to its median on both sides may cross the target.
NARROW = 0.05
RESAMPLINGS = 1000

MET, MISSED, INCONCLUSIVE = "met", "MISSED", "inconclusive"

Round = TypeVar("Round")


@dataclass(frozen=True)
class Target:
    """The range in which a figure should lie. `Target()` is no target."""

    most: float = math.inf
    least: float = -math.inf

    def __bool__(self) -> bool:
        return self != Target()

    def __contains__(self, value: float) -> bool:
        return self.least <= value <= self.most

    def __str__(self) -> str:
        bounds = (("≥", self.least), ("≤", self.most))
        return ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if math.isfinite(bound))


@dataclass(frozen=True)
class Estimate:
    """A median, and an interval that holds the true one with 95% confidence."""

    median: float
    low: float
    high: float
    rounds: int

    def is_within(self, part: float) -> bool:
        return max(self.high - self.median, self.median - self.low) <= part * abs(self.median)

    def verdict(self, target: Target) -> str:
        if not target:
            return ""
        if self.median not in target:
            return MISSED
        is_sure = self.is_within(NARROW) or (self.low in target and self.high in target)
        return MET if is_sure else INCONCLUSIVE

    def cells(self, target: Target) -> str:
        return (f"{self.median:.2f} | {self.low:.2f} to {self.high:.2f} | {self.rounds} | {target} "
                f"| {self.verdict(target)}")


def estimate(values: Sequence[float]) -> Estimate:
    """The interval is of order statistics, so it assumes no distribution. It needs 6 values."""
    count = len(values)
    outside, chances = 0, 1 + count
    while 40 * chances <= 2**count:
        outside += 1
        chances += math.comb(count, outside + 1)
    ordered = sorted(values)
    return Estimate(statistics.median(values), ordered[outside], ordered[-1 - outside], count)


def estimate_of(statistic: Callable[[Sequence[Sequence[Round]]], float],
                rows: Sequence[Sequence[Round]]) -> Estimate:
    """For a figure that is made from many rounds. The interval is from resampling each row's."""
    draw = random.Random(0)
    values = sorted(statistic([draw.choices(row, k=len(row)) for row in rows])
                    for _ in range(RESAMPLINGS))
    tail = RESAMPLINGS // 40
    return Estimate(statistic(rows), values[tail], values[-1 - tail], min(map(len, rows)))


def estimate_mean(rows: Sequence[Sequence[float]]) -> Estimate:
    """The geometric mean of the rows' medians."""
    return estimate_of(lambda drawn: statistics.geometric_mean(map(statistics.median, drawn)), rows)


def figure(value: float, digits: int = 3) -> str:
    """Rounded to that many digits, with no exponent."""
    return f"{float(f'{value:.{digits}g}'):.10g}"


def report(what: str, result: Estimate, target: Target = Target()) -> str:
    """Prints a row of the table that HEADING begins, and returns its verdict."""
    print(f"| {what} | {result.cells(target)} |", flush=True)
    return result.verdict(target)


def skip(what: str, why: str) -> list[str]:
    print(f"| {what} | skipped: {why} | | | | |", flush=True)
    return []
