"""Runs the benchmark's programs, and reads what the kernel knows of them."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

WARM_UP_S = 0.04
PERF_RUN_S = 4  # perf counts for one of these, but can take long to start.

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
    serial_items: int = 0
    period_us: int = 0


@dataclass(frozen=True)
class Tally:
    """As in runner.c."""

    loops: int
    ns: int
    cpu_ns: int
    median_ns: int
    p99_ns: int
    first_ns: int

    @property
    def rate(self) -> float:
        return self.loops / self.ns * 1e9


@dataclass(frozen=True)
class Rig:
    """An installed tree, and a private daemon that runs from it."""

    prefix: Path
    socket_path: Path
    daemon_pid: int


# A case runs so many rounds, prints its rows, and returns whether each has met its target.
Case = Callable[[Rig, int], list[bool]]


@contextmanager
def start_rig(prefix: Path, program: Path | None = None,
              environment: dict[str, str] | None = None) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder, \
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        path = Path(folder, "socket")
        notices.bind(f"{folder}/notices")
        notices.settimeout(10)
        with subprocess.Popen([program or prefix / "bin/wsd", "--socket", path],
                              env={"NOTIFY_SOCKET": f"{folder}/notices", **(environment or {})},
                              stderr=subprocess.DEVNULL) as daemon:
            try:
                notices.recv(64)
                yield Rig(prefix, path, daemon.pid)
            finally:
                daemon.terminate()


@contextmanager
def start_runner(rig: Rig, pool: Pool, loop: Loop) -> Iterator[Runner]:
    """A process that has run one loop, and waits to be told when to run more."""
    # Nothing is inherited, so that a setting such as OMP_NUM_THREADS cannot skew a pool.
    environment = {"WSD_SOCKET": str(rig.socket_path), **dict(pool.environment)}
    program = rig.prefix / "libexec/wsd/bench" / pool.program
    command = [*(["nice", f"-n{pool.niceness}"] if pool.niceness else []), str(program),
               pool.variant, loop.body, *map(str, (loop.items, loop.serial_items, loop.period_us))]
    with subprocess.Popen(command, env=environment, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as runner:
        try:
            if not runner.stdout or runner.stdout.readline() != "ready\n":
                raise RuntimeError(f"{pool.name} did not start")
            yield runner
        finally:
            runner.kill()


def release(runners: list[Runner], seconds: float, most_loops: list[int] | None = None) -> None:
    """Returns when they have warmed up."""
    start = time.monotonic_ns() + int(WARM_UP_S * 1e9)
    for runner, most in zip(runners, most_loops or [0] * len(runners)):
        print(start, start + int(seconds * 1e9), most, file=runner.stdin, flush=True)
    time.sleep(max(start - time.monotonic_ns(), 0) / 1e9)


def read_tallies(runners: list[Runner]) -> list[Tally]:
    return [Tally(*map(int, runner.stdout.readline().split()))
            for runner in runners if runner.stdout]


def check(runners: list[Runner]) -> None:
    """Has each check its items, once all have been timed."""
    for runner in runners:
        runner.communicate()
        if runner.returncode != 0:
            raise RuntimeError(f"{runner.args!r} failed")


def run(rig: Rig, plays: list[tuple[Pool, Loop]], seconds: float,
        most_loops: list[int] | None = None) -> tuple[list[Tally], int]:
    """Runs processes together. Returns their tallies, and the daemon's nanoseconds of CPU."""
    with ExitStack() as stack:
        runners = [stack.enter_context(start_runner(rig, *play)) for play in plays]
        release(runners, seconds, most_loops)
        before = cpu_nanoseconds(rig.daemon_pid)
        tallies = read_tallies(runners)
        used = cpu_nanoseconds(rig.daemon_pid) - before
        check(runners)
    if any(pool.program in ("run_wsd", "run_local") for pool, _ in plays):
        await_quiet(rig)
    return tallies, used


def rates(rig: Rig, pool: Pool, loop: Loop, processes: int, seconds: float) -> list[float]:
    return [tally.rate for tally in run(rig, [(pool, loop)] * processes, seconds)[0]]


def microseconds_per_loop(rig: Rig, pool: Pool, loop: Loop, seconds: float) -> float:
    return 1e6 / rates(rig, pool, loop, 1, seconds)[0]


def system_calls_per_100_loops(rig: Rig, pool: Pool, loop: Loop) -> float | None:
    """In the client and the daemon, over one second in mid-run. None if perf may not count."""
    with start_runner(rig, pool, loop) as runner:
        started = time.monotonic()
        release([runner], PERF_RUN_S)
        try:
            report = subprocess.run(
                ["perf", "stat", "-x,", "-e", "raw_syscalls:sys_enter", "--timeout", "1000",
                 "-p", f"{runner.pid},{rig.daemon_pid}"],
                capture_output=True, text=True, check=True, env={**os.environ, "LC_ALL": "C"})
            calls = int(report.stderr.splitlines()[-1].split(",")[0])
        except (OSError, ValueError, subprocess.CalledProcessError):
            return None
        if time.monotonic() - started > PERF_RUN_S:
            raise RuntimeError("the loops ended before perf did")
        return 100 * calls / read_tallies([runner])[0].rate


def cpu_nanoseconds(pid: int) -> int:
    """From the process's CPU clock, whose id is made as clock_getcpuclockid() makes it."""
    return time.clock_gettime_ns(~pid << 3 | 2)


def await_quiet(rig: Rig) -> None:
    """Until the daemon has finished clearing up after clients that have gone."""
    before = -1
    while before != (before := cpu_nanoseconds(rig.daemon_pid)):
        time.sleep(0.01)


def idle_cost(rig: Rig, pool: Pool, loop: Loop, seconds: float) -> tuple[float, float]:
    """The daemon's milliseconds of CPU, and its resident MiB, with a client that does nothing."""
    with start_runner(rig, pool, loop):
        time.sleep(WARM_UP_S)
        before = cpu_nanoseconds(rig.daemon_pid)
        time.sleep(seconds)
        used = cpu_nanoseconds(rig.daemon_pid) - before
        pages = int(Path(f"/proc/{rig.daemon_pid}/statm").read_text().split()[1])
    return used / 1e6, pages * os.sysconf("SC_PAGE_SIZE") / 2**20
