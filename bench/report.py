"""Medians of paired ratios, their intervals, and verdicts on targets."""

import math
import statistics

HEADING = "\n| measure | median | 95% interval | target | |\n|---|--:|--:|--:|---|"

# An interval that is this close to its median on both sides may cross the target.
NARROW = 0.05


def median_interval(values: list[float]) -> tuple[float, float]:
    """The order statistics that hold the median with at least 95% confidence, given 6 values."""
    count = len(values)
    outside = 0
    while sum(math.comb(count, i) for i in range(outside + 2)) <= 0.025 * 2**count:
        outside += 1
    ordered = sorted(values)
    return ordered[outside], ordered[-1 - outside]


def figure(value: float, digits: int = 4) -> str:
    """Rounded to that many digits, with no exponent."""
    return f"{float(f'{value:.{digits}g}'):.10g}"


def judge(values: list[float], most: float | None = None,
          least: float | None = None) -> tuple[str, str]:
    """The cells for the median and its interval, and the verdict on the target if there is one."""
    median = statistics.median(values)
    low, high = median_interval(values)
    cells = f"{median:.2f} | {low:.2f} to {high:.2f}"
    if most is None and least is None:
        return cells, ""

    def meets(value: float) -> bool:
        return (most is None or value <= most) and (least is None or value >= least)

    is_narrow = max(high - median, median - low) <= NARROW * median
    is_sure = is_narrow or (meets(low) and meets(high))
    return cells, "MISSED" if not meets(median) else "met" if is_sure else "inconclusive"


def report(what: str, values: list[float], most: float | None = None,
           least: float | None = None) -> bool:
    """Prints a row. Returns False if the target is missed."""
    cells, verdict = judge(values, most, least)
    target = f"≤ {most:g}" if most is not None else f"≥ {least:g}" if least is not None else "none"
    print(f"| {what} | {cells} | {target} | {verdict} |", flush=True)
    return verdict != "MISSED"


def ratios(numerators: list[float], denominators: list[float]) -> list[float]:
    return [a / b for a, b in zip(numerators, denominators, strict=True)]
