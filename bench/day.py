"""A day on a shared machine, in about a minute: real programs arrive at random, some urgent.

The day is drawn from a seed, and every setting replays the same one. It is cut into *shifts*, which
the settings take turns at, since the machine's speed drifts within a minute. A program's *slowdown*
is its time from arrival to end, over its time on the idle machine in the OpenMP setting that is
best for it there.
"""

import csv
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import launch
import measure
from launch import BATCH, ONE, PEERS, URGENT, Arrival, Setting
from measure import CPUS, Rig
from openmp_programs import Program, make_all
from report import INCONCLUSIVE, Estimate, Target, estimate_of, figure, report
from rounds import Effort

SEED = 1
SHIFTS, SHIFT_S = 6, 8
LOAD = 0.7  # The part of the CPUs that the programs would fill with one thread each.
URGENT_PART = 0.25
MOST_SLOWDOWN = 20  # A program is then stopped, which favours the setting that let that happen.
LEAST_DAYS, MOST_DAYS = 2, 4  # For wsrun and its best rivals. The others replay the day once.


@dataclass(frozen=True)
class Policy:
    """How the machine's users start their urgent programs, and their others."""

    name: str
    urgent: Setting
    other: Setting


OURS = Policy("wsrun", URGENT, BATCH)
# This one has no target. It tells the cost of teams from the effect of sharing the pool.
OURS_SERIAL = Policy("wsrun, one thread", replace(URGENT, environment=ONE.environment),
                     replace(BATCH, environment=ONE.environment))
RIVALS = (*(Policy(peer.name, peer, peer) for peer in PEERS),
          *(Policy(f"{peer.name}, with nice", peer, replace(peer, niceness=19)) for peer in PEERS))


@dataclass(frozen=True)
class Visit:
    delay: float
    program: Program
    is_urgent: bool
    alone_s: float
    took_s: float = 0  # Once it has run.

    @property
    def slowdown(self) -> float:
        return self.took_s / self.alone_s


Shift = list[Visit]
Figure = Callable[[Sequence[Shift]], float]


def mean_slowdown(shifts: Sequence[Shift]) -> float:
    return statistics.mean(visit.slowdown for shift in shifts for visit in shift)


def p99_slowdown(shifts: Sequence[Shift]) -> float:
    return statistics.quantiles((visit.slowdown for shift in shifts for visit in shift), n=100,
                                method="inclusive")[-1]


def urgent_p99_slowdown(shifts: Sequence[Shift]) -> float:
    return p99_slowdown([[visit for visit in shift if visit.is_urgent] for shift in shifts])


def total_seconds(shifts: Sequence[Shift]) -> float:
    return SHIFTS * statistics.mean(max(visit.delay + visit.took_s for visit in shift)
                                    for shift in shifts)


FIGURES: dict[str, tuple[Figure, Target]] = {
    "mean slowdown": (mean_slowdown, Target(0.8)), "p99 slowdown": (p99_slowdown, Target()),
    "urgent programs' p99 slowdown": (urgent_p99_slowdown, Target(0.5)),
    "total seconds": (total_seconds, Target())}


def time_alone(rig: Rig, program: Program) -> dict[Setting, float]:
    def seconds(setting: Setting, limit: float) -> float:
        return statistics.median(launch.run_all(rig, [Arrival(program, setting, limit=limit)])[0]
                                 for _ in range(3))

    serial_s = seconds(ONE, 600)
    return {peer: serial_s if peer == ONE else seconds(peer, serial_s) for peer in PEERS}


def draw_shift(times: dict[Program, dict[Setting, float]], number: int) -> Shift:
    """Arrivals are uniform over the shift, as a Poisson process's are, given their number."""
    draw = random.Random(SEED * SHIFTS + number)
    visits: Shift = []
    while sum(times[visit.program][ONE] for visit in visits) < LOAD * CPUS * SHIFT_S:
        program = draw.choice(list(times))
        is_urgent = len(visits) * URGENT_PART % 1 == 0
        visits.append(Visit(draw.uniform(0, SHIFT_S), program, is_urgent,
                            min(times[program].values())))
    return sorted(visits, key=lambda visit: visit.delay)


def draw_day(rig: Rig) -> list[Shift]:
    times = {program: time_alone(rig, program) for program in make_all(rig.prefix)}
    return [draw_shift(times, number) for number in range(SHIFTS)]


def replay(rig: Rig, shift: Shift, policy: Policy) -> Shift:
    took = launch.run_all(rig, [
        Arrival(visit.program, policy.urgent if visit.is_urgent else policy.other, visit.delay,
                MOST_SLOWDOWN * visit.alone_s) for visit in shift])
    measure.await_quiet(rig)
    return [replace(visit, took_s=seconds) for visit, seconds in zip(shift, took)]


Replays = dict[Policy, list[Shift]]


def replay_day(rig: Rig, day: list[Shift], policies: list[Policy], replays: Replays) -> None:
    for shift in day:
        for policy in random.Random(len(replays[OURS])).sample(policies, len(policies)):
            replays[policy].append(replay(rig, shift, policy))


def compare(replays: Replays, policy: Policy, rival: Policy, of: Figure) -> Estimate:
    def ratio(rows: Sequence[Sequence[tuple[Shift, Shift]]]) -> float:
        return of([ours for ours, _ in rows[0]]) / of([theirs for _, theirs in rows[0]])

    return estimate_of(ratio, [list(zip(replays[policy], replays[rival]))])


def print_first_day(replays: Replays, path: Path) -> None:
    print("\n| setting, on the first replay |", *(f"{name} |" for name in FIGURES))
    print("|---|" + "--:|" * len(FIGURES))
    for policy, shifts in replays.items():
        print(f"| {policy.name} |",
              *(f"{figure(of(shifts[:SHIFTS]))} |" for of, _ in FIGURES.values()))
    with path.open("w", newline="") as file:
        record = csv.writer(file)
        record.writerow(("setting", "shift", "arrival", "program", "urgent", "alone", "seconds"))
        record.writerows((policy.name, number, f"{visit.delay:.3f}", visit.program.name,
                          visit.is_urgent, f"{visit.alone_s:.3f}", f"{visit.took_s:.3f}")
                         for policy, shifts in replays.items()
                         for number, shift in enumerate(shifts) for visit in shift)
    print(f"\nEvery program's time is in {path}.")


def report_day(rig: Rig, _effort: Effort) -> list[str]:
    day = draw_day(rig)
    replays: Replays = {policy: [] for policy in (OURS, OURS_SERIAL, *RIVALS)}
    replay_day(rig, day, list(replays), replays)
    best = {name: min(RIVALS, key=lambda rival: of(replays[rival]))
            for name, (of, _) in FIGURES.items()}
    for days in range(1, MOST_DAYS):
        if days >= LEAST_DAYS and all(
                compare(replays, OURS, best[name], of).verdict(target) != INCONCLUSIVE
                for name, (of, target) in FIGURES.items()):
            break
        replay_day(rig, day, list(dict.fromkeys((OURS, OURS_SERIAL, *best.values()))), replays)
    verdicts = [report(f"a day of {sum(map(len, day))} programs: {name} of {ours.name} "
                       f"({figure(of(replays[ours]))}) / the best of {len(RIVALS)}, "
                       f"{best[name].name} ({figure(of(replays[best[name]]))})",
                       compare(replays, ours, best[name], of), target if ours == OURS else Target())
                for ours in (OURS, OURS_SERIAL) for name, (of, target) in FIGURES.items()]
    print_first_day(replays, rig.prefix / "day.csv")
    return verdicts


CASES = {"day": report_day}
