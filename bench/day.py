"""A day on a shared machine, in about a minute: real programs arrive at random, some urgent.

The day is drawn from a seed, and every setting replays the same one. A program's *slowdown* is its
time from arrival to end, over its time on the idle machine in the OpenMP setting that is best for
it there.
"""

import csv
import random
import statistics
from dataclasses import dataclass, replace

import launch
import measure
from launch import BATCH, ONE, PEERS, URGENT, Arrival, Setting
from measure import CPUS, Rig
from openmp_programs import Program, make_all
from report import Target
from rounds import Effort, Figures, Goal, Race

SEED = 1
DAY_S = 50
LOAD = 0.7  # The part of the CPUs that the programs would fill with one thread each.
URGENT_PART = 0.2
MOST_SLOWDOWN = 20  # A program is then stopped, which favours the setting that let that happen.

MEAN, P99, URGENT_P99, TOTAL = "mean slowdown", "p99 slowdown", "urgent p99 slowdown", "seconds"


@dataclass(frozen=True)
class Policy:
    """How the machine's users start their urgent programs, and their others."""

    name: str
    urgent: Setting
    other: Setting


OURS = Policy("wsrun", URGENT, BATCH)
RIVALS = (*(Policy(peer.name, peer, peer) for peer in PEERS),
          *(Policy(f"{peer.name}, with nice", peer, replace(peer, niceness=19)) for peer in PEERS))


@dataclass(frozen=True)
class Visit:
    delay: float
    program: Program
    is_urgent: bool
    alone_s: float


def time_alone(rig: Rig, program: Program) -> dict[Setting, float]:
    def seconds(setting: Setting, limit: float) -> float:
        return statistics.median(launch.run_all(rig, [Arrival(program, setting, limit=limit)])[0]
                                 for _ in range(3))

    serial_s = seconds(ONE, 600)
    return {peer: serial_s if peer == ONE else seconds(peer, serial_s) for peer in PEERS}


def draw_day(rig: Rig) -> list[Visit]:
    """Arrivals are uniform over the day, as those of a Poisson process are, given their number."""
    times = {program: time_alone(rig, program) for program in make_all(rig.prefix)}
    draw = random.Random(SEED)
    visits, work_s = [], 0.0
    while work_s < LOAD * CPUS * DAY_S:
        program = draw.choice(list(times))
        visits.append(Visit(draw.uniform(0, DAY_S), program, draw.random() < URGENT_PART,
                            min(times[program].values())))
        work_s += times[program][ONE]
    return sorted(visits, key=lambda visit: visit.delay)


def p99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[-1]


def replay(rig: Rig, visits: list[Visit], policy: Policy) -> list[float]:
    took = launch.run_all(rig, [
        Arrival(visit.program, policy.urgent if visit.is_urgent else policy.other, visit.delay,
                MOST_SLOWDOWN * visit.alone_s) for visit in visits])
    measure.await_quiet(rig)
    return took


def figures_of(visits: list[Visit], took: list[float]) -> Figures:
    slowdowns = [seconds / visit.alone_s for visit, seconds in zip(visits, took)]
    return {MEAN: statistics.mean(slowdowns), P99: p99(slowdowns),
            URGENT_P99: p99([value for visit, value in zip(visits, slowdowns) if visit.is_urgent]),
            TOTAL: max(visit.delay + seconds for visit, seconds in zip(visits, took))}


def print_policies(race: Race[Policy]) -> None:
    names = (MEAN, P99, URGENT_P99, TOTAL)
    print("\n| setting | replays |", *(f"{name} |" for name in names))
    print("|---|--:|" + "--:|" * len(names))
    for policy in (OURS, *RIVALS):
        print(f"| {policy.name} | {len(race.runs[policy])} |",
              *(f"{race.median(policy, name):.2f} |" for name in names))


def report_day(rig: Rig, effort: Effort) -> list[str]:
    visits = draw_day(rig)
    path = rig.prefix / "day.csv"
    with path.open("w", newline="") as file:
        record = csv.writer(file)
        record.writerow(("setting", "arrival", "program", "urgent", "seconds alone", "seconds"))

        def run(policy: Policy) -> Figures:
            took = replay(rig, visits, policy)
            record.writerows((policy.name, f"{visit.delay:.3f}", visit.program.name,
                              visit.is_urgent, f"{visit.alone_s:.3f}", f"{seconds:.3f}")
                             for visit, seconds in zip(visits, took))
            return figures_of(visits, took)

        race = Race(effort, [Goal(OURS, RIVALS, Target(0.8), MEAN),
                             Goal(OURS, RIVALS, Target(0.5), URGENT_P99)], run)
    urgent = sum(visit.is_urgent for visit in visits)
    verdicts = race.report(f"a day of {len(visits)} programs, {urgent} urgent", "")
    print_policies(race)
    print(f"\nEvery program's time is in {path}.")
    return verdicts


CASES = {"day": report_day}
