"""Unchanged OpenMP programs under wsrun, beside the settings that libgomp itself offers."""

import math
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Timer

import measure
import openmp_programs
from measure import Rig
from openmp_programs import Program
from report import figure, ratios, report

# A peer that takes this many times as long as wsrun is stopped, and counted as no slower.
MOST_RATIO = 3
COPIES = (1, 2, 4, 8)


@dataclass(frozen=True)
class Setting:
    name: str
    environment: tuple[tuple[str, str], ...] = ()
    uses_wsrun: bool = False


WSRUN = Setting("wsrun", uses_wsrun=True)
STOCK = Setting("stock")
ONE = Setting("one thread", (("OMP_NUM_THREADS", "1"), ("OMP_THREAD_LIMIT", "1")))
PASSIVE = Setting("passive", (("OMP_WAIT_POLICY", "passive"), ("OPENBLAS_THREAD_TIMEOUT", "4")))
PEERS = (STOCK, PASSIVE, ONE)

# When each program starts, in seconds.
Schedule = list[tuple[float, Program]]

answers: dict[Program, bytes] = {}


def start(rig: Rig, setting: Setting, command: tuple[str, ...],
          output: int) -> subprocess.Popen[bytes]:
    environment = {"PATH": os.defpath, "WSD_SOCKET": str(rig.socket_path),
                   **dict(setting.environment)}
    launcher = [str(rig.prefix / "bin/wsrun")] if setting.uses_wsrun else []
    return subprocess.Popen([*launcher, *command], env=environment, stdout=output,
                            stderr=subprocess.DEVNULL, process_group=0)


