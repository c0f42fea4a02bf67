"""Lambdas on borrowed seats: their small costs, their shares, and their speed with no daemon."""

from dataclasses import replace

import costs
import measure
import sharing
from measure import Loop, Pool, Rig
from pools import GOMP, LOCAL, SERIAL, TBB, WSD
from report import report
from rows import items_costing

ALONE = replace(LOCAL, name="lambdas with no daemon",
                environment=(("WSD_SOCKET", "/nonexistent/socket"),))


def report_small(rig: Rig, rounds: int) -> list[bool]:
    short = costs.time_pools(rig, (LOCAL, SERIAL), Loop(items_costing(rig, 2)), 2 * rounds + 1)
    empty = costs.time_pools(rig, (LOCAL, TBB), Loop(1, "empty"), 2 * rounds + 1)
    return [costs.report_pair("2 µs", short, LOCAL, SERIAL, most=1.1),
            costs.report_pair("one empty index", empty, LOCAL, TBB, most=1),
            costs.report_system_calls(rig, LOCAL, rounds)]


def report_written(rig: Rig, rounds: int) -> list[bool]:
    times = costs.time_pools(rig, (LOCAL, GOMP), Loop(2**27, "refill"), 2 * rounds + 1, 0,
                             lambda tally: tally.first_ns / 1e6)
    return [costs.report_pair("the first pass over a GiB that the program has written", times,
                              LOCAL, GOMP, "ms", most=1.05)]


def report_urgent(rig: Rig, rounds: int) -> list[bool]:
    urgent, batch = (replace(LOCAL, environment=(("WSD_PRIORITY", priority),))
                     for priority in ("urgent", "batch"))
    return sharing.report_urgent(rig, rounds, (urgent, batch))


def lesser_share(rig: Rig, other: Pool, microseconds: int) -> float:
    """Of all the loops that a borrower and one other process run, the part of the slower."""
    loop = Loop(items_costing(rig, microseconds))
    rates = [tally.rate for tally in measure.run(rig, [(LOCAL, loop), (other, loop)], 1)[0]]
    return min(rates) / sum(rates)


def report_shares(rig: Rig, rounds: int) -> list[bool]:
    return [report(f"{us} µs, a borrower and {what}: the lesser share of the pool",
                   [lesser_share(rig, other, us) for _ in range(rounds)], least=0.45)
            for other, what in ((LOCAL, "another"), (WSD, "a module's client"))
            for us in (250, 5000, 50000)]


def report_alone(rig: Rig, rounds: int) -> list[bool]:
    return [costs.report_pair(f"{us} µs", costs.time_pools(
        rig, (ALONE, LOCAL), Loop(items_costing(rig, us)), 2 * rounds + 1), ALONE, LOCAL, most=1.25)
        for us in (25, 250, 5000)]


CASES = {"local-small": report_small, "local-written": report_written,
         "local-urgent": report_urgent, "local-shares": report_shares, "no-daemon": report_alone}
