"""How time and memory grow with ten times the load."""

import re
import subprocess
from pathlib import Path

import measure
from measure import Rig
from report import Target
from rounds import Effort, collect

SMALL = {"clients": 50, "jobs": 10000, "futures": 5000, "items": 1000000}
LEAST_KIB = 1024  # Less than this is noise.


def peak_kib(pid: int) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def grow(prefix: Path, what: str, count: int) -> tuple[int, int]:
    """On a fresh daemon: the nanoseconds, and the peak resident KiB of both sides together."""
    with measure.start_rig(prefix) as rig, subprocess.Popen(
            [prefix / "libexec/wsd/bench/growth", what, str(count)], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, env={"WSD_SOCKET": str(rig.socket_path)}) as client:
        took = int(client.stdout.readline() if client.stdout else "")
        return took, peak_kib(client.pid) + peak_kib(rig.daemon_pid)


def compare_sizes(prefix: Path, what: str, count: int) -> tuple[float, float]:
    """The time and the memory of ten times the load, over those of the load."""
    (_, base), (small_ns, small), (large_ns, large) = (grow(prefix, what, size)
                                                       for size in (1, count, 10 * count))
    return large_ns / small_ns, max(large - base, LEAST_KIB) / max(small - base, LEAST_KIB)


def report_growth(rig: Rig, effort: Effort) -> list[str]:
    return [verdict for what, count in SMALL.items() for verdict in collect(
        effort, {f"{10 * count:,} {what} / {count:,}: {cost}": Target(12)
                 for cost in ("time", "memory")}, lambda: compare_sizes(rig.prefix, what, count))]


CASES = {"growth": report_growth}
