"""Paired rounds: how many to run, and which peers are still worth running in them.

A round runs each entrant once, in an order of its own, so that the machine's drift hits all alike.
Ratios are taken within a round. Rounds go on while an interval leaves its verdict in doubt.
"""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from report import INCONCLUSIVE, Estimate, Target, estimate, figure, report

# More rounds would add nothing to an interval that is this close to its median.
PRECISE = 0.02

# A verdict that is still inconclusive gets this many times the usual seconds.
OVERTIME = 2

# After so many rounds: how many rivals go on, and how far behind the best one they may be.
CUTS = {1: (100, 2.0), 2: (5, 1.25), 5: (2, 1.25)}

TIME = "time"
STOPPED = "stopped"  # A figure that is 1 if the run was cut short, so that its time is too low.
Figures = Mapping[str, float]


@dataclass(frozen=True)
class Effort:
    """Every measure gets these rounds. One that is in doubt then gets about these seconds."""

    rounds: int
    seconds: float = 15

    def wants_more(self, values: Sequence[float], target: Target, elapsed: float) -> bool:
        if len(values) < self.rounds or not target:
            return len(values) < self.rounds
        result = estimate(values)
        is_clear = ((result.low in target and result.high in target) or
                    result.low > target.most or result.high < target.least)
        overtime = OVERTIME if result.verdict(target) == INCONCLUSIVE else 1
        return not (is_clear or result.is_within(PRECISE)) and elapsed < overtime * self.seconds


def collect(effort: Effort, targets: Mapping[str, Target],
            run_round: Callable[[], Sequence[float]]) -> list[str]:
    """Reports figures that need no peer. A round gives one for each target, in their order."""
    columns: list[list[float]] = [[] for _ in targets]
    begun = time.monotonic()
    while any(effort.wants_more(column, target, time.monotonic() - begun)
              for column, target in zip(columns, targets.values())):
        for column, value in zip(columns, run_round(), strict=True):
            column.append(value)
        if len(columns[0]) == effort.rounds:
            begun = time.monotonic()
    return [report(what, estimate(column), target)
            for column, (what, target) in zip(columns, targets.items())]


class Named(Protocol):
    @property
    def name(self) -> str: ...


Entrant = TypeVar("Entrant", bound=Named)


@dataclass(frozen=True)
class Goal(Generic[Entrant]):
    """Compares `ours` with the best of `rivals`, by a figure of which less is better.

    The ratio is ours over theirs. If the target has only a lower bound, it is theirs over ours.
    """

    ours: Entrant
    rivals: tuple[Entrant, ...]
    target: Target = Target()
    figure: str = TIME
    rivals_note: str = ""  # Follows their number in the report, to tell two sets of rivals apart.

    @property
    def is_speed(self) -> bool:
        return bool(self.target) and self.target == Target(least=self.target.least)


class Race(Generic[Entrant]):
    """Runs rounds until every goal has its answer. `run` gives a run's figures, or its time."""

    def __init__(self, effort: Effort, goals: Sequence[Goal[Entrant]],
                 run: Callable[[Entrant], Figures | float]) -> None:
        self.goals = goals
        self.runs: dict[Entrant, dict[int, Figures]] = defaultdict(dict)
        self.rivals = {goal: list(goal.rivals) for goal in goals}
        order, begun, done = random.Random(0), time.monotonic(), 0
        while open_goals := [goal for goal in goals if effort.wants_more(
                self.ratios(goal), goal.target, time.monotonic() - begun)]:
            entrants = list(dict.fromkeys(entrant for goal in open_goals
                                          for entrant in (goal.ours, *self.rivals[goal])))
            if done:  # In the first round ours goes first, so that a rival's limit can follow it.
                order.shuffle(entrants)
            for entrant in entrants:
                result = run(entrant)
                self.runs[entrant][done] = result if isinstance(result, Mapping) else {TIME: result}
            done += 1
            if done == effort.rounds:
                begun = time.monotonic()
            for goal in goals if done in CUTS else ():
                self.cut(goal, *CUTS[done])

    def over_ours(self, goal: Goal[Entrant], rival: Entrant) -> list[float]:
        ours = self.runs[goal.ours]
        return [figures[goal.figure] / ours[number][goal.figure]
                for number, figures in self.runs[rival].items() if number in ours]

    def standing(self, goal: Goal[Entrant], rival: Entrant) -> float:
        """With two rounds it is the better one, so that one bad run does not rule a rival out."""
        return statistics.median_low(self.over_ours(goal, rival) or [0])

    def cut(self, goal: Goal[Entrant], most: int, margin: float) -> None:
        ranked = sorted(self.rivals[goal], key=lambda rival: self.standing(goal, rival))
        self.rivals[goal] = [rival for rival in ranked[:most] if self.standing(goal, rival) <=
                             margin * self.standing(goal, ranked[0])]

    def best(self, goal: Goal[Entrant]) -> Entrant:
        return min(self.rivals[goal], key=lambda rival: self.standing(goal, rival))

    def ratios(self, goal: Goal[Entrant]) -> list[float]:
        speeds = self.over_ours(goal, self.best(goal))
        return speeds if goal.is_speed else [1 / speed for speed in speeds]

    def estimate(self, goal: Goal[Entrant]) -> Estimate:
        return estimate(self.ratios(goal))

    def median(self, entrant: Entrant, name: str = TIME) -> float:
        return statistics.median(figures[name] for figures in self.runs[entrant].values())

    def describe(self, entrant: Entrant, name: str, unit: str) -> str:
        runs = self.runs[entrant].values()
        over = "over " if statistics.median(figures.get(STOPPED, 0) for figures in runs) else ""
        return f"{entrant.name} ({over}{figure(self.median(entrant, name))}{unit})"

    def report(self, what: str, unit: str) -> list[str]:
        """Prints a row for each goal, and returns their verdicts."""
        verdicts = []
        for goal in self.goals:
            ours, best = (self.describe(entrant, goal.figure, unit)
                          for entrant in (goal.ours, self.best(goal)))
            count = len(goal.rivals)
            field = f"the best of {count}{goal.rivals_note}, " if count > 1 else ""
            verdicts.append(report(
                f"{what}: {'speed' if goal.is_speed else goal.figure} of {ours} / {field}{best}",
                self.estimate(goal), goal.target))
        return verdicts
