"""What one pool can do for many processes: put urgent work first, be fair, ignore the idle."""

import random
import resource
import statistics
import sys
from contextlib import ExitStack
from dataclasses import replace

import loops
import measure
from loops import OFFLOAD, WSD
from measure import Pool, Rig
from report import HEADING, ratios, report

KEYS = ("urgent", "equal", "idle")

URGENT_US, PERIOD_US = 250, 2000
BACKGROUND_US, BACKGROUND_PROCESSES = 5000, 4
LEAST_KEPT = 0.8

# The urgent process's pool, and that of the background. One thread per process counts as a peer.
Pair = tuple[Pool, Pool]
OURS = (replace(WSD, variant="urgent"), replace(WSD, variant="batch"))
PEERS = tuple((pool, replace(pool, niceness=niceness))
              for pool in loops.POOLS if pool.program != WSD.program for niceness in (0, 19))


def name_of(pair: Pair) -> str:
    return pair[0].name + (", background at nice 19" if pair[1].niceness else "")


def run_urgent(rig: Rig, pair: Pair, items_per_us: float) -> tuple[float, float]:
    """The urgent loops' p99, and how much of its throughput the background keeps beside them."""
    items = round(BACKGROUND_US * items_per_us)
    alone = sum(measure.throughputs(rig, pair[1], items, BACKGROUND_PROCESSES, 0.5))
    with ExitStack() as stack:
        urgent = stack.enter_context(
            measure.start_runner(rig, pair[0], round(URGENT_US * items_per_us), PERIOD_US))
        background = [stack.enter_context(measure.start_runner(rig, pair[1], items))
                      for _ in range(BACKGROUND_PROCESSES)]
        measure.release([urgent, *background], 1)
        p99 = measure.read_result(urgent)[1]
        beside = sum(map(measure.loops_per_second, background))
    return p99, beside / alone


def compare_urgent(rig: Rig, items_per_us: float, rounds: int) -> list[bool]:
    pairs = (*PEERS, OURS)
    p99s: dict[Pair, list[float]] = {pair: [] for pair in pairs}
    kept: dict[Pair, list[float]] = {pair: [] for pair in pairs}
    order = random.Random(0)
    for _ in range(rounds):
        for pair in order.sample(pairs, len(pairs)):
            p99, part = run_urgent(rig, pair, items_per_us)
            p99s[pair].append(p99)
            kept[pair].append(part)
        print(".", end="", file=sys.stderr, flush=True)

    print("\n| pool | urgent p99, µs | throughput that the background keeps |\n|---|--:|--:|")
    for pair in pairs:
        print(f"| {name_of(pair)} | {statistics.median(p99s[pair]):.0f} "
              f"| {statistics.median(kept[pair]):.0%} |")
    best = min((pair for pair in PEERS if statistics.median(kept[pair]) >= LEAST_KEPT),
               key=lambda pair: statistics.median(p99s[pair]))
    print(HEADING)
    return [report("throughput that WS_BATCH keeps", kept[OURS], least=LEAST_KEPT),
            report(f"urgent p99 of wsd / {name_of(best)}", ratios(p99s[OURS], p99s[best]),
                   most=0.8)]


def report_equal(rig: Rig, items_per_us: float, rounds: int) -> list[bool]:
    results = []
    for microseconds in (25, 250, 5000):
        runs = [measure.throughputs(rig, WSD, round(microseconds * items_per_us), 8, 1)
                for _ in range(rounds)]
        worst = [max(abs(each / statistics.mean(run) - 1) for each in run) for run in runs]
        results.append(report(f"8 × {microseconds} µs: the furthest client from the mean", worst,
                              most=0.1))
    return results


def report_idle(rig: Rig, items_per_us: float, rounds: int) -> list[bool]:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    items = round(25 * items_per_us)
    slowdowns: dict[Pool, list[float]] = {WSD: [], OFFLOAD: []}
    for _ in range(2 * rounds + 1):
        alone = [measure.microseconds_per_loop(rig, pool, items, 1, 0.3) for pool in slowdowns]
        with measure.start_runner(rig, replace(WSD, variant="crowd"), items):
            for pool, time in zip(slowdowns, alone):
                slowdowns[pool].append(
                    measure.microseconds_per_loop(rig, pool, items, 1, 0.3) / time)
        measure.await_quiet(rig)
    return [report(f"25 µs, {pool.name}: time beside 500 idle clients / alone", values, most=1.05)
            for pool, values in slowdowns.items()]


def compare(rig: Rig, keys: list[str], rounds: int) -> list[bool]:
    items_per_us = loops.calibrate(rig)
    if "urgent" not in keys:
        print(HEADING)
    parts = dict(zip(KEYS, (compare_urgent, report_equal, report_idle)))
    return [met for key in keys for met in parts[key](rig, items_per_us, rounds)]