def kill_with_children(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def is_usual_answer(setting: Setting, program: Program, answer: bytes) -> bool:
    """A number must be close to any run's. Other output must be that of runs with such teams."""
    if program.tolerance:
        return math.isclose(float(answers.setdefault(program, answer)), float(answer),
                            rel_tol=program.tolerance)
    return "OMP_NUM_THREADS" in dict(setting.environment) or \
        answers.setdefault(program, answer) == answer


def run_one(rig: Rig, setting: Setting, program: Program, start_at: float, limit: float) -> float:
    """Returns when the program ended."""
    time.sleep(max(start_at - time.monotonic(), 0))
    with tempfile.TemporaryFile() as output, \
            start(rig, setting, program.command, output.fileno()) as process:
        timer = Timer(limit - time.monotonic(), kill_with_children, [process])
        timer.start()
        status = process.wait()
        ended = time.monotonic()
        timer.cancel()
        if ended >= limit:
            return limit
        output.seek(0)
        answer = output.read()
    if status or not answer or not is_usual_answer(setting, program, answer):
        raise RuntimeError(f"{program.name} failed or gave another answer with {setting.name}")
    return ended


def run_all(rig: Rig, setting: Setting, schedule: Schedule, most_seconds: float = 600) -> float:
    """Returns the seconds until the last has ended."""
    begun = time.monotonic()
    with ThreadPoolExecutor(len(schedule)) as threads:
        ends = [threads.submit(run_one, rig, setting, program, begun + delay, begun + most_seconds)
                for delay, program in schedule]
    seconds = max(end.result() for end in ends) - begun
    measure.await_quiet(rig)
    return seconds


def compare(rig: Rig, ours: Setting, peers: tuple[Setting, ...], schedule: Schedule,
            rounds: int) -> dict[Setting, list[float]]:
    """Each round runs every setting, and starts with another."""
    settings = [ours, *peers]
    times: dict[Setting, list[float]] = {setting: [] for setting in settings}
    for turn in range(rounds):
        for setting in settings[turn % len(settings):] + settings[:turn % len(settings)]:
            most = 600 if setting == ours else MOST_RATIO * times[ours][-1]
            times[setting].append(run_all(rig, setting, schedule, most))
    return times


def describe(times: dict[Setting, list[float]]) -> str:
    medians = {setting.name: statistics.median(values) for setting, values in times.items()}
    limit = 0.9 * MOST_RATIO * next(iter(medians.values()))
    return ", ".join(f"{name} {'over ' if median > limit else ''}{figure(median, 3)} s"
                     for name, median in medians.items())


@contextmanager
def programs() -> Iterator[list[Program]]:
    with tempfile.TemporaryDirectory() as folder:
        yield openmp_programs.make_all(Path(folder))


def copies_of(all_programs: list[Program], counts: tuple[int, ...]) -> list[tuple[str, Schedule]]:
    return [(f"{program.name} × {copies}", [(0.0, program)] * copies)
            for program in all_programs for copies in counts]


def report_rows(rig: Rig, rounds: int, rows: list[tuple[str, Schedule]]) -> list[bool]:
    """Compares each row with the best of the peers, and all of them with each peer."""
    verdicts = []
    over_peers: dict[Setting, list[list[float]]] = {peer: [] for peer in PEERS}
    for name, schedule in rows:
        times = compare(rig, WSRUN, PEERS, schedule, rounds)
        best = min(PEERS, key=lambda peer: statistics.median(times[peer]))
        verdicts.append(report(f"{name}: {describe(times)}",
                               ratios(times[WSRUN], times[best]), most=1.1))
        for peer in PEERS:
            over_peers[peer].append(ratios(times[WSRUN], times[peer]))
    return verdicts + [
        report(f"the geometric mean of those rows, wsrun over {peer.name}",
               [statistics.geometric_mean(column) for column in zip(*table)], most=1)
        for peer, table in over_peers.items()]


def report_programs(rig: Rig, rounds: int) -> list[bool]:
    with programs() as all_programs:
        mix = [(0.4 * i, program) for i, program in enumerate(2 * all_programs)]
        return report_rows(rig, rounds, [*copies_of(all_programs, COPIES), ("a mix", mix)])


def report_large_teams(rig: Rig, rounds: int) -> list[bool]:
    large = replace(WSRUN, environment=(("OMP_NUM_THREADS", "32"),))
    verdicts = []
    with programs() as all_programs:
        for program in all_programs:
            times = compare(rig, large, (ONE,), [(0, program)] * 2, rounds)
            verdicts.append(report(f"{program.name} × 2, teams of 32: {describe(times)}",
                                   ratios(times[large], times[ONE]), most=1.15))
    return verdicts


def time_beside_batch(rig: Rig, urgent: Setting, program: Program, others: list[Program]) -> float:
    """The batch programs run again and again, from before the urgent one until after it."""
    wsrun = str(rig.prefix / "bin/wsrun")
    again = ("sh", "-c", "trap 'kill $!; wait; exit' TERM; while :; do \"$@\" & wait; done", "sh",
             wsrun, "--priority", "batch")
    loops = [start(rig, STOCK, again + other.command, subprocess.DEVNULL) for other in others]
    try:
        time.sleep(0.5)
        begun = time.monotonic()
        return run_one(rig, urgent, program, begun, begun + 600) - begun
    finally:
        for loop in loops:
            loop.terminate()
        for loop in loops:
            loop.wait()
        measure.await_quiet(rig)


def report_beside_batch(rig: Rig, rounds: int, program: Program, others: list[Program]) -> bool:
    urgent = replace(WSRUN, environment=(("WSD_PRIORITY", "urgent"),))
    return report(f"urgent {program.name} beside the four as batch, over its time alone",
                  [time_beside_batch(rig, urgent, program, others) /
                   run_all(rig, urgent, [(0, program)]) for _ in range(rounds)], most=1.25)


def report_urgent(rig: Rig, rounds: int) -> list[bool]:
    with programs() as all_programs:
        return [report_beside_batch(rig, rounds, program, all_programs) for program in all_programs]


def time_construct(rig: Rig, setting: Setting, compiler: str, construct: str) -> float:
    command = (str(rig.prefix / f"libexec/wsd/bench/constructs_{compiler}"), construct)
    with start(rig, setting, command, subprocess.PIPE) as process:
        return float(process.communicate()[0])


def report_constructs(rig: Rig, rounds: int) -> list[bool]:
    """libgomp and LLVM's runtime each run with and without binding, and the best counts."""
    bound = Setting("bound", (("OMP_PROC_BIND", "true"), ("OMP_WAIT_POLICY", "active")))
    plays = [("wsrun", WSRUN, "gomp"), ("libgomp", STOCK, "gomp"), ("LLVM", STOCK, "llvm"),
             ("libgomp, bound", bound, "gomp"), ("LLVM, bound", bound, "llvm")]
    verdicts = []
    for construct in ("region", "barrier", "chunk", "reduction", "fib", "queens"):
        table = [[time_construct(rig, setting, compiler, construct)
                  for _, setting, compiler in plays]
                 for _ in range(2 * rounds + 1)]
        ours, *peers = ([row[i] for row in table] for i in range(len(plays)))
        best = min(peers, key=lambda values: statistics.median(values))
        is_tree = construct in ("fib", "queens")
        scale, unit = (1e6, "ms") if is_tree else (1, "ns")
        what = f"{construct}: " + ", ".join(
            f"{name} {figure(statistics.median(values) / scale, 3)} {unit}"
            for name, values in (("wsrun", ours), (plays[1 + peers.index(best)][0], best)))
        verdicts.append(report(f"{what}; the speed-up", ratios(best, ours), least=5) if is_tree
                        else report(what, ratios(ours, best), most=1.1))
    return verdicts


def time_start(rig: Rig, setting: Setting) -> float:
    command = (str(rig.prefix / "libexec/wsd/bench/constructs_gomp"), "start")
    measure.await_quiet(rig)
    begun = time.monotonic()
    if start(rig, setting, command, subprocess.DEVNULL).wait():
        raise RuntimeError(f"one region failed with {setting.name}")
    return (time.monotonic() - begun) * 1000


def report_start(rig: Rig, rounds: int) -> list[bool]:
    """The peer waits passively, since a new thread that spins can hold up its own creator."""
    added = [time_start(rig, WSRUN) - time_start(rig, PASSIVE) for _ in range(10 * rounds + 1)]
    return [report("a program with one region: the milliseconds that wsrun adds", added, most=3)]


CASES = {"programs": report_programs, "large-teams": report_large_teams,
         "urgent-program": report_urgent, "constructs": report_constructs, "start-up": report_start}
