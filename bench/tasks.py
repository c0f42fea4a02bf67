"""The task workloads: fork/join trees, follow-ups, reductions, streams and sorting."""

import random
import resource
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from measure import Rig
from report import HEADING, figure, ratios, report

SOURCE = Path(__file__).resolve().parent / "tasks"
DEBIAN_CRATES = Path("/usr/share/cargo/registry")
STACK_SIZE = 256 << 20


@dataclass(frozen=True)
class Entrant:
    name: str
    program: str
    variant: str = "default"
    mode: str = ""


JOIN2 = Entrant("wsd", "tasks_wsd", "join2")
FORK = Entrant("wsd, ws_fork", "tasks_wsd", "fork")
LOCAL = Entrant("wsd, lambdas", "tasks_local")
LOCAL_SORT = Entrant("wsd, lambdas", "tasks_sort", "wsd")
TBB_SORT = Entrant("oneTBB", "tasks_sort", "tbb")
TBB = Entrant("oneTBB", "tasks_tbb")
GOMP = Entrant("libgomp", "tasks_gomp")
LLVM = Entrant("LLVM OpenMP", "tasks_llvm")
RAYON = Entrant("rayon", "rayon")
FORK_JOIN = Entrant("ForkJoinPool", "java", "fork-join")
EXECUTOR = Entrant("ThreadPoolExecutor", "java", "executor")
BATCHES = Entrant("wsd", "tasks_wsd", "512")
SINGLY = Entrant("wsd, socket, singly", "tasks_wsd", "1", "socket")
SERIAL = Entrant("serial", "tasks_wsd", "serial")
TREE_PEERS = (TBB, GOMP, LLVM, RAYON, FORK_JOIN)


@dataclass(frozen=True)
class Target:
    """That `ours` is `least` times as fast as the fastest of `rivals`."""

    ours: Entrant
    rivals: tuple[Entrant, ...]
    least: float | None


@dataclass(frozen=True)
class Workload:
    key: str
    title: str
    answer: int | None  # If None, all must give what the first did.
    targets: tuple[Target, ...]


TREE_TARGETS = (Target(JOIN2, TREE_PEERS, 1), Target(LOCAL, TREE_PEERS, None))
WORKLOADS = (
    Workload("fib", "fib(34)", 5702887, (
        Target(JOIN2, (RAYON, FORK_JOIN), 2), Target(JOIN2, (RAYON,), 3),
        Target(LOCAL, (RAYON,), 3),
        Target(FORK, (RAYON, FORK_JOIN), 1.5), Target(JOIN2, (TBB, GOMP, LLVM), None))),
    Workload("t1", "UTS T1", 4130071, TREE_TARGETS),
    Workload("t3", "UTS T3", 4112897, TREE_TARGETS),
    Workload("queens", "N-Queens 13", 73712, TREE_TARGETS),
    Workload("actors", "actors", 20000000, (Target(JOIN2, (FORK_JOIN, EXECUTOR), 1),)),
    Workload("uneven", "uneven map-reduce", None, (
        Target(JOIN2, (FORK_JOIN, EXECUTOR), 1), Target(JOIN2, (TBB, GOMP, LLVM, RAYON), None))),
    Workload("empty", "2048 empty tasks", 2048, (Target(BATCHES, (SINGLY,), 5),)),
    Workload("stream", "foreach of 100,000", None, (Target(JOIN2, (SERIAL,), 1.6),)),
    Workload("sort", "sort 10⁷", 10000000, (Target(JOIN2, (TBB,), 1), Target(LOCAL, (TBB,), None))),
    Workload("strings", "sort 10⁶ strings", None, (Target(LOCAL_SORT, (TBB_SORT,), 1),)),
    Workload("structs", "sort 10⁶ structs", None, (Target(LOCAL_SORT, (TBB_SORT,), 1),)),
)

Commands = dict[str, list[str]]
Times = dict[Entrant, list[float]]


