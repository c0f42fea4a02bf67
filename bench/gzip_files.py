"""wsgzip beside pigz, on this machine's own headers and programs."""

import gzip
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from measure import Rig
from report import ratios, report

HALF_SIZE = 10 << 20


def gather(folder: Path) -> bytes:
    data = bytearray()
    for path in sorted(folder.rglob("*")):
        if len(data) < HALF_SIZE and path.is_file() and path.stat().st_mode & 0o004:
            data += path.read_bytes()
    return bytes(data[:HALF_SIZE])


def compress(rig: Rig, program: str, source: Path, copies: int) -> tuple[float, int]:
    """The seconds until all have ended, and the size of the output, which is checked."""
    outputs = [source.with_suffix(f".{i}") for i in range(copies)]
    with ExitStack() as stack:
        files = [stack.enter_context(output.open("wb")) for output in outputs]
        start = time.monotonic()
        processes = [subprocess.Popen([program, "-6", "-c", source], stdout=file,
                                      env={"WSD_SOCKET": str(rig.socket_path)}) for file in files]
        statuses = [process.wait() for process in processes]
        took = time.monotonic() - start
    packed = {output.read_bytes() for output in outputs}
    if any(statuses) or any(gzip.decompress(each) != source.read_bytes() for each in packed):
        raise RuntimeError(f"{program} failed")
    return took, max(map(len, packed))


def report_gzip(rig: Rig, rounds: int) -> list[bool]:
    ours, pigz = str(rig.prefix / "libexec/wsd/examples/wsgzip"), shutil.which("pigz")
    if not pigz:
        print("| wsgzip | skipped: install pigz | | | |")
        return []
    verdicts, sizes = [], {}
    order = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "input")
        source.write_bytes(gather(Path("/usr/include")) + gather(Path("/usr/bin")))
        for copies in (1, 4):
            times: dict[str, list[float]] = {ours: [], pigz: []}
            for _ in range(rounds):
                for program in order.sample(list(times), 2):
                    took, sizes[program] = compress(rig, program, source, copies)
                    times[program].append(took)
            verdicts.append(report(f"{copies} × 20 MiB: speed of wsgzip / pigz "
                                   f"({statistics.median(times[pigz]):.2f} s)",
                                   ratios(times[pigz], times[ours]), least=1))
    return [*verdicts,
            report("size of wsgzip's output / pigz's", [sizes[ours] / sizes[pigz]], most=1.01)]


CASES = {"gzip": report_gzip}
