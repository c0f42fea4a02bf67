"""The task workloads: fork/join trees, follow-ups, reductions, streams and sorting."""

import resource
import shutil
import subprocess
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from measure import Case, Rig
from report import Target, skip
from rounds import Effort, Goal, Race

SOURCE = Path(__file__).resolve().parent / "tasks"
DEBIAN_CRATES = Path("/usr/share/cargo/registry")
STACK_SIZE = 256 << 20


@dataclass(frozen=True)
class Entrant:
    name: str
    program: str
    variant: str = "default"
    mode: str = ""


JOIN2 = Entrant("wsd, module", "tasks_wsd", "join2")
FORK = Entrant("wsd, ws_fork", "tasks_wsd", "fork")
INLINE = Entrant("the same on one thread", "tasks_wsd", "join2", "inline")
LOCAL = Entrant("wsd, lambdas", "tasks_local")
LOCAL_SORT = Entrant("wsd, lambdas", "tasks_sort", "wsd")
TBB_SORT = Entrant("oneTBB", "tasks_sort", "tbb")
GNU_SORT = Entrant("libstdc++'s parallel mode", "tasks_sort", "gnu")
TBB = Entrant("oneTBB", "tasks_tbb")
GOMP = Entrant("libgomp", "tasks_gomp")
LLVM = Entrant("LLVM OpenMP", "tasks_llvm")
RAYON = Entrant("rayon", "rayon")
FORK_JOIN = Entrant("ForkJoinPool", "java", "fork-join")
EXECUTOR = Entrant("ThreadPoolExecutor", "java", "executor")
BATCHES = Entrant("wsd, in batches", "tasks_wsd", "512")
SINGLY = Entrant("wsd, socket, singly", "tasks_wsd", "1", "socket")
SERIAL = Entrant("one thread", "tasks_wsd", "serial")
TREE_PEERS = (TBB, GOMP, LLVM, RAYON, FORK_JOIN)


@dataclass(frozen=True)
class Workload:
    key: str
    title: str
    answer: int | None  # If None, all must give what the first did.
    goals: tuple[Goal[Entrant], ...]


def tree_goals(least: float) -> tuple[Goal[Entrant], ...]:
    """The last shows how near the pool is to the ideal, which is one over the number of CPUs."""
    return (Goal(JOIN2, TREE_PEERS, Target(least=least)), Goal(LOCAL, TREE_PEERS, Target(least=1)),
            Goal(JOIN2, (INLINE,)))


SORT_GOALS = (Goal(LOCAL_SORT, (TBB_SORT, GNU_SORT), Target(least=1)),)
WORKLOADS = (
    Workload("fib", "fib(34)", 5702887, (
        *(Goal(ours, TREE_PEERS, Target(least=3)) for ours in (JOIN2, LOCAL)),
        Goal(FORK, (JOIN2,), Target(1.25)))),
    Workload("t1", "UTS T1", 4130071, tree_goals(1)),
    Workload("t3", "UTS T3", 4112897, tree_goals(1.05)),
    Workload("queens", "N-Queens 13", 73712, tree_goals(1.05)),
    Workload("actors", "actors", 20000000, (Goal(JOIN2, (FORK_JOIN, EXECUTOR), Target(least=1)),)),
    Workload("hops", "actors that share no counters", None,
             (Goal(JOIN2, (FORK_JOIN, EXECUTOR), Target(least=1)),)),
    Workload("uneven", "uneven map-reduce", None, (
        Goal(JOIN2, (FORK_JOIN, EXECUTOR), Target(least=1)),)),
    Workload("empty", "2048 empty tasks", 2048, (Goal(BATCHES, (SINGLY,), Target(least=5)),)),
    Workload("stream", "foreach of 100,000", None, (Goal(JOIN2, (SERIAL,), Target(least=1.6)),)),
    Workload("numbers", "comparison sort of 10⁶ numbers", None, SORT_GOALS),
    Workload("strings", "comparison sort of 10⁶ strings", None, SORT_GOALS),
)

Commands = dict[str, list[str]]


def build_rayon(folder: Path, work: Path) -> Commands:
    if not shutil.which("cargo") or not list(DEBIAN_CRATES.glob("rayon-1*")):
        skip("rayon", "install cargo and librust-rayon-dev")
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
        skip("Java's pools", "install default-jdk-headless, version 17 or later")
        return {}
    subprocess.run(["javac", "-d", work, SOURCE / "Tasks.java"], check=True)
    return {"java": [java, "-Xss256m", "-Xms1g", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch",
                     "-cp", str(work), "Tasks"]}


@cache
def find_commands(prefix: Path) -> Commands:
    folder, work = prefix / "libexec/wsd/bench", prefix / "var/bench"
    work.mkdir(parents=True, exist_ok=True)
    commands = {path.name: [str(path)] for path in folder.glob("tasks_*")}
    return commands | build_rayon(folder, work) | build_java(work)


def enlarge_stack() -> None:
    """For the peers' main threads."""
    _, hard = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_SIZE if hard < 0 else hard, hard))


def report_workload(workload: Workload, rig: Rig, effort: Effort) -> list[str]:
    commands = find_commands(rig.prefix)
    answers = [] if workload.answer is None else [workload.answer]

    def milliseconds(entrant: Entrant) -> float:
        output = subprocess.check_output(
            [*commands[entrant.program], workload.key, entrant.variant], preexec_fn=enlarge_stack,
            env={"WSD_SOCKET": str(rig.socket_path), "WSD_MODE": entrant.mode,
                 "OMP_STACKSIZE": f"{STACK_SIZE}B"})
        answer, nanoseconds = map(int, output.split())
        answers.append(answer)
        if answer != answers[0]:
            raise RuntimeError(f"{entrant.name} gave {answer}, not {answers[0]}")
        return nanoseconds / 1e6

    goals = [replace(goal, rivals=rivals) for goal in workload.goals
             if (rivals := tuple(rival for rival in goal.rivals if rival.program in commands))]
    return Race(replace(effort, seconds=2 * effort.seconds), goals,
                milliseconds).report(workload.title, " ms")


CASES: dict[str, Case] = {workload.key: partial(report_workload, workload)
                          for workload in WORKLOADS}
