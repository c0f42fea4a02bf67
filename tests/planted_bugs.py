#!/usr/bin/env python3
"""Shows that tests can fail: plants one bug at a time in a copy of the tree, and runs its tests.

Usage: planted_bugs.py BUILD_FOLDER [WORD...], where the words pick bugs by their names. Each test
must pass on the real source, and must fail or hang with the bug.
"""
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

sys.dont_write_bytecode = True
from interleavings.source import Edit  # noqa: E402

ROOT = Path(__file__).resolve().parents[1]
SEATING = "common/sched/seating.c"
SHARES = "daemon/share/shares.c"
FORK = "common/runtime/fork.c"
SEATING_SUITE = "common/sched/test_seating"
RUNTIME_SUITE = "common/runtime/test_runtime"


@dataclass(frozen=True)
class Bug:
    name: str
    edit: Edit
    suite: str
    tests: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    limit_s: int = 10  # A test that takes longer has hung.


SHARE_TESTS = ["a_hundred_times_as_many_jobs_get_no_more_time",
               "more_clients_than_a_worker_looks_at_all_get_their_share",
               "the_kind_of_job_makes_no_difference",
               "priorities_weigh_sixteen_to_four_to_one",
               "more_connections_and_urgency_gain_nothing_against_another_user"]

WIDE = {"WSD_TEST_WIDE": "1", "WSD_TEST_QUICK": "1"}

BUGS = [
    Bug("a worker that leaves its seat wakes no spare",
        Edit(SEATING, "worker_leave_seat", "wake_all(to_wake)", "(void)to_wake"),
        SEATING_SUITE, ["a_waiting_worker_frees_its_seat_and_returns_without_waiting_for_it",
                        "a_paused_worker_sleeps_until_it_is_handed_a_seat"]),
    Bug("a guest never steps down",
        Edit(SEATING, "seating_after_task", "step_down(thread)", "false"),
        SEATING_SUITE, ["a_waiting_worker_frees_its_seat_and_returns_without_waiting_for_it"]),
    Bug("a worker that hands its seat over keeps it too",
        Edit(SEATING, "worker_hand_seat_to", "seat_as_guest(thread);", ""),
        SEATING_SUITE, ["a_paused_worker_sleeps_until_it_is_handed_a_seat"]),
    Bug("an evicted worker goes on as a holder",
        Edit(SEATING, "seating_after_task", "!atomic_load(&thread->is_seated)", "false"),
        SEATING_SUITE, ["an_evicted_workers_seat_and_deque_go_to_another"]),
    Bug("a closed seat keeps its worker",
        Edit(SEATING, "seating_after_task", "step_down(thread)", "false"),
        SEATING_SUITE, ["closed_seats_finish_their_tasks_and_take_no_more"]),
    Bug("a seat that reopens gets a second holder",
        Edit("common/sched/setup.c", "fill_seats", "!scheduler->seats[i].holder", "true"),
        SEATING_SUITE, ["seats_that_close_and_reopen_under_their_workers_have_one_holder_each"]),
    Bug("a joiner does not help its thief",
        Edit(FORK, "find_or_await", "help_thief(strand, child)", "(void)help_thief"),
        RUNTIME_SUITE, ["a_joiner_runs_its_thiefs_forks_and_then_sleeps_off_its_seat"]),
    Bug("a thief does not wake its joiner",
        Edit(FORK, "run_stolen", "futex_wake(&child->state)", "(void)0"),
        RUNTIME_SUITE, ["a_joiner_runs_its_thiefs_forks_and_then_sleeps_off_its_seat"]),
    Bug("shares are never charged",
        Edit(SHARES, "shares_charge", "struct user *user =", "return; struct user *user ="),
        "daemon/test_shares", SHARE_TESTS, limit_s=60),
    Bug("shares count turns and not time",
        Edit(SHARES, "shares_charge", "struct user *user =",
             "ns = MILLISECOND; struct user *user ="),
        "daemon/test_shares", SHARE_TESTS, limit_s=60),
    Bug("a foreach reads too far ahead",
        Edit("libclient/jobs/window.c", "", "BATCHES_PER_WORKER 4", "BATCHES_PER_WORKER 5"),
        "common/runtime/test_foreach", ["the_iterator_waits_for_slow_callbacks"], WIDE),
    Bug("a foreach reads all of its input ahead",
        Edit("libclient/jobs/window.c", "", "BATCHES_PER_WORKER 4", "BATCHES_PER_WORKER 4000"),
        "common/runtime/test_foreach", ["ten_million_items_are_not_read_far_ahead"], WIDE),
]


def make(tree: Path) -> None:
    subprocess.run(["make", "-s", f"-j{len(os.sched_getaffinity(0))}", "check-programs"],
                   cwd=tree / "build", check=True, stdout=subprocess.DEVNULL)


def passes(tree: Path, bug: Bug, test: str) -> bool:
    with subprocess.Popen([tree / "build/tests" / bug.suite, test], text=True,
                          env=os.environ | bug.environment, start_new_session=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            output = process.communicate(timeout=bug.limit_s)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return False
    return process.returncode == 0 and f"ok {test}" in output


def main() -> int:
    tree = Path(sys.argv[1]).resolve() / "planted"
    shutil.rmtree(tree, ignore_errors=True)
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns("build", ".git"))
    (tree / "build").mkdir()
    subprocess.run([tree / "configure", "--quiet"], cwd=tree / "build", check=True)
    bugs = [bug for bug in BUGS if all(word in bug.name for word in sys.argv[2:])]

    make(tree)
    for bug in bugs:
        for test in bug.tests:
            if not passes(tree, bug, test):
                raise SystemExit(f"{test} fails or is skipped without any planted bug")
    missed = 0
    for bug in bugs:
        path = tree / bug.edit.path
        original = path.read_text()
        path.write_text(bug.edit.apply(original))
        make(tree)
        print(bug.name, flush=True)
        for test in bug.tests:
            is_missed = passes(tree, bug, test)
            missed += is_missed
            print(f"    {test}: {'NOT CAUGHT' if is_missed else 'caught'}", flush=True)
        path.write_text(original)
    return 1 if missed or not bugs else 0


if __name__ == "__main__":
    sys.exit(main())
