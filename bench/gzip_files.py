"""wsgzip beside pigz, on this machine's own headers and programs."""

import gzip
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from measure import Rig
from report import Target, estimate, report, skip
from rounds import TIME, Effort, Figures, Goal, Race

HALF_SIZE = 5 << 20
SIZE = "size"


@dataclass(frozen=True)
class Compressor:
    name: str
    path: str


def gather(folder: Path) -> bytes:
    data = bytearray()
    for path in sorted(folder.rglob("*")):
        if len(data) < HALF_SIZE and path.is_file() and path.stat().st_mode & 0o004:
            data += path.read_bytes()
    return bytes(data[:HALF_SIZE])


def compress(rig: Rig, compressor: Compressor, source: Path) -> Figures:
    output = source.with_suffix(".gz")
    with output.open("wb") as file:
        start = time.monotonic()
        subprocess.run([compressor.path, "-6", "-c", source], stdout=file, check=True,
                       env={"WSD_SOCKET": str(rig.socket_path)})
        took = time.monotonic() - start
    if gzip.decompress(output.read_bytes()) != source.read_bytes():
        raise RuntimeError(f"{compressor.name} gave the wrong bytes")
    return {TIME: took, SIZE: output.stat().st_size}


def report_gzip(rig: Rig, effort: Effort) -> list[str]:
    if not (pigz_path := shutil.which("pigz")):
        return skip("wsgzip", "install pigz")
    ours = Compressor("wsgzip", str(rig.prefix / "libexec/wsd/examples/wsgzip"))
    pigz = Compressor("pigz", pigz_path)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "input")
        source.write_bytes(gather(Path("/usr/include")) + gather(Path("/usr/bin")))
        race = Race(effort, [Goal(ours, (pigz,), Target(least=1))],
                    lambda compressor: compress(rig, compressor, source))
    sizes = estimate([race.median(ours, SIZE) / race.median(pigz, SIZE)])
    return [*race.report("10 MiB", " s"),
            report("size of wsgzip's output / pigz's", sizes, Target(1.01))]


CASES = {"gzip": report_gzip}
