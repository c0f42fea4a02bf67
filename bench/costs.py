"""What a loop costs beyond its work: when it is tiny, when all is cold, and when there is none."""

import random
import statistics
from collections.abc import Callable

import measure
from measure import Loop, Pool, Rig, Tally
from pools import DEFAULTS, OFFLOAD, SERIAL, TBB, WSD
from report import figure, ratios, report
from rows import items_costing

ECHO = Pool("a socket's echo", "run_echo")
IDLE_S = 10


def time_pools(rig: Rig, pools: tuple[Pool, ...], loop: Loop, rounds: int, seconds: float = 0.1,
               read: Callable[[Tally], float] = lambda tally: 1e6 / tally.rate
               ) -> dict[Pool, list[float]]:
    times: dict[Pool, list[float]] = {pool: [] for pool in pools}
    order = random.Random(0)
    for _ in range(rounds):
        for pool in order.sample(pools, len(pools)):
            times[pool].append(read(measure.run(rig, [(pool, loop)], seconds)[0][0]))
    return times


def report_pair(what: str, times: dict[Pool, list[float]], pool: Pool, other: Pool,
                unit: str = "µs", most: float | None = None, least: float | None = None) -> bool:
    names = (f"{each.name} ({figure(statistics.median(times[each]), 3)} {unit})"
             for each in (pool, other))
    return report(f"{what}: time of {' / '.join(names)}", ratios(times[pool], times[other]),
                  most, least)


def report_empty(rig: Rig, rounds: int) -> list[bool]:
    times = time_pools(rig, (WSD, OFFLOAD, TBB, ECHO), Loop(1, "empty"), 2 * rounds + 1)
    return [report_pair("one empty index", times, WSD, TBB, most=1),
            report_pair("a round trip", times, ECHO, OFFLOAD, least=3)]


def report_break_even(rig: Rig, rounds: int) -> list[bool]:
    return [report_pair(f"{us} µs", time_pools(rig, (WSD, SERIAL), Loop(items_costing(rig, us)),
                                               rounds), WSD, SERIAL) for us in (1, 2, 4, 8)]


def report_against_best(what: str, times: dict[Pool, list[float]], unit: str) -> bool:
    best = min((pool for pool in times if pool != WSD),
               key=lambda pool: statistics.median(times[pool]))
    return report_pair(what, times, WSD, best, unit)


def report_first(rig: Rig, rounds: int) -> list[bool]:
    pools = (WSD, SERIAL, *DEFAULTS)
    verdicts = [
        report_against_best(f"{us} µs, the first after 20 ms idle",
                            time_pools(rig, pools, Loop(items_costing(rig, us), period_us=20000),
                                       rounds, 0.2, lambda tally: tally.median_ns / 1e3), "µs")
        for us in (25, 250)]
    for body, what in (("fill", "a fresh GiB"), ("refill", "a GiB that the program has written")):
        times = time_pools(rig, (WSD, TBB, DEFAULTS[0]), Loop(2**27, body), rounds, 0,
                           lambda tally: tally.first_ns / 1e6)
        verdicts.append(report_against_best(f"the first pass over {what}", times, "ms"))
    return verdicts


def report_system_calls(rig: Rig, pool: Pool, rounds: int) -> bool:
    loop = Loop(items_costing(rig, 25))
    counts = [measure.system_calls_per_100_loops(rig, pool, loop) for _ in range(rounds)]
    calls = [count for count in counts if count is not None]
    if calls == counts:
        return report(f"{pool.name}: system calls per 100 loops of 25 µs", calls, most=1)
    print("| system calls | not measured: needs perf, and root | | ≤ 1 | |")
    return True


def report_quiet(rig: Rig, rounds: int) -> list[bool]:
    verdicts = [report_system_calls(rig, WSD, rounds)]
    with measure.start_rig(rig.prefix) as fresh:
        cpu_ms, resident_mib = measure.idle_cost(fresh, WSD, Loop(items_costing(rig, 25)), IDLE_S)
    return [*verdicts, report(f"ms of CPU in {IDLE_S} s idle, one run", [cpu_ms], most=0),
            report("MiB resident when idle, one run", [resident_mib], most=10)]


CASES = {"empty-loop": report_empty, "break-even": report_break_even, "first": report_first,
         "quiet": report_quiet}
