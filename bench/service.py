"""The daemon as a service: its start from cold, being watched, and serving MPI ranks."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import measure
from measure import CPUS, Loop, Pool, Rig
from pools import OFFLOAD, WSD
from report import Target, skip
from rounds import Effort, Goal, Race, collect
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
    time.sleep(0.04)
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


def report_cold(rig: Rig, effort: Effort) -> list[str]:
    ways = {"socket-activated": True}
    if not Path("/run/wsd/socket").exists():  # The library would use that.
        ways["auto-started"] = False
    return collect(effort, {f"ms from a cold {way} daemon to the first result": Target(50)
                            for way in ways},
                   lambda: [start_cold(rig, is_activated) for is_activated in ways.values()])


def report_watched(rig: Rig, effort: Effort) -> list[str]:
    loop = Loop(items_costing(rig, 25))
    watched = replace(WSD, name="a client under wsctl top")
    top = [str(rig.prefix / "bin/wsctl"), "--socket", str(rig.socket_path), "top", "--json",
           "--interval", "0.2"]

    def microseconds(pool: Pool) -> float:
        with ExitStack() as stack:
            if pool == watched:
                stack.callback(
                    stack.enter_context(subprocess.Popen(top, stdout=subprocess.DEVNULL)).terminate)
            took = measure.microseconds_per_loop(rig, pool, loop, 0.3)
        return took

    return Race(effort, [Goal(watched, (WSD,), Target(1.02))], microseconds).report("25 µs", " µs")


@dataclass(frozen=True)
class Launch:
    name: str
    words: tuple[str, ...]  # For mpirun.


def report_mpi(rig: Rig, effort: Effort) -> list[str]:
    folder = rig.prefix / "libexec/wsd/examples"
    if not shutil.which("mpirun") or not (folder / "zoom").exists():
        return skip("MPI", "install openmpi-bin and libopenmpi-dev")
    bound, full = ("--bind-to", "hwthread"), ("--bind-to", "none", "-x", f"OMP_NUM_THREADS={CPUS}")
    ours = Launch("wsd", (*bound, "-x", f"WSD_SOCKET={rig.socket_path}", "./zoom"))
    rivals = (Launch("one thread per rank", (*bound, "./zoom-openmp")),
              Launch("a full OpenMP pool per rank", (*full, "./zoom-openmp")),
              Launch("a full passive OpenMP pool per rank",
                     (*full, "-x", "OMP_WAIT_POLICY=passive", "./zoom-openmp")))
    mpirun = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "-n", str(CPUS),
              "--mca", "btl", "self,vader"]
    answers = set()

    def seconds(launch: Launch) -> float:
        words = subprocess.check_output([*mpirun, *launch.words], cwd=folder, text=True,
                                        stdin=subprocess.DEVNULL).split()
        answers.add(words[0])
        if len(answers) != 1:
            raise RuntimeError(f"zoom gave different answers: {answers}")
        return float(words[3])

    return Race(effort, [Goal(ours, rivals)], seconds).report("MPI ranks with uneven work", " s")


CASES = {"cold": report_cold, "watched": report_watched, "mpi": report_mpi}
