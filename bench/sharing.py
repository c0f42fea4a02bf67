"""What one pool can do for many processes: put urgent work first, be fair, ignore the idle."""

import statistics
from dataclasses import replace

import measure
from measure import CPUS, Loop, Pool, Rig
from pools import LOCAL, OURS, PEERS, WSD
from report import Target, estimate, report
from rounds import Effort, Goal, Race, collect
from rows import KEPT, P99, Urgent, items_costing


def report_urgent(rig: Rig, effort: Effort) -> list[str]:
    row = Urgent(1, 250)
    race = Race(effort, [Goal(pool, PEERS, Target(0.7), P99) for pool in OURS],
                lambda pool: row.run(rig, pool, 0.6))
    return race.report(str(row), " µs") + [
        report(f"{pool.name}: the throughput that those batch processes keep",
               estimate([figures[KEPT] for figures in race.runs[pool].values()]),
               Target(least=row.LEAST_KEPT)) for pool in OURS]


def furthest_from_mean(rig: Rig, pools: list[Pool]) -> float:
    """The loops are long, since short ones stay on their callers, whose shares the kernel sets."""
    loop = Loop(items_costing(rig, 5000))
    rates = [tally.rate for tally in measure.run(rig, [(pool, loop) for pool in pools], 0.5)[0]]
    return max(abs(rate / statistics.mean(rates) - 1) for rate in rates)


def report_equal(rig: Rig, effort: Effort) -> list[str]:
    crowds = {f"{4 * CPUS} modules' clients": [WSD] * 4 * CPUS, "two borrowers": [LOCAL, LOCAL],
              "a borrower and a module's client": [LOCAL, WSD]}
    return collect(effort, {f"{name}: the furthest from an equal share": Target(0.1)
                            for name in crowds},
                   lambda: [furthest_from_mean(rig, pools) for pools in crowds.values()])


def report_idle_clients(rig: Rig, effort: Effort) -> list[str]:
    """A second daemon has the idle clients, so that they need not connect in every round."""
    loop = Loop(items_costing(rig, 25))
    beside = replace(WSD, name="a client beside 500 idle ones")
    with measure.start_rig(rig.prefix) as busy, \
            measure.start_runner(busy, replace(WSD, variant="crowd"), loop):
        race = Race(effort, [Goal(beside, (WSD,), Target(1.05))], lambda pool:
                    measure.microseconds_per_loop(busy if pool == beside else rig, pool, loop, 0.1))
    return race.report("25 µs", " µs")


CASES = {"urgent": report_urgent, "equal": report_equal, "idle-clients": report_idle_clients}
