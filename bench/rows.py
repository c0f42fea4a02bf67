"""The shapes of work that loops are compared on. Never drop a row for a bad result."""

import random
import statistics
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache

import measure
from measure import CPUS, Loop, Pool, Rig, Tally
from pools import OURS, SERIAL, at_priority
from rounds import TIME, Figures

CPU, POOLED, P99, KEPT = "CPU time", "part in the pool", "p99", "throughput kept"

# A pool that has collapsed is stopped after this many times the ideal time, and its end projected.
MOST_SLOWDOWN = 4


@cache
def items_costing(rig: Rig, microseconds: float, body: str = "compute") -> int:
    """Memory-bound bodies cost more per item as they grow, so it closes in on the size."""
    if body == "compute" and microseconds != 250:
        return round(items_costing(rig, 250) * microseconds / 250)
    items = 10000
    for _ in range(3):
        took = statistics.median(
            measure.microseconds_per_loop(rig, SERIAL, Loop(items, body), 0.03) for _ in range(3))
        items = round(items * microseconds / took)
    return items


def figures_of(microseconds: float, tallies: list[Tally], daemon_ns: float) -> dict[str, float]:
    loops = sum(tally.loops for tally in tallies)
    return {TIME: microseconds,
            CPU: (daemon_ns + sum(tally.cpu_ns for tally in tallies)) / 1e3 / loops,
            POOLED: sum(tally.pooled_part * tally.loops for tally in tallies) / loops}


@dataclass(frozen=True)
class Row:
    """Processes that run loops all the time. Its time is for one loop, over all of them."""

    processes: int
    microseconds: int  # A loop's mean cost on one thread.
    body: str = "compute"
    serial_us: int = 0  # The serial phase after each loop.

    @property
    def shape(self) -> str:
        return "serial phases" if self.serial_us else "" if self.body == "compute" else self.body

    @property
    def is_alone(self) -> bool:
        return self.processes == 1

    @property
    def key(self) -> str:
        return f"{self.processes}x{self.microseconds} {self.shape}".strip().replace(" ", "-")

    def __str__(self) -> str:
        us = self.microseconds
        cost = f"{us} µs" if us < 1000 else f"{us // 1000} ms"
        return f"{self.processes} × {cost} {self.shape}".rstrip()

    def loop(self, rig: Rig) -> Loop:
        return Loop(items_costing(rig, self.microseconds, self.body), self.body,
                    serial_items=items_costing(rig, self.serial_us))

    def stretch(self, seconds: float) -> float:
        """A run lasts for several turns of each process on a CPU, and for several of its loops."""
        per_cpu = self.processes / CPUS
        return max(seconds * max(per_cpu / 2, 1),
                   6e-6 * (self.microseconds + self.serial_us) * per_cpu)

    def run(self, rig: Rig, pool: Pool, seconds: float) -> Figures:
        tallies, daemon_ns = measure.run(rig, [(pool, self.loop(rig))] * self.processes,
                                         self.stretch(seconds))
        return figures_of(1e6 / sum(tally.rate for tally in tallies), tallies, daemon_ns)


class Uneven(Row):
    """One process has more loops to run than all the rest. The time runs until the last ends."""

    shape = "uneven"

    def run(self, rig: Rig, pool: Pool, seconds: float) -> Figures:
        seconds = 2 * self.stretch(seconds)  # The run has two phases.
        each = 1e6 * seconds * CPUS / self.microseconds / (2 * self.processes - 1)
        quotas = [each * self.processes] + [each] * (self.processes - 1)
        tallies, daemon_ns = measure.run(rig, [(pool, self.loop(rig))] * self.processes,
                                         MOST_SLOWDOWN * seconds, quotas)
        loops = [max(quota, tally.loops) for quota, tally in zip(quotas, tallies)]
        last = max(count / tally.rate for count, tally in zip(loops, tallies))
        return figures_of(1e6 * last / sum(loops), tallies, daemon_ns)


class Visits(Row):
    """Programs start at random times, run their loops and end, and keep the CPUs 60% busy.

    The time is for one loop. It runs from each program's start, so it includes starting the pool.
    """

    shape = "come and go"
    WORK_S, LOAD = 0.04, 0.6

    def run(self, rig: Rig, pool: Pool, seconds: float) -> Figures:
        loop, quota = self.loop(rig), 1e6 * self.WORK_S / self.microseconds
        period_s = self.processes * self.WORK_S / self.LOAD / CPUS
        draw = random.Random(0)
        delays = sorted(draw.uniform(0, period_s) for _ in range(self.processes))
        begun, before = time.monotonic(), measure.cpu_nanoseconds(rig.daemon_pid)
        with ExitStack() as stack:
            runners = []
            for seed, delay in enumerate(delays):
                time.sleep(max(begun + delay - time.monotonic(), 0))
                runners.append(stack.enter_context(
                    measure.spawn_runner(rig, pool, replace(loop, seed=seed))))
                measure.give_times(runners[-1], int((begun + delay) * 1e9),
                                   MOST_SLOWDOWN * period_s, quota)
                measure.end_input(runners[-1])
            for runner in runners:
                measure.await_ready(runner)
            tallies = measure.read_tallies(runners)
            measure.check(runners)
        used = measure.cpu_nanoseconds(rig.daemon_pid) - before
        measure.await_quiet(rig)
        return figures_of(statistics.mean(1e6 / tally.rate for tally in tallies), tallies, used)


class Urgent(Row):
    """One process runs an urgent loop now and then, beside batch ones that fill the CPUs.

    The time is that of the median urgent loop. With wsd, all use wsd. With a peer, the batch
    processes have one thread each at nice 19, which suits the urgent one best. A peer whose
    spinning threads take over a fifth of the batch throughput is ruled out.
    """

    shape = "urgent beside batch"
    is_alone = False
    BATCH_US, PERIODS_PER_LOOP, LEAST_KEPT = 5000, 8, 0.8
    RULED_OUT_US = 1e6

    def run(self, rig: Rig, pool: Pool, seconds: float) -> Figures:
        period_us = self.PERIODS_PER_LOOP * self.microseconds
        urgent_pool, batch_pool = (at_priority(pool, "urgent"), at_priority(pool, "batch")) \
            if pool in OURS else (pool, replace(SERIAL, niceness=19))
        plays = [(urgent_pool, replace(self.loop(rig), period_us=period_us)),
                 *[(batch_pool, Loop(items_costing(rig, self.BATCH_US)))] * 2 * CPUS]
        urgent, *batch = measure.run(rig, plays, max(seconds, 12e-6 * period_us))[0]
        kept = sum(tally.rate for tally in batch) * self.BATCH_US / 1e6 / CPUS
        penalty = 0 if pool in OURS or kept >= self.LEAST_KEPT else self.RULED_OUT_US
        return figures_of(urgent.median_ns / 1e3 + penalty, [urgent], 0) | {
            P99: urgent.p99_ns / 1e3 + penalty, KEPT: kept}


ROWS = (
    Row(1, 2), Row(1, 25), Row(1, 250), Row(1, 5000), Row(1, 20000, "triad"),
    Row(1, 50, "stencil"), Row(1, 250, "triangular"), Row(1, 25, "reduction"),
    Row(1, 250, serial_us=1000),
    Row(2, 25), Row(2, 5000), Row(2, 50, "stencil"), Row(4, 25), Row(16, 2), Row(16, 5000),
    Row(2, 250, serial_us=250), Row(2, 5000, serial_us=5000),
    Uneven(2, 250), Uneven(4, 5000), Visits(6, 250), Urgent(1, 2000),
)
