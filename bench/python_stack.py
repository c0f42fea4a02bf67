"""Python's numerical libraries from conda-forge, under wsrun and with their own settings."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import launch
import openmp
from launch import ONE, STOCK, WSRUN, Setting
from measure import Case, Rig
from openmp_programs import Program
from report import Target, skip
from rounds import Effort, Goal, Race

SCRIPT = str(Path(__file__).with_name("python_workloads.py"))
COMMON_PACKAGES = ("python=3.12", "numpy", "scipy", "threadpoolctl")
PACKAGES = {"OpenBLAS": ("libblas=*=*openblas", "libopenblas=*=*pthreads*"),
            "MKL": ("libblas=*=*mkl", "pytorch=*=cpu_mkl*")}


def python_of(rig: Rig, blas: str) -> Path:
    return rig.prefix / "python" / blas / "bin/python"


def install(rig: Rig) -> bool:
    """Returns whether both environments are there."""
    for blas, packages in PACKAGES.items():
        python = python_of(rig, blas)
        command = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(python.parents[1]),
                   "--override-channels", "--channel", "conda-forge", *COMMON_PACKAGES, *packages]
        if not python.exists() and not (shutil.which("micromamba") and subprocess.run(
                command, stdout=subprocess.DEVNULL).returncode == 0):
            return False
    return True


def workload(rig: Rig, blas: str, name: str) -> Program:
    """PyTorch computes in single precision."""
    is_torch = name.endswith("training")
    title = f"PyTorch, {name}" if is_torch else f"{name} on {blas}"
    return Program(title, (str(python_of(rig, blas)), SCRIPT, name),
                   tolerance=1e-5 if is_torch else 1e-9)


def report_workloads(rig: Rig, effort: Effort) -> list[str]:
    return openmp.report_rows(rig, effort, [
        workload(rig, "OpenBLAS", "products"), workload(rig, "OpenBLAS", "spectra"),
        workload(rig, "MKL", "solves"), workload(rig, "MKL", "training")])


def report_large_teams(rig: Rig, effort: Effort) -> list[str]:
    team = (("TEAM", "32"), ("OMP_NUM_THREADS", "32"), ("MKL_DYNAMIC", "false"))
    goal = Goal(replace(WSRUN, environment=team), (replace(STOCK, environment=team),), Target(0.5))
    programs = (workload(rig, "OpenBLAS", "products"), workload(rig, "MKL", "products"),
                workload(rig, "MKL", "short training"))
    return [verdict for program in programs for verdict in openmp.race_copies(
        rig, effort, [goal], program, 2).report(f"{program.name} × 2, teams of 32", " s")]


def report_urgent(rig: Rig, effort: Effort) -> list[str]:
    programs = [workload(rig, blas, "products") for blas in PACKAGES]
    return [verdict for program in programs
            for verdict in openmp.report_beside_batch(rig, effort, program, 2 * programs)]


def report_idle(rig: Rig, effort: Effort) -> list[str]:
    command = workload(rig, "OpenBLAS", "idle").command

    def cpu_ms(setting: Setting) -> float:
        return 1000 * float(launch.start(rig, setting, command, subprocess.PIPE).communicate()[0])

    return Race(effort, [Goal(WSRUN, (ONE,)), Goal(WSRUN, (STOCK,), Target(1))],
                cpu_ms).report("importing numpy on OpenBLAS and sleeping", " ms of CPU")


def report_blas_ways(rig: Rig, effort: Effort) -> list[str]:
    """The other two ways to put OpenBLAS on the pool, against wsrun's own."""
    callback = str(rig.prefix / "libexec/wsd/bench/blas_callback.so")
    ways = (Setting("a fixed count", (("WSD_OPENBLAS_THREADS", "fixed"),), wsrun=()),
            Setting("the callback", (("WSD_ADOPT", "none"), ("OPENBLAS_THREAD_TIMEOUT", "4"),
                                     ("BLAS_CALLBACK", callback)), wsrun=()))
    program = workload(rig, "OpenBLAS", "products")
    return [verdict for copies in (1, 2) for verdict in openmp.race_copies(
        rig, effort, [Goal(WSRUN, (way,)) for way in ways], program, copies
    ).report(f"{program.name} × {copies}", " s")]


def if_installed(case: Case) -> Case:
    return lambda rig, effort: case(rig, effort) if install(rig) else \
        skip("Python", "micromamba is missing, or could not install the libraries")


CASES = {name: if_installed(case) for name, case in {
    "python-workloads": report_workloads, "python-large-teams": report_large_teams,
    "python-urgent": report_urgent, "python-idle": report_idle,
    "blas-ways": report_blas_ways}.items()}
