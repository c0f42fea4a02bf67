"""Compares wsd with the per-process pools. docs/performance.md describes the method."""

import argparse
import resource
import sys
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import constructs
import controls
import costs
import counts
import day
import gzip_files
import loops
import measure
import openmp
import python_stack
import scaling
import service
import sharing
import tasks
from report import HEADING, INCONCLUSIVE, MET, MISSED
from rounds import Effort
from rows import ROWS

Groups = Mapping[str, Mapping[str, measure.Case]]

# Each group's cases print the rows of one table.
DEFAULT_GROUPS: Groups = {
    "control": loops.CONTROL_CASES, "loops": loops.CASES, "tasks": tasks.CASES,
    "costs": costs.CASES, "sharing": sharing.CASES, "openmp": constructs.CASES,
    "service": service.CASES | controls.CASES | gzip_files.CASES,
    "scaling": scaling.CASES | counts.CASES}
PROGRAM_GROUPS: Groups = {"programs": openmp.CASES | day.CASES, "python": python_stack.CASES}
GROUPS = {**DEFAULT_GROUPS, **PROGRAM_GROUPS}


def parse_arguments() -> argparse.Namespace:
    members = {group: list(cases) for group, cases in GROUPS.items()}
    members["loops"] += [row.key for row in ROWS]
    parser = argparse.ArgumentParser(
        prog="./run bench", description=__doc__,
        epilog=f"Without --case, every group runs but {' and '.join(PROGRAM_GROUPS)}. " +
        " ".join(f"Group {group}: {', '.join(names)}." for group, names in members.items()))
    parser.add_argument("--prefix", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int,
                        help="the fewest rounds, at least 6 (default: 9, or 6 of real programs)")
    parser.add_argument("--seconds", type=float, default=loops.RUN_S,
                        help="per run of a loop's row, or more in a crowd (default: %(default)s)")
    parser.add_argument("--case", action="append", metavar="NAME",
                        choices=[name for group in members for name in (group, *members[group])],
                        help="only this case or group; may be repeated")
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 6:
        parser.error("a 95% interval needs at least 6 rounds")
    if not 0 < arguments.seconds <= 3600:
        parser.error("--seconds must be above 0, and at most 3600")
    return arguments


def run_group(rig: measure.Rig, group: str, arguments: argparse.Namespace) -> list[str]:
    chosen = set(arguments.case or DEFAULT_GROUPS)
    effort = Effort(arguments.rounds or 6, 30) if group in PROGRAM_GROUPS \
        else Effort(arguments.rounds or 9, 15)
    rows = [row for row in ROWS if group == "loops" and chosen & {group, row.key}]
    cases = [case for name, case in GROUPS[group].items() if chosen & {group, name}]
    if rows or cases:
        print(f"\n## {group}")
    verdicts = loops.compare(rig, effort, rows, arguments.seconds) if rows else []
    if cases:
        print(HEADING)
    return verdicts + [verdict for case in cases for verdict in case(rig, effort)]


def main() -> int:
    arguments = parse_arguments()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # For hundreds of clients.
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(f"# wsd and its peers, on {measure.CPUS} CPUs")
    begun = time.monotonic()
    with measure.start_rig(arguments.prefix) as rig:
        verdicts = Counter(verdict for group in GROUPS
                           for verdict in run_group(rig, group, arguments))
    print(f"\nOf the targets, {verdicts[MET]} are met, {verdicts[MISSED]} missed and "
          f"{verdicts[INCONCLUSIVE]} inconclusive. That took {(time.monotonic() - begun) / 60:.0f} "
          "minutes.")
    return 1 if verdicts[MISSED] else 0


if __name__ == "__main__":
    sys.exit(main())