def build_rayon(folder: Path, work: Path) -> Commands:
    if not shutil.which("cargo") or not list(DEBIAN_CRATES.glob("rayon-1*")):
        print("Skipping rayon: install cargo and librust-rayon-dev.")
        return {}
    shutil.copytree(SOURCE, work / "rayon", dirs_exist_ok=True)
    subprocess.run(
        ["cargo", "rustc", "--quiet", "--release", "--offline",
         "--config", "source.crates-io.replace-with='debian'",
         "--config", f"source.debian.directory='{DEBIAN_CRATES}'",
         "--", f"-L{folder}", "-lkernels", f"-Clink-arg=-Wl,-rpath,{folder}"],
        cwd=work / "rayon", check=True)
    return {"rayon": [str(work / "rayon/target/release/tasks_rayon")]}


def build_java(work: Path) -> Commands:
    java = shutil.which("java")
    if not java or not shutil.which("javac"):
        print("Skipping Java's pools: install default-jdk-headless, version 17 or later.")
        return {}
    subprocess.run(["javac", "-d", work, SOURCE / "Tasks.java"], check=True)
    return {"java": [java, "-Xss256m", "-Xms1g", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch",
                     "-cp", str(work), "Tasks"]}


def find_commands(prefix: Path) -> Commands:
    folder, work = prefix / "libexec/wsd/bench", prefix / "var/bench"
    work.mkdir(parents=True, exist_ok=True)
    commands = {path.name: [str(path)] for path in folder.glob("tasks_*")}
    return commands | build_rayon(folder, work) | build_java(work)


def run_rounds(rig: Rig, commands: Commands, workload: Workload, rounds: int) -> Times:
    """Milliseconds per run. Every answer is checked."""
    times: Times = {entrant: [] for target in workload.targets
                    for entrant in (target.ours, *target.rivals) if entrant.program in commands}
    expected = workload.answer
    order = random.Random(0)
    print(f"{workload.title} ", end="", file=sys.stderr, flush=True)
    for _ in range(rounds):
        for entrant in order.sample(list(times), len(times)):
            output = subprocess.check_output(
                [*commands[entrant.program], workload.key, entrant.variant],
                env={"WSD_SOCKET": str(rig.socket_path), "WSD_MODE": entrant.mode,
                     "OMP_STACKSIZE": f"{STACK_SIZE}B"})
            answer, nanoseconds = map(int, output.split())
            expected = answer if expected is None else expected
            if answer != expected:
                raise RuntimeError(f"{entrant.name} gave {answer}, not {expected}")
            times[entrant].append(nanoseconds / 1e6)
        print(".", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    return times


def report_workload(workload: Workload, times: Times) -> list[bool]:
    results = []
    for target in workload.targets:
        rivals = [rival for rival in target.rivals if rival in times]
        if rivals:
            best = min(rivals, key=lambda rival: statistics.median(times[rival]))
            name = f"the best of {len(rivals)}, {best.name}" if len(rivals) > 1 else best.name
            results.append(report(f"{workload.title}: speed of {target.ours.name} / {name}",
                                  ratios(times[best], times[target.ours]), least=target.least))
    return results


def compare(rig: Rig, workloads: list[Workload], rounds: int) -> list[bool]:
    commands = find_commands(rig.prefix)
    _, hard = resource.getrlimit(resource.RLIMIT_STACK)  # For the peers' main threads.
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_SIZE if hard < 0 else hard, hard))
    times = {workload: run_rounds(rig, commands, workload, rounds) for workload in workloads}

    print(f"\nMilliseconds per run, medians of {rounds} rounds:\n\n| workload | times |\n|---|---|")
    for workload, row in times.items():
        medians = sorted((statistics.median(runs), entrant.name) for entrant, runs in row.items())
        print(f"| {workload.title} |", "; ".join(f"{name} {figure(ms)}" for ms, name in medians),
              "|")
    print(HEADING)
    return [met for workload, row in times.items() for met in report_workload(workload, row)]
