"""Back-to-back parallel loops, from one process and from several."""

import random
import statistics
import sys
from dataclasses import dataclass

import measure
from measure import Pool, Rig
from report import HEADING, ratios, report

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

    @property
    def key(self) -> str:
        return f"{self.processes}x{self.microseconds}"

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


def calibrate(rig: Rig) -> float:
    """How many items make a microsecond of serial work."""
    sample = 10000
    return sample / statistics.median(
        measure.microseconds_per_loop(rig, SERIAL, sample, 1, 0.2) for _ in range(5))


def compare(rig: Rig, cases: list[Case], rounds: int, seconds: float) -> list[bool]:
    items_per_us = calibrate(rig)
    times = {case: run_rounds(rig, case, round(case.microseconds * items_per_us), rounds, seconds)
             for case in cases}
    print_medians(times)
    print(HEADING)
    results = [met for case in cases for met in report_case(case, times[case])]
    if len(cases) == len(CASES):
        results += report_costs(rig, round(25 * items_per_us))
    return results
