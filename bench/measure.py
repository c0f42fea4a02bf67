"""Runs the benchmark's programs, and reads what the kernel knows of them."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

WARM_UP_S = 0.05


@dataclass(frozen=True)
class Pool:
    """A pool in one of its settings."""

    name: str
    program: str
    variant: str = "default"
    environment: tuple[tuple[str, str], ...] = ()
    is_peer: bool = True
    niceness: int = 0


@dataclass(frozen=True)
class Rig:
    """An installed tree, and a private daemon that runs from it."""

    prefix: Path
    socket_path: Path
    daemon_pid: int


@contextmanager
def start_rig(prefix: Path) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder, \
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        path = Path(folder, "socket")
        notices.bind(f"{folder}/notices")
        notices.settimeout(10)
        with subprocess.Popen([prefix / "bin/wsd", "--socket", path],
                              env={"NOTIFY_SOCKET": f"{folder}/notices"}) as daemon:
            try:
                notices.recv(64)
                yield Rig(prefix, path, daemon.pid)
            finally:
                daemon.terminate()


@contextmanager
def start_runner(rig: Rig, pool: Pool, items: int,
                 period_us: int = 0) -> Iterator["subprocess.Popen[str]"]:
    """A process that has run one loop, and waits to be told when to run more."""
    # Nothing is inherited, so that a setting such as OMP_NUM_THREADS cannot skew a pool.
    environment = {"WSD_SOCKET": str(rig.socket_path), **dict(pool.environment)}
    program = rig.prefix / "libexec/wsd/bench" / pool.program
    command = ["nice", f"-n{pool.niceness}", str(program), pool.variant, str(items), str(period_us)]
    with subprocess.Popen(command, env=environment, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as runner:
        try:
            if not runner.stdout or runner.stdout.readline() != "ready\n":
                raise RuntimeError(f"{pool.name} did not start")
            yield runner
        finally:
            runner.kill()


def release(runners: list["subprocess.Popen[str]"], seconds: float) -> None:
    start = time.monotonic_ns() + int(WARM_UP_S * 1e9)
    for runner in runners:
        print(start, start + int(seconds * 1e9), file=runner.stdin, flush=True)


def read_result(runner: "subprocess.Popen[str]") -> tuple[float, float]:
    """Its loops per second and, if it had a period, their 99th percentile in microseconds."""
    output, _ = runner.communicate()
    if runner.returncode != 0:
        raise RuntimeError(f"{runner.args!r} failed")
    loops, nanoseconds, p99_ns = map(int, output.split())
    return loops / nanoseconds * 1e9, p99_ns / 1e3


def loops_per_second(runner: "subprocess.Popen[str]") -> float:
    return read_result(runner)[0]


def throughputs(rig: Rig, pool: Pool, items: int, processes: int, seconds: float) -> list[float]:
    """The loops per second of processes that run together. Each checks its own result."""
    with ExitStack() as stack:
        runners = [stack.enter_context(start_runner(rig, pool, items)) for _ in range(processes)]
        release(runners, seconds)
        rates = list(map(loops_per_second, runners))
    return rates


def microseconds_per_loop(rig: Rig, pool: Pool, items: int, processes: int,
                          seconds: float) -> float:
    return 1e6 / sum(throughputs(rig, pool, items, processes, seconds))


def system_calls_per_100_loops(rig: Rig, pool: Pool, items: int) -> float | None:
    """In the client and the daemon, over one second in mid-run. None if perf may not count."""
    with start_runner(rig, pool, items) as runner:
        release([runner], 1.5)
        time.sleep(WARM_UP_S)
        try:
            report = subprocess.run(
                ["perf", "stat", "-x,", "-e", "raw_syscalls:sys_enter", "--timeout", "1000",
                 "-p", f"{runner.pid},{rig.daemon_pid}"],
                capture_output=True, text=True, check=True, env={**os.environ, "LC_ALL": "C"})
            calls = int(report.stderr.splitlines()[-1].split(",")[0])
        except (OSError, ValueError, subprocess.CalledProcessError):
            return None
        if runner.poll() is not None:
            raise RuntimeError("the loops ended before perf did")
        return 100 * calls / loops_per_second(runner)


def cpu_nanoseconds(pid: int) -> int:
    """From the process's CPU clock, whose id is made as clock_getcpuclockid() makes it."""
    return time.clock_gettime_ns(~pid << 3 | 2)


def await_quiet(rig: Rig) -> None:
    """Until the daemon has finished clearing up after clients that have gone."""
    before = -1
    while before != (before := cpu_nanoseconds(rig.daemon_pid)):
        time.sleep(WARM_UP_S)


def idle_cost(rig: Rig, pool: Pool, items: int, seconds: float) -> tuple[float, float]:
    """The daemon's milliseconds of CPU, and its resident MiB, with a client that does nothing."""
    with start_runner(rig, pool, items):
        time.sleep(WARM_UP_S)
        before = cpu_nanoseconds(rig.daemon_pid)
        time.sleep(seconds)
        used = cpu_nanoseconds(rig.daemon_pid) - before
        pages = int(Path(f"/proc/{rig.daemon_pid}/statm").read_text().split()[1])
    return used / 1e6, pages * os.sysconf("SC_PAGE_SIZE") / 2**20
