"""Compares wsd with the per-process pools. docs/performance.md describes the method."""

import argparse
import os
import sys
from pathlib import Path

import loops
import measure
import service
import sharing
import tasks

GROUPS = ("loops", "tasks", "sharing", "service")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, help="at least 6 (default: 15 of loops, else 7)")
    parser.add_argument("--seconds", type=float, default=0.2, help="per loop run (default: 0.2)")
    parser.add_argument("--case", action="append", help="only this one; may be repeated",
                        choices=[*GROUPS, *(case.key for case in loops.CASES), *sharing.KEYS,
                                 *service.KEYS, *(workload.key for workload in tasks.WORKLOADS)])
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 6:
        parser.error("a 95% interval needs at least 6 rounds")
    if not 0 < arguments.seconds <= 3600:
        parser.error("--seconds must be above 0, and at most 3600")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    chosen = set(arguments.case or GROUPS)
    cases = [case for case in loops.CASES if chosen & {"loops", case.key}]
    workloads = [workload for workload in tasks.WORKLOADS if chosen & {"tasks", workload.key}]
    scenes = [key for key in sharing.KEYS if chosen & {"sharing", key}]
    duties = [key for key in service.KEYS if chosen & {"service", key}]
    print(f"{len(os.sched_getaffinity(0))} CPUs")
    results = []
    with measure.start_rig(arguments.prefix) as rig:
        if cases:
            results += loops.compare(rig, cases, arguments.rounds or 15, arguments.seconds)
        if workloads:
            results += tasks.compare(rig, workloads, arguments.rounds or 7)
        if scenes:
            results += sharing.compare(rig, scenes, arguments.rounds or 7)
        if duties:
            results += service.compare(rig, duties, arguments.rounds or 7)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
