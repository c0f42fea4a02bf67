"""Counts of what grows with the number of workers, on made-up machines. Nothing here is timed."""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

import measure
from measure import Loop, Rig
from pools import OFFLOAD
from rounds import Effort
from rows import items_costing

MACHINES = {2: "core:2 pu:1", 8: "pack:2 [numa] core:4 pu:1", 64: "pack:2 [numa] l3:4 core:8 pu:1"}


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


def report_counts(rig: Rig, effort: Effort) -> list[str]:
    print("\n| loop | workers | shared writes | to the busiest line | steal attempts | steals "
          "| wake-ups |\n|---|--:|--:|--:|--:|--:|--:|")
    for milliseconds in (1, 100):
        loop = Loop(items_costing(rig, 1000 * milliseconds))
        for workers, machine in MACHINES.items():
            runs = [count_events(rig.prefix, machine, loop) for _ in range(effort.rounds)]
            print(f"| {milliseconds} ms | {workers} |",
                  *(f"{statistics.median(counts):,.1f} |" for counts in zip(*runs)))
    return []


CASES = {"counts": report_counts}
