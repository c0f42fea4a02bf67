"""Runs the benchmark's programs, and reads what the kernel knows of them."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from rounds import Effort

WARM_UP_S = 0.02
PERF_STAT = ("perf", "stat", "-x,", "-e", "raw_syscalls:sys_enter")
PERF_COUNT_S = 0.3
PERF_RUN_S = 1.5  # perf can take long to start.

CPUS = len(os.sched_getaffinity(0))

Runner = subprocess.Popen[str]


@dataclass(frozen=True)
class Pool:
    """A pool in one of its settings."""

    name: str
    program: str
    variant: str = "default"
    environment: tuple[tuple[str, str], ...] = ()
    niceness: int = 0


@dataclass(frozen=True)
class Loop:
    """What a process runs, as runner.c describes it."""

    items: int
    body: str = "compute"
    first_slow: int = 0
    serial_items: int = 0
    period_us: int = 0
    seed: int = 0


@dataclass(frozen=True)
class Tally:
    """As in runner.c."""

    loops: float
    ns: float
    cpu_ns: float
    median_ns: float
    p99_ns: float
    first_ns: float
    pooled_part: float

    @property
    def rate(self) -> float:
        return self.loops / self.ns * 1e9


@dataclass(frozen=True)
class Rig:
    """An installed tree, and a private daemon that runs from it."""

    prefix: Path
    socket_path: Path
    daemon_pid: int


# A case prints its rows, and returns their verdicts.
Case = Callable[[Rig, Effort], list[str]]


@contextmanager
def start_rig(prefix: Path, program: Path | None = None,
              environment: dict[str, str] | None = None, *options: str) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder, \
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        path = Path(folder, "socket")
        notices.bind(f"{folder}/notices")
        notices.settimeout(10)
        with subprocess.Popen([program or prefix / "bin/wsd", "--socket", path, *options],
                              env={"NOTIFY_SOCKET": f"{folder}/notices", **(environment or {})},
                              stderr=subprocess.DEVNULL) as daemon:
            try:
                notices.recv(64)
                yield Rig(prefix, path, daemon.pid)
            finally:
                daemon.terminate()


@contextmanager
def spawn_runner(rig: Rig, pool: Pool, loop: Loop) -> Iterator[Runner]:
    # Nothing is inherited, so that a setting such as OMP_NUM_THREADS cannot skew a pool.
    environment = {"WSD_SOCKET": str(rig.socket_path), **dict(pool.environment)}
    program = rig.prefix / "libexec/wsd/bench" / pool.program
    numbers = (loop.items, loop.first_slow, loop.serial_items, loop.period_us, loop.seed)
    command = [*(["nice", f"-n{pool.niceness}"] if pool.niceness else []), str(program),
               pool.variant, loop.body, *map(str, numbers)]
    with subprocess.Popen(command, env=environment, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as runner:
        try:
            yield runner
        finally:
            runner.kill()


def await_ready(runner: Runner) -> None:
    """Until it has run one loop, and waits to be told when to run more."""
    if not runner.stdout or runner.stdout.readline() != "ready\n":
        raise RuntimeError(f"{runner.args!r} did not start")


@contextmanager
def start_runner(rig: Rig, pool: Pool, loop: Loop) -> Iterator[Runner]:
    with spawn_runner(rig, pool, loop) as runner:
        await_ready(runner)
        yield runner


def give_times(runner: Runner, start_ns: int, seconds: float, quota: float = 0) -> None:
    print(start_ns, start_ns + int(seconds * 1e9), quota, file=runner.stdin, flush=True)


def release(runners: list[Runner], seconds: float, quotas: list[float] | None = None) -> None:
    """Returns when they have warmed up, which takes longer the more there are for each CPU."""
    start = time.monotonic_ns() + int(WARM_UP_S * max(len(runners) / CPUS, 1) * 1e9)
    for runner, quota in zip(runners, quotas or [0] * len(runners)):
        give_times(runner, start, seconds, quota)
    time.sleep(max(start - time.monotonic_ns(), 0) / 1e9)


def read_tallies(runners: list[Runner]) -> list[Tally]:
    return [Tally(*map(float, runner.stdout.readline().split()))
            for runner in runners if runner.stdout]


def end_input(runner: Runner) -> None:
    """Lets it check its items and exit, as soon as it has been timed."""
    if runner.stdin:
        runner.stdin.close()


def check(runners: list[Runner]) -> None:
    for runner in runners:
        end_input(runner)
    for runner in runners:
        if runner.wait() != 0:
            raise RuntimeError(f"{runner.args!r} failed")


def run(rig: Rig, plays: list[tuple[Pool, Loop]], seconds: float,
        quotas: list[float] | None = None) -> tuple[list[Tally], int]:
    """Runs processes together. Returns their tallies, and the daemon's nanoseconds of CPU."""
    with ExitStack() as stack:
        runners = [stack.enter_context(start_runner(rig, pool, replace(loop, seed=seed)))
                   for seed, (pool, loop) in enumerate(plays)]
        release(runners, seconds, quotas)
        before = cpu_nanoseconds(rig.daemon_pid)
        tallies = read_tallies(runners)
        used = cpu_nanoseconds(rig.daemon_pid) - before
        check(runners)
    await_quiet(rig)
    return tallies, used


def microseconds_per_loop(rig: Rig, pool: Pool, loop: Loop, seconds: float) -> float:
    return 1e6 / run(rig, [(pool, loop)], seconds)[0][0].rate


def may_count_system_calls() -> bool:
    return bool(shutil.which("perf")) and \
        subprocess.run([*PERF_STAT, "true"], capture_output=True).returncode == 0


def system_calls_per_100_loops(rig: Rig, pool: Pool, loop: Loop) -> float:
    """In the client and the daemon, in mid-run."""
    with start_runner(rig, pool, loop) as runner:
        started = time.monotonic()
        release([runner], PERF_RUN_S)
        report = subprocess.run([*PERF_STAT, "--timeout", f"{1000 * PERF_COUNT_S:.0f}",
                                 "-p", f"{runner.pid},{rig.daemon_pid}"], capture_output=True,
                                text=True, check=True, env={**os.environ, "LC_ALL": "C"})
        if time.monotonic() - started > PERF_RUN_S:
            raise RuntimeError("the loops ended before perf did")
        calls = int(report.stderr.splitlines()[-1].split(",")[0])
        return 100 * calls / PERF_COUNT_S / read_tallies([runner])[0].rate


def cpu_nanoseconds(pid: int) -> int:
    """From the process's CPU clock, whose id is made as clock_getcpuclockid() makes it."""
    return time.clock_gettime_ns(~pid << 3 | 2)


def await_quiet(rig: Rig) -> None:
    """Until the daemon has finished clearing up after clients that have gone."""
    before = -1
    while before != (before := cpu_nanoseconds(rig.daemon_pid)):
        time.sleep(0.005)


def idle_cost(rig: Rig, pool: Pool, loop: Loop, seconds: float) -> tuple[float, float]:
    """The daemon's milliseconds of CPU, and its resident MiB, with a client that does nothing."""
    with start_runner(rig, pool, loop):
        time.sleep(0.1)
        before = cpu_nanoseconds(rig.daemon_pid)
        time.sleep(seconds)
        used = cpu_nanoseconds(rig.daemon_pid) - before
        pages = int(Path(f"/proc/{rig.daemon_pid}/statm").read_text().split()[1])
    return used / 1e6, pages * os.sysconf("SC_PAGE_SIZE") / 2**20
