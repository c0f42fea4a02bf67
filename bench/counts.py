"""Counts of what grows with the number of workers, on made-up machines. Nothing here is timed."""

import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import measure
from measure import Loop, Pool, Rig
from pools import LOCAL, OFFLOAD
from rounds import Effort
from rows import items_costing

MACHINES = {2: "core:2 pu:1", 8: "pack:2 [numa] core:4 pu:1", 64: "pack:2 [numa] l3:4 core:8 pu:1"}
RUNS = 3
PHASES = 1000

# What counters.c writes, and how the daemon's figure and the client's make one.
COLUMNS: dict[str, Callable[[tuple[int, ...]], int]] = {
    "shared writes": sum, "to the busiest line": max, "shared reads": sum, "steal attempts": sum,
    "steals": sum, "sleeps": sum}

# It runs a client with that environment, and returns how many uses it made of what is counted.
Use = Callable[[Rig, dict[str, str]], float]


def run_loops(pool: Pool, loop: Loop, rig: Rig, environment: dict[str, str]) -> float:
    with measure.start_runner(rig, replace(pool, environment=tuple(environment.items())),
                              loop) as runner:
        measure.give_times(runner, 0, 1e10, 2e7 / loop.items + 10)
        loops = measure.read_tallies([runner])[0].loops
        measure.check([runner])
    return loops + 1


def run_construct(name: str, rig: Rig, environment: dict[str, str]) -> float:
    """Members yield as they spin, so that each keeps a seat, as it would on a real machine."""
    subprocess.run([rig.prefix / "libexec/wsd/bench/phases", name, str(PHASES)], check=True,
                   env={"WSD_SOCKET": str(rig.socket_path), "COUNTS_YIELD": "1", **environment})
    return PHASES


def count(rig: Rig, workers: int, use: Use, spin_us: int) -> list[float]:
    """For each use, on a fresh daemon."""
    folder = rig.prefix / "libexec/wsd/bench/counted"
    with tempfile.NamedTemporaryFile("r") as counts:
        with measure.start_rig(rig.prefix, folder / "wsd",
                               {"HWLOC_SYNTHETIC": MACHINES[workers], "COUNTS": counts.name},
                               f"--spin-us={spin_us}") as counted:
            uses = use(counted, {"LD_LIBRARY_PATH": str(folder), "COUNTS": counts.name,
                                 "OMP_NUM_THREADS": str(workers)})
        daemon_and_client = [list(map(int, line.split())) for line in counts]
    if len(daemon_and_client) != 2:
        raise RuntimeError("the daemon or the client was not counted")
    return [combine(column) / uses
            for combine, column in zip(COLUMNS.values(), zip(*daemon_and_client))]


def report_counts(rig: Rig, _effort: Effort) -> list[str]:
    uses: dict[str, tuple[Use, int]] = {
        **{f"{what}, {ms} ms": (partial(run_loops, pool, Loop(items_costing(rig, 1000 * ms))), 200)
           for what, pool in (("a module's loop", OFFLOAD), ("a loop on loans", LOCAL))
           for ms in (1, 100)},
        **{f"an OpenMP {name}": (partial(run_construct, name), 20000)
           for name in ("region", "barrier")}}
    print("\n| for each | workers |", *(f"{name} |" for name in COLUMNS))
    print("|---|--:|" + "--:|" * len(COLUMNS))
    for what, (use, spin_us) in uses.items():
        for workers in MACHINES:
            runs = [count(rig, workers, use, spin_us) for _ in range(RUNS)]
            print(f"| {what} | {workers} |",
                  *(f"{statistics.median(column):,.1f} |" for column in zip(*runs)), flush=True)
    return []


CASES = {"counts": report_counts}
