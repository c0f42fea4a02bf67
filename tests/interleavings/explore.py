"""Runs each check on the real source, where it must pass, and on its mutants, where it must not."""
import os
import re
import subprocess
import sys
from pathlib import Path

from build import Build
from mutations import MUTATIONS

EXECUTIONS = {"deque": 50_000, "sleep": 20_000, "handover": 20_000, "evict": 10_000,
              "resize": 20_000, "fork": 20_000, "wake": 20_000, "offer": 20_000,
              "overtake": 10_000, "drain": 25_000, "loan": 100_000, "recall": 5_000}
EXIT_VIOLATION = 3

SEED = int(os.environ.get("WSD_MODEL_SEED", "0"))
SCALE = int(os.environ.get("WSD_MODEL_SCALE", "1"))
FIRST = SEED * 100_000_000 + 1


def run(program: Path, first: int, last: int) -> tuple[bool, str]:
    """Returns whether an execution failed, and the output."""
    result = subprocess.run([program, str(first), str(last)], stdout=subprocess.PIPE, text=True,
                            timeout=300 * SCALE)
    if result.returncode not in (0, EXIT_VIOLATION):
        raise SystemExit(f"{result.stdout}{result.args} ended with {result.returncode}")
    return result.returncode == EXIT_VIOLATION, result.stdout


def search(program: Path, count: int) -> tuple[int, str] | None:
    """The first execution that fails, and how."""
    failed, output = run(program, FIRST, FIRST + count - 1)
    number, verdict = output.strip().split(" ", 1)
    return (int(number), verdict.lower()) if failed else None


def history(program: Path, number: int) -> str:
    text = run(program, number, number)[1].split("\nthread 0:")[0]
    addresses = sorted(set(re.findall(r"@\((\d+)\)", text)))
    lines = subprocess.check_output(
        ["addr2line", "-fps", "-e", program, *(hex(int(address)) for address in addresses)],
        text=True).splitlines()
    places: dict[str, str] = dict(zip(addresses, lines))
    return re.sub(r", @\((\d+)\)", lambda match: places[match[1]], text)


def explore(build: Build, check: str) -> bool:
    count = EXECUTIONS[check] * SCALE
    program = build.original(check)
    if failure := search(program, count):
        print(f"{history(program, failure[0])}\n{check}: FAILED in execution {failure[0]}")
        return False
    print(f"{check}: {count} executions passed, with seed {SEED}")

    all_caught = True
    for name, edit in MUTATIONS[check].items():
        if failure := search(build.mutant(check, edit), count):
            print(f"    {name}: {failure[1]} after {failure[0] - FIRST + 1}")
        else:
            print(f"    {name}: NOT CAUGHT")
            all_caught = False
    return all_caught


def main() -> int:
    build = Build(Path(sys.argv[1]))
    results = [explore(build, check) for check in sys.argv[2:] or EXECUTIONS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
