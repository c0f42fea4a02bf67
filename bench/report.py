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


def figure(value: float, digits: int = 4) -> str:
    """Rounded to that many digits, with no exponent."""
    return f"{float(f'{value:.{digits}g}'):.10g}"


def judge(values: list[float], most: float | None = None,
          least: float | None = None) -> tuple[str, str]:
    """The cells for the median and its interval; and MISSED if all of that is beyond the target."""
    low, high = median_interval(values)
    verdict = ""
    if most is not None:
        verdict = "met" if high <= most else "MISSED" if low > most else "within noise"
    elif least is not None:
        verdict = "met" if low >= least else "MISSED" if high < least else "within noise"
    return f"{statistics.median(values):.2f} | {low:.2f} to {high:.2f}", verdict


def report(what: str, values: list[float], most: float | None = None,
           least: float | None = None) -> bool:
    """Prints a row. Returns False if the target is missed."""
    cells, verdict = judge(values, most, least)
    target = f"≤ {most:g}" if most is not None else f"≥ {least:g}" if least is not None else "none"
    print(f"| {what} | {cells} | {target} | {verdict} |", flush=True)
    return verdict != "MISSED"


def ratios(numerators: list[float], denominators: list[float]) -> list[float]:
    return [a / b for a, b in zip(numerators, denominators, strict=True)]
