"""How soon wsctl's controls, and Ctrl-Z, take effect on a loop that is under way."""

import mmap
import os
import random
import signal
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable

from measure import Rig
from report import Target
from rounds import Effort, collect

FIRST, LAST, LAST_SHARED = 0, 8, 16  # The offsets in stamps.h.
SETTLE_S = 0.05


def report_delays(rig: Rig, effort: Effort, kind: str) -> list[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.truncate(4096)
        stamps = mmap.mmap(file.fileno(), 0)
        client = subprocess.Popen([rig.prefix / "libexec/wsd/bench/stamps", kind, file.name],
                                  env=os.environ | {"WSD_SOCKET": str(rig.socket_path)})

        def wsctl(*words: str) -> None:
            subprocess.run([rig.prefix / "bin/wsctl", "--socket", rig.socket_path, *words, "--pid",
                            str(client.pid)], stdout=subprocess.DEVNULL, check=True)

        def delay_ms(offset: int, act: Callable[[], None], wait_s: float = SETTLE_S) -> float:
            time.sleep(SETTLE_S * (1 + 4 * random.random()))  # So that no timer is in step.
            struct.pack_into("Q", stamps, FIRST, 0)
            start = time.monotonic_ns()
            act()
            time.sleep(wait_s)
            stamp: int = struct.unpack_from("Q", stamps, offset)[0]
            if not stamp:
                raise RuntimeError("the loop never ran")
            return max(stamp - start, 0) / 1e6

        def run_round() -> list[float]:
            delays = [delay_ms(LAST, lambda: wsctl("pause")),
                      delay_ms(FIRST, lambda: wsctl("resume")),
                      delay_ms(LAST_SHARED, lambda: wsctl("set", "--max-workers", "1"))]
            wsctl("set", "--max-workers", "default")
            if kind == "module":
                delays.append(delay_ms(LAST, lambda: client.send_signal(signal.SIGSTOP), 0.6))
                client.send_signal(signal.SIGCONT)
                time.sleep(0.3)
            return delays

        most_ms = {"`wsctl pause` to the last step": 5, "`wsctl resume` to the first step": 5,
                   "`--max-workers 1` to the last overlap": 5,
                   **({"SIGSTOP to the last step": 250} if kind == "module" else {})}
        try:
            return collect(effort, {f"a {kind} loop: ms from {what}": Target(most)
                                    for what, most in most_ms.items()}, run_round)
        finally:
            client.kill()
            client.wait()


def report_controls(rig: Rig, effort: Effort) -> list[str]:
    return report_delays(rig, effort, "module") + report_delays(rig, effort, "local")


CASES = {"controls": report_controls}
