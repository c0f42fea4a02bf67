"""How costs grow: with ten times the load, and with the number of workers."""

import json
import re
import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

import measure
from measure import Loop, Rig
from pools import OFFLOAD
from report import ratios, report
from rows import items_costing

SMALL = {"clients": 50, "jobs": 10000, "futures": 5000, "items": 1000000}
LEAST_KIB = 1024  # Less than this is noise.

MACHINES = {2: "core:2 pu:1", 8: "pack:2 [numa] core:4 pu:1", 64: "pack:2 [numa] l3:4 core:8 pu:1"}


def peak_kib(pid: int) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def grow(prefix: Path, what: str, count: int) -> tuple[int, int]:
    """On a fresh daemon: the nanoseconds, and the peak resident KiB of both sides together."""
    with measure.start_rig(prefix) as rig, subprocess.Popen(
            [prefix / "libexec/wsd/bench/growth", what, str(count)], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, env={"WSD_SOCKET": str(rig.socket_path)}) as client:
        took = int(client.stdout.readline() if client.stdout else "")
        return took, peak_kib(client.pid) + peak_kib(rig.daemon_pid)


def report_growth(rig: Rig, rounds: int) -> list[bool]:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    verdicts = []
    for what, count in SMALL.items():
        runs = [[grow(rig.prefix, what, size) for size in (1, count, 10 * count)]
                for _ in range(rounds)]
        small, large = ([float(max(run[i][1] - run[0][1], LEAST_KIB)) for run in runs]
                        for i in (1, 2))
        title = f"{10 * count:,} {what} / {count:,}"
        verdicts += [report(f"{title}: time", [run[2][0] / run[1][0] for run in runs], most=12),
                     report(f"{title}: memory", ratios(large, small), most=12)]
    return verdicts


def count_events(prefix: Path, machine: str, loop: Loop) -> list[float]:
    """For each loop: the numbers that counters.c writes; and steals and wake-ups."""
    with tempfile.NamedTemporaryFile("r") as counts:
        with measure.start_rig(prefix, prefix / "libexec/wsd/bench/wsd_counted",
                               {"HWLOC_SYNTHETIC": machine, "COUNTS": counts.name}) as rig, \
                measure.start_runner(rig, OFFLOAD, loop) as runner:
            measure.release([runner], 0.5)
            measure.read_tallies([runner])
            status = json.loads(subprocess.check_output(
                [prefix / "bin/wsctl", "--socket", rig.socket_path, "status", "--json"]))
            measure.check([runner])
        totals = [*map(int, counts.read().split()),
                  *(sum(worker[key] for worker in status["workers"])
                    for key in ("steals", "sleeps"))]
    return [total / status["clients"][0]["jobs_done"] for total in totals]


def report_counts(rig: Rig, rounds: int) -> list[bool]:
    print("\n| loop | workers | shared writes | to the busiest line | steal attempts | steals "
          "| wake-ups |\n|---|--:|--:|--:|--:|--:|--:|")
    for milliseconds in (1, 100):
        loop = Loop(items_costing(rig, 1000 * milliseconds))
        for workers, machine in MACHINES.items():
            runs = [count_events(rig.prefix, machine, loop) for _ in range(rounds)]
            print(f"| {milliseconds} ms | {workers} |",
                  *(f"{statistics.median(counts):,.1f} |" for counts in zip(*runs)))
    return []


CASES = {"growth": report_growth, "counts": report_counts}
