"""The benchmark's intervals, verdicts and rounds, on made-up times."""

import random
import unittest
from collections import Counter
from dataclasses import dataclass

from report import INCONCLUSIVE, MET, MISSED, Estimate, Target, estimate, estimate_mean
from rounds import Effort, Goal, Race


@dataclass(frozen=True)
class Fake:
    name: str
    time: float


def race(goals, noise, seconds=60):
    """Returns the race, and how often it ran each entrant."""
    draw, runs = random.Random(1), Counter()

    def run(fake):
        runs[fake] += 1
        return fake.time * draw.lognormvariate(0, noise)

    return Race(Effort(9, seconds), goals, run), runs


class Intervals(unittest.TestCase):
    def test_they_are_the_order_statistics_of_the_sign_test(self):
        for count, low in ((6, 1), (8, 1), (9, 2), (12, 3), (20, 6), (100, 40)):
            result = estimate(range(1, count + 1))
            self.assertEqual((result.low, result.high), (low, count + 1 - low))

    def test_they_hold_the_true_median_19_times_in_20(self):
        draw = random.Random(1)
        results = [estimate([draw.lognormvariate(0, 1) for _ in range(17)]) for _ in range(2000)]
        self.assertTrue(1870 < sum(each.low <= 1 <= each.high for each in results) < 1935)

    def test_a_mean_is_of_the_rows_medians(self):
        result = estimate_mean([[1, 2, 2, 2, 9, 2, 3], [8, 8, 8, 7, 9, 1, 8, 8]])
        self.assertAlmostEqual(result.median, 4)
        self.assertLess(result.low, result.high)


class Verdicts(unittest.TestCase):
    def test_each_follows_the_rule(self):
        for median, low, high, verdict in ((1.0, 0.5, 1.1, MET), (1.09, 1.05, 1.14, MET),
                                           (1.09, 1.0, 1.14, INCONCLUSIVE), (1.11, 0.5, 2, MISSED)):
            self.assertEqual(Estimate(median, low, high, 9).verdict(Target(1.1)), verdict)
        self.assertEqual(Estimate(2.9, 2.8, 3.1, 9).verdict(Target(least=3)), MISSED)
        self.assertEqual(Estimate(0.96, 0.95, 0.97, 9).verdict(Target(1.03, 0.97)), MISSED)
        self.assertEqual(Estimate(9, 9, 9, 9).verdict(Target()), "")


class Rounds(unittest.TestCase):
    def test_the_best_rival_is_found_and_the_slow_ones_drop_out(self):
        ours, rivals = Fake("ours", 2), tuple(Fake(str(time), time) for time in (9, 1.2, 1, 1.6))
        goal = Goal(ours, rivals, Target(1.1))
        result, runs = race([goal], 0.01)
        self.assertEqual(result.best(goal).time, 1)
        self.assertAlmostEqual(result.estimate(goal).median, 2, delta=0.05)
        self.assertEqual([runs[fake] for fake in (ours, *rivals)], [9, 1, 9, 9, 2])

    def test_a_lower_bound_is_on_speed(self):
        goal = Goal(Fake("ours", 1), (Fake("peer", 4),), Target(least=3))
        self.assertEqual(race([goal], 0)[0].estimate(goal).median, 4)

    def test_only_a_goal_in_doubt_gets_more_rounds(self):
        peer = Fake("peer", 1)
        close, clear = (Goal(Fake(name, time), (peer,), Target(1.1))
                        for name, time in (("close", 1.08), ("clear", 0.3)))
        result, runs = race([close, clear], 0.15)
        self.assertEqual(runs[clear.ours], 9)
        self.assertGreater(runs[close.ours], 20)
        self.assertEqual(result.estimate(close).verdict(close.target), MET)
        self.assertEqual(race([close], 0.15, seconds=0)[1][close.ours], 9)


if __name__ == "__main__":
    unittest.main()
