"""Parallel loops of every shape, from one process and from several; and the method's control."""

from dataclasses import replace

import chart
import measure
from measure import Loop, Pool, Rig
from pools import DEFAULTS, OFFLOAD, OURS, PEERS, TBB, WSD
from report import HEADING, Target, estimate_mean, figure, report
from rounds import Effort, Goal, Race
from rows import CPU, POOLED, ROWS, Row, Uneven, items_costing

RUN_S = 0.05


def goal_of(row: Row, pool: Pool) -> Goal[Pool]:
    most = 1.4 if pool == OFFLOAD else 1.03 if isinstance(row, Uneven) else 1.1
    return Goal(pool, PEERS, Target(most))


def run_row(rig: Rig, effort: Effort, row: Row, seconds: float) -> Race[Pool]:
    ours = (*OURS, OFFLOAD) if row in (Row(1, 250), Row(4, 25)) else OURS
    goals = [*(goal_of(row, pool) for pool in ours), *(Goal(WSD, (peer,)) for peer in DEFAULTS)]
    return Race(effort, goals, lambda pool: row.run(rig, pool, seconds))


def report_row(row: Row, race: Race[Pool]) -> list[str]:
    def times(pool: Pool) -> str:
        return f"{figure(race.median(pool))} ({figure(race.median(pool, CPU))})"

    verdicts = []
    for goal in race.goals:
        if goal.target:
            result = race.estimate(goal)
            print(f"| {row} | {goal.ours.name} | {times(goal.ours)} "
                  f"| {race.median(goal.ours, POOLED):.0%} | {race.best(goal).name} "
                  f"| {times(race.best(goal))} | {result.cells(goal.target)} |", flush=True)
            verdicts.append(result.verdict(goal.target))
    return verdicts


def report_means(races: dict[Row, Race[Pool]]) -> list[str]:
    print(HEADING)
    verdicts = [report(f"all {len(races)} rows: geometric mean of {pool.name} / the best peer",
                       estimate_mean([race.ratios(goal_of(row, pool))
                                      for row, race in races.items()]), Target(1)) for pool in OURS]
    for what, is_alone in (("alone", True), ("in company", False)):
        chosen = [race for row, race in races.items() if row.is_alone == is_alone]
        for peer in DEFAULTS:
            report(f"{len(chosen)} rows {what}: geometric mean of {WSD.name} / {peer.name} at its "
                   "defaults", estimate_mean([race.ratios(Goal(WSD, (peer,))) for race in chosen]))
    return verdicts


def draw_chart(rig: Rig, races: dict[Row, Race[Pool]]) -> None:
    table = {}
    for row, race in races.items():
        ours = {pool.name: race.estimate(goal_of(row, pool)).median for pool in OURS}
        table[f"{row} ({race.median(WSD, POOLED):.0%})"] = {
            peer.name: ours[WSD.name] / race.estimate(Goal(WSD, (peer,))).median
            for peer in DEFAULTS} | ours
    chart.save(rig.prefix / "loops.svg", table,
               f"Time of each pool at its defaults, over that of the best of {len(PEERS)} peer "
               "settings. In brackets: the work that wsd's pool ran.")


def compare(rig: Rig, effort: Effort, rows: list[Row], seconds: float) -> list[str]:
    print("\nTimes are in µs per loop, with the CPU time in brackets.\n\n"
          "| row | pool | time | in the pool | the best peer | its time | ratio | 95% interval "
          "| rounds | target | |\n|---|---|--:|--:|---|--:|--:|--:|--:|--:|---|")
    races, verdicts = {}, []
    for row in rows:
        races[row] = run_row(rig, effort, row, seconds)
        verdicts += report_row(row, races[row])
    if len(rows) == len(ROWS):
        verdicts += report_means(races)
        draw_chart(rig, races)
    return verdicts


def report_control(rig: Rig, effort: Effort) -> list[str]:
    """A peer against itself. If this misses, the machine is too noisy for the other rows."""
    goal = Goal(replace(TBB, name="oneTBB again"), (TBB,), Target(1.03, 0.97))
    return [verdict for row in (Row(1, 25), Row(4, 25)) for verdict in Race(
        effort, [goal], lambda pool: row.run(rig, pool, RUN_S)).report(f"control, {row}", " µs")]


def report_jump(rig: Rig, effort: Effort) -> list[str]:
    """Of 1,000 items, 200 in a row take 0.2 ms each, and the rest next to nothing."""
    goals = [Goal(pool, (TBB,), Target(1.1)) for pool in OURS]
    verdicts = []
    for first in (0, 100, 400, 650, 800):
        loop = Loop(items_costing(rig, 40000), "jump", first)
        race = Race(effort, goals, lambda pool: measure.microseconds_per_loop(rig, pool, loop, 0.1)
                    / 1e3)
        verdicts += race.report(f"slow items from {first} to {first + 199} of 1,000", " ms")
    return verdicts


CONTROL_CASES = {"control": report_control}
CASES = {"jump": report_jump}
