"""The daemon as a service: its start from cold, being watched, and serving MPI ranks."""

import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import measure
from measure import Loop, Rig
from pools import OFFLOAD, WSD
from report import ratios, report
from rows import items_costing


def first_result_ms(rig: Rig, folder: str, path: Path) -> float:
    """From starting a program to the end of its first loop, with nothing serving at `path`."""
    pool = replace(OFFLOAD, environment=(("WSD_SOCKET", ""), ("XDG_RUNTIME_DIR", folder)))
    start = time.monotonic()
    with measure.start_runner(rig, pool, Loop(1)):
        took = time.monotonic() - start
    status = subprocess.check_output(
        [rig.prefix / "bin/wsctl", "--socket", path, "status", "--json"])
    os.kill(json.loads(status)["pid"], signal.SIGTERM)
    time.sleep(measure.WARM_UP_S)
    return 1e3 * took


def start_cold(rig: Rig, is_activated: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "wsd/socket")
        path.parent.mkdir(mode=0o700)
        if not is_activated:
            return first_result_ms(rig, folder, path)
        with subprocess.Popen(["systemd-socket-activate", "-l", path, rig.prefix / "bin/wsd"],
                              stderr=subprocess.PIPE) as activator:
            if not activator.stderr or b"Listening" not in activator.stderr.readline():
                raise RuntimeError("systemd-socket-activate did not start")
            return first_result_ms(rig, folder, path)


def report_cold(rig: Rig, rounds: int) -> list[bool]:
    ways = {"socket-activated": True}
    if not Path("/run/wsd/socket").exists():  # The library would use that.
        ways["auto-started"] = False
    return [report(f"ms from a cold {way} daemon to the first result",
                   [start_cold(rig, is_activated) for _ in range(2 * rounds + 1)], most=50)
            for way, is_activated in ways.items()]


def report_watched(rig: Rig, rounds: int) -> list[bool]:
    loop = Loop(items_costing(rig, 25))
    top = [str(rig.prefix / "bin/wsctl"), "--socket", str(rig.socket_path), "top", "--json",
           "--interval", "0.2"]
    slowdowns = []
    for _ in range(2 * rounds + 1):
        alone = measure.microseconds_per_loop(rig, WSD, loop, 0.3)
        with subprocess.Popen(top, stdout=subprocess.DEVNULL) as watcher:
            try:
                slowdowns.append(measure.microseconds_per_loop(rig, WSD, loop, 0.3) / alone)
            finally:
                watcher.terminate()
    return [report("25 µs: time under wsctl top / unwatched", slowdowns, most=1.02)]


def report_mpi(rig: Rig, rounds: int) -> list[bool]:
    folder = rig.prefix / "libexec/wsd/examples"
    if not shutil.which("mpirun") or not (folder / "zoom").exists():
        print("| MPI | skipped: install openmpi-bin and libopenmpi-dev | | | |")
        return []
    cpus = len(os.sched_getaffinity(0))
    full = ["--bind-to", "none", "-x", f"OMP_NUM_THREADS={cpus}"]
    ways = {
        "wsd": ["--bind-to", "hwthread", "-x", f"WSD_SOCKET={rig.socket_path}", "./zoom"],
        "one thread per rank": ["--bind-to", "hwthread", "./zoom-openmp"],
        "a full OpenMP pool per rank": [*full, "./zoom-openmp"],
        "the same, passive": [*full, "-x", "OMP_WAIT_POLICY=passive", "./zoom-openmp"],
    }
    mpirun = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "-n", str(cpus),
              "--mca", "btl", "self,vader"]
    times: dict[str, list[float]] = {way: [] for way in ways}
    answers = set()
    order = random.Random(0)
    for _ in range(rounds):
        for way in order.sample(list(ways), len(ways)):
            words = subprocess.check_output([*mpirun, *ways[way]], cwd=folder, text=True,
                                            stdin=subprocess.DEVNULL).split()
            answers.add(words[0])
            times[way].append(float(words[3]))
    if len(answers) != 1:
        raise RuntimeError(f"zoom gave different answers: {answers}")
    return [report(f"MPI: speed of wsd / {way} ({statistics.median(times[way]):.2f} s)",
                   ratios(times[way], times["wsd"])) for way in ways if way != "wsd"]


CASES = {"cold": report_cold, "watched": report_watched, "mpi": report_mpi}
