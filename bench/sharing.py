"""What one pool can do for many processes: put urgent work first, be fair, ignore the idle."""

import random
import resource
import statistics
from dataclasses import replace

import measure
import pools
from measure import Loop, Pool, Rig
from pools import OFFLOAD, WSD
from report import ratios, report
from rows import items_costing

URGENT_US, PERIOD_US = 250, 2000
BACKGROUND_US, BACKGROUND_PROCESSES = 5000, 4
LEAST_KEPT = 0.8

# The urgent process's pool, and that of the background.
Pair = tuple[Pool, Pool]
OURS = (replace(WSD, variant="urgent"), replace(WSD, variant="batch"))
PEERS = tuple((pool, replace(pool, niceness=niceness))
              for pool in pools.PEERS for niceness in (0, 19))


def run_urgent(rig: Rig, pair: Pair) -> tuple[float, float]:
    """The urgent loops' p99, and how much of its throughput the background keeps beside them."""
    loop = Loop(items_costing(rig, BACKGROUND_US))
    alone = sum(measure.rates(rig, pair[1], loop, BACKGROUND_PROCESSES, 0.2))
    plays = [(pair[0], Loop(items_costing(rig, URGENT_US), period_us=PERIOD_US))]
    urgent, *background = measure.run(rig, plays + [(pair[1], loop)] * BACKGROUND_PROCESSES, 0.6)[0]
    return urgent.p99_ns / 1e3, sum(tally.rate for tally in background) / alone


def report_urgent(rig: Rig, rounds: int, ours: Pair = OURS) -> list[bool]:
    pairs = [*PEERS, ours]
    p99s: dict[Pair, list[float]] = {pair: [] for pair in pairs}
    kept: dict[Pair, list[float]] = {pair: [] for pair in pairs}
    order = random.Random(0)
    for done in range(2 * rounds + 1):
        if done == 2:  # Those whose better run is this far behind are out of the race.
            least = min(max(p99s[pair]) for pair in PEERS)
            pairs = [pair for pair in pairs if pair == ours or min(p99s[pair]) <= 2 * least]
        for pair in order.sample(pairs, len(pairs)):
            p99, part = run_urgent(rig, pair)
            p99s[pair].append(p99)
            kept[pair].append(part)

    rivals = [pair for pair in PEERS if pair in pairs]
    best = min(rivals, key=lambda pair: (statistics.median(kept[pair]) < LEAST_KEPT,
                                         statistics.median(p99s[pair])))
    nice = ", background at nice 19" if best[1].niceness else ""
    title = (f"urgent p99 of {ours[0].name} ({statistics.median(p99s[ours]):.0f} µs) / "
             f"{best[0].name}{nice} ({statistics.median(p99s[best]):.0f} µs; "
             f"keeps {statistics.median(kept[best]):.0%})")
    return [report("throughput that WS_BATCH keeps", kept[ours], least=LEAST_KEPT),
            report(title, ratios(p99s[ours], p99s[best]), most=0.8)]


def furthest_from_mean(rig: Rig, pool: Pool, microseconds: int) -> float:
    rates = measure.rates(rig, pool, Loop(items_costing(rig, microseconds)), 8, 1)
    return max(abs(rate / statistics.mean(rates) - 1) for rate in rates)


def report_equal(rig: Rig, rounds: int) -> list[bool]:
    """Short loops stay on their callers, so plain processes show what the kernel makes of them."""
    verdicts = []
    for us in (25, 250, 5000):
        ours, plain = zip(*([furthest_from_mean(rig, pool, us) for pool in (WSD, pools.SERIAL)]
                            for _ in range(rounds)))
        verdicts += [report(f"8 × {us} µs: the furthest client from the mean", list(ours), 0.1),
                     report(f"8 × {us} µs: the same with one thread each", list(plain))]
    return verdicts


def report_idle(rig: Rig, rounds: int) -> list[bool]:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    loop = Loop(items_costing(rig, 25))
    slowdowns: dict[Pool, list[float]] = {WSD: [], OFFLOAD: []}
    for _ in range(rounds + 2):
        alone = [measure.microseconds_per_loop(rig, pool, loop, 0.3) for pool in slowdowns]
        with measure.start_runner(rig, replace(WSD, variant="crowd"), loop):
            for pool, time in zip(slowdowns, alone):
                slowdowns[pool].append(measure.microseconds_per_loop(rig, pool, loop, 0.3) / time)
        measure.await_quiet(rig)
    return [report(f"25 µs, {pool.name}: time beside 500 idle clients / alone", values, most=1.05)
            for pool, values in slowdowns.items()]


CASES: dict[str, measure.Case] = {
    "urgent": report_urgent, "equal": report_equal, "idle": report_idle}
