"""Parallel loops of every shape, from one process and from several."""

import os
import random
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import chart
import measure
from measure import Loop, Pool, Rig
from pools import DEFAULTS, GOMP, LOCAL, OFFLOAD, PEERS, WSD
from report import HEADING, figure, judge, ratios, report
from rows import ROWS, Row, loop_of

OURS = (WSD, LOCAL)
MOST = 1.1
LEAST_MEANS = {"one process": 1, "several": 1.25}


@dataclass
class Runs:
    """Microseconds per loop over all processes, one for each round."""

    wall: list[float]
    cpu: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.wall)

    def __str__(self) -> str:
        return f"{figure(self.median)} ({figure(statistics.median(self.cpu))})"


Results = dict[Pool, Runs]


def run_once(rig: Rig, pool: Pool, row: Row, loop: Loop, seconds: float) -> tuple[float, float]:
    cpus = len(os.sched_getaffinity(0))
    # A process starts its clock when it next gets a CPU, so time spent waiting behind the others
    # is left out. The run is long enough for that to be a small part of it.
    seconds *= max(row.processes / cpus - 1, 1)
    seconds = max(seconds, 6e-6 * row.microseconds * row.processes / cpus)
    plays = [(pool, loop)] * row.processes
    if row.is_uneven:
        # Until the last has ended. One that has collapsed is cut short, and its end projected.
        each = max(round(1e6 * seconds * cpus / row.microseconds / (2 * row.processes - 1)), 1)
        quotas = [each * row.processes] + [each] * (row.processes - 1)
        tallies, daemon_ns = measure.run(rig, plays, 3 * seconds, quotas)
        wall = max(quota / tally.rate for quota, tally in zip(quotas, tallies)) * 1e6 / sum(quotas)
    else:
        tallies, daemon_ns = measure.run(rig, plays, seconds)
        wall = 1e6 / sum(tally.rate for tally in tallies)
    cpu_ns = daemon_ns + sum(tally.cpu_ns for tally in tallies)
    return wall, cpu_ns / 1e3 / sum(tally.loops for tally in tallies)


def run_rounds(rig: Rig, row: Row, rounds: int, seconds: float) -> Results:
    """Every pool once a round, in an order of that round's own, so that drift hits all alike."""
    pools = [*PEERS, WSD, LOCAL, *([OFFLOAD] if row.most_offload else [])]
    results = {pool: Runs([], []) for pool in pools}
    loop = loop_of(rig, row)
    order = random.Random(0)
    print(f"{row}, {loop.items} items ", end="", file=sys.stderr, flush=True)
    for _ in range(rounds):
        for pool in order.sample(pools, len(pools)):
            wall, cpu = run_once(rig, pool, row, loop, seconds)
            results[pool].wall.append(wall)
            results[pool].cpu.append(cpu)
        print(".", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    return results


def best_peer(results: Results) -> Pool:
    return min(PEERS, key=lambda pool: results[pool].median)


def report_rows(table: dict[Row, Results]) -> list[bool]:
    print("\nµs per loop over all processes, with the CPU time in brackets:\n")
    print("| row |", " | ".join(pool.name for pool in DEFAULTS),
          "| the best peer | its time |",
          *(f"{pool.name} | / best | 95% interval | ≤ {MOST} |" for pool in OURS))
    print("|---|" + "--:|" * len(DEFAULTS) + "---|--:|" + "--:|--:|--:|---|" * len(OURS))
    verdicts = []
    for row, results in table.items():
        best = best_peer(results)
        print(f"| {row} |", *(f"{figure(results[pool].median)} |" for pool in DEFAULTS),
              f"{best.name} | {results[best]} |", end="")
        for pool in OURS:
            # For shorter loops, borrowing.py holds lambdas to the time of one thread instead.
            most = MOST if pool == WSD or row.microseconds >= 25 else None
            cells, verdict = judge(ratios(results[pool].wall, results[best].wall), most=most)
            print(f" {results[pool]} | {cells} | {verdict} |", end="")
            verdicts.append(verdict != "MISSED")
        print()
    return verdicts


def report_extras(row: Row, results: Results) -> list[bool]:
    verdicts = []
    if row.most_offload:
        verdicts.append(report(f"{row}: time of {OFFLOAD.name} / the best peer",
                               ratios(results[OFFLOAD].wall, results[best_peer(results)].wall),
                               most=row.most_offload))
    for pool in (WSD, OFFLOAD) if row.least_over_gomp else ():
        verdicts.append(report(f"{row}: speed of {pool.name} / {GOMP.name}",
                               ratios(results[GOMP].wall, results[pool].wall),
                               least=row.least_over_gomp))
    return verdicts


def mean_speedups(table: dict[Row, Results], ours: Pool, peer: Pool, is_alone: bool) -> list[float]:
    """For each round, the geometric mean over the rows of one process, or else of several."""
    by_row = [ratios(results[peer].wall, results[ours].wall)
              for row, results in table.items() if (row.processes == 1) == is_alone]
    return list(map(statistics.geometric_mean, zip(*by_row)))


def report_means(table: dict[Row, Results]) -> list[bool]:
    print("\nThe geometric mean of wsd's speed / a peer's in one setting, with 95% intervals:\n")
    print("| peer |", *(f"{name} | | ≥ {least} |" for name, least in LEAST_MEANS.items()),
          *(f"lambdas, {name} | |" for name in LEAST_MEANS))
    print("|---|" + "--:|--:|---|" * len(LEAST_MEANS) + "--:|--:|" * len(LEAST_MEANS))
    verdicts = []
    for peer in PEERS:
        print(f"| {peer.name} |", end="")
        for is_alone, least in zip((True, False), LEAST_MEANS.values()):
            cells, verdict = judge(mean_speedups(table, WSD, peer, is_alone), least=least)
            print(f" {cells} | {verdict} |", end="")
            verdicts.append(verdict != "MISSED")
        print("", *(f"{judge(mean_speedups(table, LOCAL, peer, is_alone))[0]} |"
                    for is_alone in (True, False)))
    return verdicts


def compare(rig: Rig, rows: list[Row], rounds: int, seconds: float, chart_path: Path) -> list[bool]:
    table = {row: run_rounds(rig, row, rounds, seconds) for row in rows}
    verdicts = report_rows(table)
    if any(row.most_offload for row in rows):
        print(HEADING)
    verdicts += [met for row, results in table.items() for met in report_extras(row, results)]
    if len(rows) == len(ROWS):
        verdicts += report_means(table)
        chart_path.write_text(chart.draw({
            str(row): {pool.name: results[pool].median / results[best_peer(results)].median
                       for pool in (*DEFAULTS, *OURS)} for row, results in table.items()}))
        print(f"\nThe chart is in {chart_path}")
    return verdicts
