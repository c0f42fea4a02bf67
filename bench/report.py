"""Medians of paired ratios, their intervals, and verdicts on targets."""

import math
import statistics

HEADING = "\n| measure | median | 95% interval | target | |\n|---|--:|--:|--:|---|"


def median_interval(values: list[float]) -> tuple[float, float]:
    """The order statistics that hold the median with at least 95% confidence, given 6 values."""
    count = len(values)
    outside = 0
    while sum(math.comb(count, i) for i in range(outside + 2)) <= 0.025 * 2**count:
        outside += 1
    ordered = sorted(values)
    return ordered[outside], ordered[-1 - outside]


def report(what: str, values: list[float], most: float | None = None,
           least: float | None = None) -> bool:
    """Prints a row. Returns False if the whole interval is beyond the target."""
    low, high = median_interval(values)
    target, verdict = "none", ""
    if most is not None:
        target = f"≤ {most:g}"
        verdict = "met" if high <= most else "MISSED" if low > most else "within noise"
    elif least is not None:
        target = f"≥ {least:g}"
        verdict = "met" if low >= least else "MISSED" if high < least else "within noise"
    print(f"| {what} | {statistics.median(values):.2f} | {low:.2f} to {high:.2f} | {target} "
          f"| {verdict} |")
    return verdict != "MISSED"


def ratios(numerators: list[float], denominators: list[float]) -> list[float]:
    return [a / b for a, b in zip(numerators, denominators, strict=True)]
