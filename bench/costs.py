"""What a loop costs beyond its work: when it is tiny, when all is cold, and when there is none."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import measure
from measure import Loop, Pool, Rig, Tally
from pools import DEFAULTS, GOMP, LOCAL, OFFLOAD, OURS, PEERS, SERIAL, TBB, WSD
from report import Target, estimate, report, skip
from rounds import Effort, Goal, Race, collect
from rows import items_costing

ECHO = Pool("a socket's echo", "run_echo")
ALONE = replace(LOCAL, name="lambdas with no daemon",
                environment=(("WSD_SOCKET", "/nonexistent/socket"),))
IDLE_S = 5


def race_alone(rig: Rig, effort: Effort, goals: Sequence[Goal[Pool]], loop: Loop,
               seconds: float = 0.05,
               read: Callable[[Tally], float] = lambda tally: 1e6 / tally.rate) -> Race[Pool]:
    return Race(effort, goals, lambda pool: read(measure.run(rig, [(pool, loop)], seconds)[0][0]))


def report_small(rig: Rig, effort: Effort) -> list[str]:
    goals = [*(Goal(pool, (TBB,), Target(1)) for pool in OURS),
             Goal(OFFLOAD, (ECHO,), Target(least=3))]
    verdicts = race_alone(rig, effort, goals, Loop(1, "empty")).report("one empty index", " µs")
    for us in (2, 8):
        verdicts += race_alone(rig, effort, [Goal(pool, (SERIAL,), Target(1.1)) for pool in OURS],
                               Loop(items_costing(rig, us))).report(f"{us} µs", " µs")
    return verdicts


def report_after_idle(rig: Rig, effort: Effort) -> list[str]:
    """Some peers spin through the pause. The second goal is against those that give the CPU up."""
    sleepers = tuple(peer for peer in PEERS if peer in (SERIAL, TBB) or "passive" in peer.name)
    goals = [Goal(pool, rivals, Target(1.1), rivals_note=note)
             for rivals, note in (((SERIAL, *DEFAULTS), ""), (sleepers, " that sleep"))
             for pool in OURS]
    return [verdict for us in (25, 250) for verdict in race_alone(
        rig, effort, goals, Loop(items_costing(rig, us), period_us=20000), 0.15,
        lambda tally: tally.median_ns / 1e3).report(f"{us} µs, the first after 20 ms idle", " µs")]


def report_first_pass(rig: Rig, effort: Effort) -> list[str]:
    cases = (("refill", "a GiB that the program has written",
              [Goal(WSD, (TBB, GOMP), Target(1.15)), Goal(LOCAL, (TBB, GOMP), Target(1.05))]),
             ("fill", "a fresh GiB", [Goal(WSD, (TBB,))]))
    return [verdict for body, what, goals in cases for verdict in race_alone(
        rig, effort, goals, Loop(2**27, body), 0.001,
        lambda tally: tally.first_ns / 1e6).report(f"the first pass over {what}", " ms")]


def report_no_daemon(rig: Rig, effort: Effort) -> list[str]:
    return race_alone(rig, effort, [Goal(ALONE, (LOCAL,), Target(1.25))],
                      Loop(items_costing(rig, 25))).report("25 µs", " µs")


def report_system_calls(rig: Rig, effort: Effort) -> list[str]:
    loop = Loop(items_costing(rig, 25))
    if not measure.may_count_system_calls():
        return skip("system calls", "needs perf, and root")
    return collect(effort, {f"{pool.name}: system calls per 100 loops of 25 µs": Target(1)
                            for pool in OURS},
                   lambda: [measure.system_calls_per_100_loops(rig, pool, loop) for pool in OURS])


def report_idle(rig: Rig, _effort: Effort) -> list[str]:
    with measure.start_rig(rig.prefix) as fresh:
        cpu_ms, resident_mib = measure.idle_cost(fresh, WSD, Loop(items_costing(rig, 25)), IDLE_S)
    return [report(f"ms of CPU in {IDLE_S} s idle", estimate([cpu_ms]), Target(0)),
            report("MiB resident when idle", estimate([resident_mib]), Target(10))]


CASES = {"small": report_small, "after-idle": report_after_idle, "first-pass": report_first_pass,
         "no-daemon": report_no_daemon, "system-calls": report_system_calls, "idle": report_idle}
