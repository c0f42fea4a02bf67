"""Python's numerical libraries from conda-forge, under wsrun and with their own settings."""

import shutil
import statistics
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import openmp
from measure import Case, Rig
from openmp import ONE, STOCK, WSRUN, Setting, compare, describe
from openmp_programs import Program
from report import figure, ratios, report

SCRIPT = str(Path(__file__).with_name("python_workloads.py"))
COMMON_PACKAGES = ("python=3.12", "numpy", "scipy", "threadpoolctl")
PACKAGES = {"OpenBLAS": ("libblas=*=*openblas", "libopenblas=*=*pthreads*", "scikit-learn"),
            "MKL": ("libblas=*=*mkl", "pytorch=*=cpu_mkl*")}
LINEAR_ALGEBRA = ("products", "solves", "spectra")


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
            print(f"Skipped: micromamba is missing, or could not install numpy on {blas}.")
            return False
    return True


def workload(rig: Rig, blas: str, name: str) -> Program:
    """PyTorch computes in single precision."""
    is_torch = name.endswith("training")
    title = f"PyTorch, {name}" if is_torch else \
        "scikit-learn" if name == "search" else f"{name} on {blas}"
    return Program(title, (str(python_of(rig, blas)), SCRIPT, name),
                   tolerance=1e-5 if is_torch else 1e-9)


def all_workloads(rig: Rig) -> list[Program]:
    return [*(workload(rig, blas, name) for blas in PACKAGES for name in LINEAR_ALGEBRA),
            workload(rig, "MKL", "training"), workload(rig, "OpenBLAS", "search")]


def report_workloads(rig: Rig, rounds: int) -> list[bool]:
    return openmp.report_rows(rig, rounds, openmp.copies_of(all_workloads(rig), (1, 4)))


def report_large_teams(rig: Rig, rounds: int) -> list[bool]:
    team = (("TEAM", "32"), ("OMP_NUM_THREADS", "32"), ("MKL_DYNAMIC", "false"))
    ours, stock = replace(WSRUN, environment=team), replace(STOCK, environment=team)
    verdicts = []
    # MKL's and PyTorch's whole workloads would take stock minutes.
    for blas, name in (*(("OpenBLAS", name) for name in (*LINEAR_ALGEBRA, "search")),
                       *(("MKL", name) for name in ("products", "fewer solves", "spectra",
                                                    "short training"))):
        program = workload(rig, blas, name)
        times = compare(rig, ours, (stock,), [(0, program)] * 2, rounds)
        verdicts.append(report(f"{program.name} × 2, teams of 32: {describe(times)}",
                               ratios(times[ours], times[stock]), most=0.5))
    return verdicts


def report_urgent(rig: Rig, rounds: int) -> list[bool]:
    batch = [workload(rig, blas, name) for blas in PACKAGES for name in ("products", "solves")]
    return [openmp.report_beside_batch(rig, rounds, workload(rig, blas, name), batch)
            for blas in PACKAGES for name in LINEAR_ALGEBRA]


def report_idle(rig: Rig, rounds: int) -> list[bool]:
    """The runs of a round start a moment apart, so that they import in turn."""
    verdicts = []
    for blas in PACKAGES:
        command = workload(rig, blas, "idle").command
        runs: dict[Setting, list[subprocess.Popen[bytes]]] = {WSRUN: [], ONE: [], STOCK: []}
        for _ in range(3 * rounds):
            for setting, processes in runs.items():
                processes.append(openmp.start(rig, setting, command, subprocess.PIPE))
                time.sleep(0.4)
        times = {setting: [1000 * float(process.communicate()[0]) for process in processes]
                 for setting, processes in runs.items()}
        medians = ", ".join(f"{setting.name} {figure(statistics.median(values), 3)} ms"
                            for setting, values in times.items())
        verdicts.append(report(f"CPU time of importing numpy on {blas} and sleeping: {medians}",
                               ratios(times[WSRUN], times[ONE]), most=1))
    return verdicts


def report_blas_ways(rig: Rig, rounds: int) -> list[bool]:
    """The other two ways to put OpenBLAS on the pool, over wsrun's own. They have no target."""
    callback = str(rig.prefix / "libexec/wsd/bench/blas_callback.so")
    ways = (Setting("fixed count", (("WSD_OPENBLAS_THREADS", "fixed"),), uses_wsrun=True),
            Setting("callback", (("WSD_ADOPT", "none"), ("OPENBLAS_THREAD_TIMEOUT", "4"),
                                 ("BLAS_CALLBACK", callback)), uses_wsrun=True))
    programs = [workload(rig, "OpenBLAS", name) for name in ("products", "solves")]
    verdicts = []
    for name, schedule in openmp.copies_of(programs, (1, 4)):
        times = compare(rig, WSRUN, ways, schedule, rounds)
        verdicts += [report(f"{name}: {way.name} over wsrun; {describe(times)}",
                            ratios(times[way], times[WSRUN])) for way in ways]
    return verdicts


def if_installed(case: Case) -> Case:
    return lambda rig, rounds: case(rig, rounds) if install(rig) else []


CASES = {name: if_installed(case) for name, case in {
    "python-workloads": report_workloads, "python-large-teams": report_large_teams,
    "python-urgent": report_urgent, "python-idle": report_idle,
    "blas-ways": report_blas_ways}.items()}
