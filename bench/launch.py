"""Runs unchanged programs, under wsrun or in one of OpenMP's settings, and checks answers."""

import math
import os
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from threading import Timer

from measure import Rig
from openmp_programs import Program


@dataclass(frozen=True)
class Setting:
    name: str
    environment: tuple[tuple[str, str], ...] = ()
    wsrun: tuple[str, ...] | None = None  # Its options, if it is used.
    niceness: int = 0


WSRUN = Setting("wsrun", wsrun=())
URGENT = Setting("wsrun", wsrun=("--priority", "urgent"))
BATCH = Setting("wsrun", wsrun=("--priority", "batch"))
STOCK = Setting("stock")
ONE = Setting("one thread", (("OMP_NUM_THREADS", "1"), ("OMP_THREAD_LIMIT", "1")))
PASSIVE = Setting("passive", (("OMP_WAIT_POLICY", "passive"), ("OPENBLAS_THREAD_TIMEOUT", "4")))
PEERS = (STOCK, PASSIVE, ONE)

answers: dict[Program, bytes] = {}


def launcher_of(rig: Rig, setting: Setting) -> tuple[str, ...]:
    if setting.wsrun is not None:
        return (str(rig.prefix / "bin/wsrun"), *setting.wsrun)
    return ("nice", f"-n{setting.niceness}") if setting.niceness else ()


def start(rig: Rig, setting: Setting, command: tuple[str, ...],
          output: int) -> subprocess.Popen[bytes]:
    environment = {"PATH": os.defpath, "WSD_SOCKET": str(rig.socket_path),
                   **dict(setting.environment)}
    return subprocess.Popen([*launcher_of(rig, setting), *command], env=environment, stdout=output,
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


@dataclass(frozen=True)
class Arrival:
    program: Program
    setting: Setting
    delay: float = 0
    limit: float = 600  # The seconds after which the program is stopped.


def run_one(rig: Rig, arrival: Arrival, begun: float) -> float:
    """Returns the seconds from the program's arrival to its end, or to its limit."""
    program, setting, due = arrival.program, arrival.setting, begun + arrival.delay
    with tempfile.TemporaryFile() as output, \
            start(rig, setting, program.command, output.fileno()) as process:
        timer = Timer(due + arrival.limit - time.monotonic(), kill_with_children, [process])
        timer.start()
        status = process.wait()
        seconds = time.monotonic() - due
        timer.cancel()
        if seconds >= arrival.limit:
            return arrival.limit
        output.seek(0)
        answer = output.read()
    if status or not answer or not is_usual_answer(setting, program, answer):
        raise RuntimeError(f"{program.name} failed or gave another answer with {setting.name}")
    return seconds


def run_all(rig: Rig, arrivals: list[Arrival]) -> list[float]:
    """Does that for each of the arrivals, which are in the order of their delays."""
    begun, runs = time.monotonic(), []
    with ThreadPoolExecutor(len(arrivals)) as threads:
        for arrival in arrivals:
            time.sleep(max(begun + arrival.delay - time.monotonic(), 0))
            runs.append(threads.submit(run_one, rig, arrival, begun))
    return [run.result() for run in runs]
