"""How soon wsctl's controls, and Ctrl-Z, take effect on a loop that is under way."""

import mmap
import os
import random
import signal
import struct
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable

from measure import Rig
from report import report

FIRST, LAST, LAST_SHARED = 0, 8, 16  # The offsets in stamps.h.
SETTLE_S = 0.1


def measure_delays(rig: Rig, kind: str, rounds: int) -> dict[str, list[float]]:
    delays: dict[str, list[float]] = defaultdict(list)
    with tempfile.NamedTemporaryFile() as file:
        file.truncate(4096)
        stamps = mmap.mmap(file.fileno(), 0)
        client = subprocess.Popen([rig.prefix / "libexec/wsd/bench/stamps", kind, file.name],
                                  env=os.environ | {"WSD_SOCKET": str(rig.socket_path)})

        def wsctl(*words: str) -> None:
            subprocess.run([rig.prefix / "bin/wsctl", "--socket", rig.socket_path, *words, "--pid",
                            str(client.pid)], stdout=subprocess.DEVNULL, check=True)

        def note(what: str, offset: int, act: Callable[[], None], wait_s: float = SETTLE_S) -> None:
            time.sleep(SETTLE_S * (1 + 2 * random.random()))  # So that no timer is in step.
            struct.pack_into("Q", stamps, FIRST, 0)
            start = time.monotonic_ns()
            act()
            if "pause" in what:
                delays["for `wsctl pause` to start and exit"].append(
                    (time.monotonic_ns() - start) / 1e6)
            time.sleep(wait_s)
            stamp = struct.unpack_from("Q", stamps, offset)[0]
            if not stamp:
                raise RuntimeError(f"the loop never ran, so there is no time {what}")
            delays[what].append(max(stamp - start, 0) / 1e6)

        try:
            for _ in range(2 * rounds + 1):
                note("from `wsctl pause` to the last step", LAST, lambda: wsctl("pause"))
                note("from `wsctl resume` to the first step", FIRST, lambda: wsctl("resume"))
                note("from `--max-workers 1` to the last overlap", LAST_SHARED,
                     lambda: wsctl("set", "--max-workers", "1"))
                wsctl("set", "--max-workers", "default")
                if kind == "module":
                    note("from SIGSTOP to the last step", LAST,
                         lambda: client.send_signal(signal.SIGSTOP), wait_s=0.6)
                    client.send_signal(signal.SIGCONT)
                    time.sleep(0.3)
        finally:
            client.kill()
            client.wait()
    return delays


def target_ms(what: str) -> float | None:
    return None if "exit" in what else 250 if "SIGSTOP" in what else 5


def report_controls(rig: Rig, rounds: int) -> list[bool]:
    return [report(f"a {kind} loop: ms {what}", delays, most=target_ms(what))
            for kind in ("module", "local")
            for what, delays in measure_delays(rig, kind, rounds).items()]


CASES = {"controls": report_controls}
