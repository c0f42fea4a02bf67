"""Unchanged OpenMP programs under wsrun, beside the settings that libgomp itself offers."""

import subprocess
import time
from collections.abc import Sequence
from dataclasses import replace

import launch
import measure
from launch import BATCH, ONE, PEERS, STOCK, URGENT, WSRUN, Arrival, Setting
from measure import CPUS, Rig
from openmp_programs import Program, make_all
from report import Target, estimate_mean, report
from rounds import STOPPED, TIME, Effort, Figures, Goal, Race, collect

# A peer that takes this many times as long as wsrun is stopped, and counted as no slower.
MOST_RATIO = 3


def race_copies(rig: Rig, effort: Effort, goals: Sequence[Goal[Setting]], program: Program,
                copies: int) -> Race[Setting]:
    """The time is the seconds until the last copy has ended."""
    limits: list[float] = []

    def run(setting: Setting) -> Figures:
        arrival = Arrival(program, setting)
        if setting != goals[0].ours:
            arrival = replace(arrival, limit=limits[-1])
        took = max(launch.run_all(rig, [arrival] * copies))
        if setting == goals[0].ours:
            limits.append(MOST_RATIO * took)
        measure.await_quiet(rig)
        return {TIME: took, STOPPED: took >= arrival.limit}

    return Race(effort, goals, run)


def report_rows(rig: Rig, effort: Effort, programs: list[Program]) -> list[str]:
    """Runs each alone and in a crowd, against the best setting and against the default."""
    goals = {"the best setting": Goal(WSRUN, PEERS, Target(1.1)), "stock": Goal(WSRUN, (STOCK,))}
    races, verdicts = [], []
    for program in programs:
        for copies in (1, 2 * CPUS):
            races.append(race_copies(rig, effort, list(goals.values()), program, copies))
            verdicts += races[-1].report(f"{program.name} × {copies}", " s")
    return verdicts + [report(f"those {len(races)} rows: geometric mean of wsrun / {name}",
                              estimate_mean([race.ratios(goal) for race in races]))
                       for name, goal in goals.items()]


def report_programs(rig: Rig, effort: Effort) -> list[str]:
    return report_rows(rig, effort, make_all(rig.prefix))


def report_large_teams(rig: Rig, effort: Effort) -> list[str]:
    goal = Goal(replace(WSRUN, environment=(("OMP_NUM_THREADS", "32"),)), (ONE,), Target(1.15))
    return [verdict for program in make_all(rig.prefix) for verdict in race_copies(
        rig, effort, [goal], program, 2).report(f"{program.name} × 2, teams of 32", " s")]


def time_beside_batch(rig: Rig, program: Program, others: list[Program]) -> float:
    """The batch programs run again and again, from before the urgent one until after it."""
    again = ("sh", "-c", "trap 'kill $!; wait; exit' TERM; while :; do \"$@\" & wait; done", "sh",
             *launch.launcher_of(rig, BATCH))
    loops = [launch.start(rig, STOCK, again + other.command, subprocess.DEVNULL)
             for other in others]
    try:
        time.sleep(0.5)
        return launch.run_all(rig, [Arrival(program, URGENT)])[0]
    finally:
        for loop in loops:
            loop.terminate()
        for loop in loops:
            loop.wait()
        measure.await_quiet(rig)


def report_beside_batch(rig: Rig, effort: Effort, program: Program,
                        others: list[Program]) -> list[str]:
    what = f"urgent {program.name} beside {len(others)} batch programs / its time alone"
    return collect(effort, {what: Target(1.25)}, lambda: [
        time_beside_batch(rig, program, others) /
        launch.run_all(rig, [Arrival(program, URGENT)])[0]])


def report_urgent(rig: Rig, effort: Effort) -> list[str]:
    programs = make_all(rig.prefix)
    return [verdict for program in programs
            for verdict in report_beside_batch(rig, effort, program, programs)]


CASES = {"copies": report_programs, "large-teams": report_large_teams,
         "urgent-program": report_urgent}
