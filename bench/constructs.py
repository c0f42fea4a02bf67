"""What OpenMP's constructs cost under wsrun, and what wsrun adds to a program's start."""

import subprocess
import time
from dataclasses import dataclass

import launch
import measure
from launch import PASSIVE, STOCK, WSRUN, Setting
from measure import Rig
from report import Target
from rounds import Effort, Goal, Race, collect


@dataclass(frozen=True)
class Runtime:
    name: str
    setting: Setting
    compiler: str = "gomp"


BOUND = Setting("bound", (("OMP_PROC_BIND", "true"), ("OMP_WAIT_POLICY", "active")))
OURS = Runtime("wsrun", WSRUN)
PEERS = (Runtime("libgomp", STOCK), Runtime("LLVM", STOCK, "llvm"),
         Runtime("libgomp, bound", BOUND), Runtime("LLVM, bound", BOUND, "llvm"))


def run(rig: Rig, runtime: Runtime, construct: str) -> bytes:
    command = (str(rig.prefix / f"libexec/wsd/bench/constructs_{runtime.compiler}"), construct)
    with launch.start(rig, runtime.setting, command, subprocess.PIPE) as process:
        output = process.communicate()[0]
    if process.returncode:
        raise RuntimeError(f"{construct} failed with {runtime.name}")
    return output


def report_constructs(rig: Rig, effort: Effort) -> list[str]:
    verdicts = []
    for construct in ("region", "barrier", "chunk", "reduction", "fib", "queens"):
        target, scale, unit = (Target(least=5), 1e6, " ms") if construct in ("fib", "queens") \
            else (Target(1.1), 1, " ns")
        race = Race(effort, [Goal(OURS, PEERS, target)],
                    lambda runtime: float(run(rig, runtime, construct)) / scale)
        verdicts += race.report(f"OpenMP {construct}", unit)
    return verdicts


def time_start(rig: Rig, runtime: Runtime) -> float:
    measure.await_quiet(rig)
    begun = time.monotonic()
    run(rig, runtime, "start")
    return (time.monotonic() - begun) * 1000


def report_start(rig: Rig, effort: Effort) -> list[str]:
    """The peer waits passively, since a new thread that spins can hold up its own creator."""
    return collect(effort, {"a program with one region: the ms that wsrun adds": Target(3)},
                   lambda: [time_start(rig, OURS) - time_start(rig, Runtime("libgomp", PASSIVE))])


CASES = {"constructs": report_constructs, "start-up": report_start}
