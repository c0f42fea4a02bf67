"""Compares wsd with the per-process pools. docs/performance.md describes the method."""

import argparse
import os
import sys
from collections.abc import Mapping
from pathlib import Path

import borrowing
import controls
import costs
import gzip_files
import loops
import measure
import openmp
import python_stack
import scaling
import service
import sharing
import tasks
from report import HEADING
from rows import ROWS

# Groups whose cases each print rows of one table.
GROUPS: dict[str, Mapping[str, measure.Case]] = {
    "costs": costs.CASES, "sharing": sharing.CASES, "borrowing": borrowing.CASES,
    "service": service.CASES | controls.CASES | gzip_files.CASES,
    "scaling": scaling.CASES,
    "wsrun": openmp.CASES, "python": python_stack.CASES}


def parse_arguments() -> argparse.Namespace:
    names = ["loops", *(row.key for row in ROWS),
             "tasks", *(workload.key for workload in tasks.WORKLOADS),
             *(name for group, cases in GROUPS.items() for name in (group, *cases))]
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__,
                                     epilog="Cases, after their groups: " + ", ".join(names))
    parser.add_argument("--prefix", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, help="at least 6 (default: 9 of loops, else 7)")
    parser.add_argument("--seconds", type=float, default=0.1,
                        help="per loop run, or more in a large crowd (default: 0.1)")
    parser.add_argument("--case", action="append", choices=names, metavar="NAME",
                        help="only this case or group; may be repeated")
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 6:
        parser.error("a 95% interval needs at least 6 rounds")
    if not 0 < arguments.seconds <= 3600:
        parser.error("--seconds must be above 0, and at most 3600")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    chosen = set(arguments.case or ["loops", "tasks", *GROUPS])
    rows = [row for row in ROWS if chosen & {"loops", row.key}]
    workloads = [workload for workload in tasks.WORKLOADS if chosen & {"tasks", workload.key}]
    print(f"{len(os.sched_getaffinity(0))} CPUs")
    verdicts = []
    with measure.start_rig(arguments.prefix) as rig:
        if rows:
            verdicts += loops.compare(rig, rows, arguments.rounds or 9, arguments.seconds,
                                      arguments.prefix / "loops.svg")
        for group, cases in GROUPS.items():
            runs = [run for key, run in cases.items() if chosen & {group, key}]
            if any(run != scaling.report_counts for run in runs):  # That has its own table.
                print(HEADING)
            verdicts += [met for run in runs for met in run(rig, arguments.rounds or 7)]
        if workloads:  # Last, since it raises the limit on the stack.
            verdicts += tasks.compare(rig, workloads, arguments.rounds or 7)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
