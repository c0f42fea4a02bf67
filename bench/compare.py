"""Compares wsd with the per-process pools. docs/performance.md describes the method."""

import argparse
import math
import os
import random
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import measure
from measure import Pool, Rig

BOUND = (("OMP_PROC_BIND", "true"),)
SERIAL = Pool("serial", "run_serial", is_peer=False)
GOMP = Pool("libgomp", "run_gomp")
WSD = Pool("wsd", "run_wsd", is_peer=False)
OFFLOAD = Pool("wsd, WS_OFFLOAD", "run_wsd", "offload", is_peer=False)
POOLS = (
    SERIAL,
    GOMP,
    Pool("libgomp, passive", "run_gomp", environment=(("OMP_WAIT_POLICY", "passive"),)),
    Pool("libgomp, bound", "run_gomp", environment=BOUND),
    Pool("LLVM OpenMP", "run_llvm"),
    Pool("LLVM OpenMP, bound", "run_llvm", environment=BOUND),
    Pool("oneTBB, auto", "run_tbb", "auto"),
    Pool("oneTBB, static", "run_tbb", "static"),
    Pool("pthreadpool, 1 tile", "run_pthreadpool", "1"),
    Pool("pthreadpool, 8 tiles", "run_pthreadpool", "8"),
    WSD,
    OFFLOAD,
)

IDLE_S = 10


@dataclass(frozen=True)
class Case:
    """A loop's serial cost, how many processes run it, and what wsd should reach."""

    microseconds: int
    processes: int
    # The most times the fastest peer's time, by default and with WS_OFFLOAD.
    most: float | None = None
    most_offload: float | None = None
    # The least times default libgomp's throughput.
    least_over_gomp: float | None = None

    def __str__(self) -> str:
        return f"{self.processes} × {self.microseconds} µs"


CASES = (
    Case(2, 1),
    Case(25, 1, 1.2),
    Case(250, 1, 1.2, 1.3),
    Case(5000, 1, 1.2, 1.3),
    Case(25, 4, 1.2, 1.4, 5),
    Case(250, 4, 1.2, 1.4, 5),
)

Times = dict[Pool, list[float]]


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


def report_case(case: Case, times: Times) -> list[bool]:
    fastest = min((pool for pool in POOLS if pool.is_peer),
                  key=lambda pool: statistics.median(times[pool]))
    results = []
    for pool, most in ((WSD, case.most), (OFFLOAD, case.most_offload)):
        results.append(report(f"{case}: time of {pool.name} / {fastest.name}",
                              ratios(times[pool], times[fastest]), most=most))
        if case.least_over_gomp:
            results.append(report(f"{case}: throughput of {pool.name} / {GOMP.name}",
                                  ratios(times[GOMP], times[pool]), least=case.least_over_gomp))
    return results


def report_costs(rig: Rig, items: int) -> list[bool]:
    results = []
    counts = [measure.system_calls_per_100_loops(rig, WSD, items) for _ in range(6)]
    calls = [count for count in counts if count is not None]
    if calls == counts:
        results.append(report("system calls per 100 loops of 25 µs", calls, most=1))
    else:
        print("| system calls | not measured: needs perf, and root | | ≤ 1 | |")
    cpu_ms, resident_mib = measure.idle_cost(rig, WSD, items, IDLE_S)
    results.append(report(f"ms of CPU in {IDLE_S} s idle, one run", [cpu_ms], most=0))
    results.append(report("MiB resident when idle, one run", [resident_mib], most=10))
    return results


def print_medians(times: dict[Case, Times]) -> None:
    print("\nµs per loop over all processes (processes × serial cost), medians:\n")
    print("| pool |", " | ".join(map(str, times)), "|")
    print("|---|" + "--:|" * len(times))
    for pool in POOLS:
        cells = (f"{statistics.median(row[pool]):.1f}" for row in times.values())
        print(f"| {pool.name} |", " | ".join(cells), "|")


def run_rounds(rig: Rig, case: Case, items: int, rounds: int, seconds: float) -> Times:
    """Every pool once a round, in an order of that round's own, so that drift hits all alike."""
    times: Times = {pool: [] for pool in POOLS}
    order = random.Random(0)
    print(f"{case}, {items} items ", end="", file=sys.stderr, flush=True)
    for _ in range(rounds):
        for pool in order.sample(POOLS, len(POOLS)):
            times[pool].append(
                measure.microseconds_per_loop(rig, pool, items, case.processes, seconds))
        print(".", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    return times


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=15, help="at least 6 (default: 15)")
    parser.add_argument("--seconds", type=float, default=0.2, help="per run (default: 0.2)")
    parser.add_argument("--case", action="append", help="only this one; may be repeated",
                        choices=[f"{case.processes}x{case.microseconds}" for case in CASES])
    arguments = parser.parse_args()
    if arguments.rounds < 6:
        parser.error("a 95% interval needs at least 6 rounds")
    if not 0 < arguments.seconds <= 3600:
        parser.error("--seconds must be above 0, and at most 3600")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    cases = [case for case in CASES
             if not arguments.case or f"{case.processes}x{case.microseconds}" in arguments.case]
    with measure.start_rig(arguments.prefix) as rig:
        sample = 10000
        items_per_us = sample / statistics.median(
            measure.microseconds_per_loop(rig, SERIAL, sample, 1, 0.2) for _ in range(5))
        times = {case: run_rounds(rig, case, round(case.microseconds * items_per_us),
                                  arguments.rounds, arguments.seconds) for case in cases}

        print(f"\n{len(os.sched_getaffinity(0))} CPUs, {arguments.rounds} rounds")
        print_medians(times)
        print("\n| measure | median | 95% interval | target | |\n|---|--:|--:|--:|---|")
        results = [met for case in cases for met in report_case(case, times[case])]
        if not arguments.case:
            results += report_costs(rig, round(25 * items_per_us))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
