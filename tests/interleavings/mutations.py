"""For each check, the steps and orderings whose loss it must notice."""
from source import Edit

DEQUE = "common/sched/deque.c"
SLEEP = "common/sched/sleep.c"
CLIENT = "libclient/connection/ring.c"
DAEMON = "daemon/jobs/ring.c"
STATUS = "daemon/pool/pool_status.c"
FLOW = "daemon/accounts/flow.h"
SEATING = "common/sched/seating.c"
FORK = "common/runtime/fork.c"
DRAIN = "daemon/clients/drain.c"
LOAN = "proto/shm/loan.h"
LOANS = "libclient/borrow/loans.c"
LENDING = "daemon/workers/lending.c"


def weaken(path: str, function: str, call: str, order: str) -> Edit:
    """Gives a sequentially consistent call a weaker order."""
    explicit = call.replace("(", "_explicit(", 1).removesuffix(")")
    return Edit(path, function, call, f"{explicit}, memory_order_{order})")


def remove(path: str, function: str, expression: str) -> Edit:
    """Makes a call do nothing, or a condition false."""
    return Edit(path, function, expression, "0")


MUTATIONS: dict[str, dict[str, Edit]] = {
    "deque": {
        "push publishes relaxed":
            weaken(DEQUE, "deque_push", "atomic_store(&deque->bottom, bottom + 1)", "relaxed"),
        "growth publishes relaxed":
            Edit(DEQUE, "deque_push", "memory_order_release", "memory_order_relaxed"),
        "growth copies nothing":
            remove(DEQUE, "deque_push", "array_set(larger, i, array_get(array, i))"),
        "growth frees the old array":
            Edit(DEQUE, "deque_push", "array = larger;",
                 "free(array); larger->outgrown = NULL; array = larger;"),
        "pop reserves with release":
            weaken(DEQUE, "deque_pop", "atomic_store(&deque->bottom, last)", "release"),
        "pop reads top with acquire":
            weaken(DEQUE, "deque_pop", "atomic_load(&deque->top)", "acquire"),
        "pop does not race for the last item":
            Edit(DEQUE, "deque_pop", "top < last", "top <= last"),
        "steal reads bottom with acquire":
            weaken(DEQUE, "deque_steal", "atomic_load(&deque->bottom)", "acquire"),
        "steal reads the array relaxed":
            Edit(DEQUE, "deque_steal", "memory_order_acquire", "memory_order_relaxed"),
        "steal ignores a lost race":
            Edit(DEQUE, "deque_steal", "top + 1)) return NULL;", "top + 1)) return item;"),
        "steal ignores the word":
            remove(DEQUE, "deque_steal", "atomic_load(word) != value"),
        "steal reads the word first":
            Edit(DEQUE, "deque_steal", "int64_t top =",
                 "if (word && atomic_load(word) != value) return NULL; word = NULL; int64_t top ="),
    },
    "sleep": {
        "P1 with release":
            weaken(DEQUE, "deque_push", "atomic_store(&deque->bottom, bottom + 1)", "release"),
        "P2 with acquire":
            weaken(SLEEP, "find_sleeper", "atomic_load(&scheduler->sleepers[first / 64])",
                   "acquire"),
        "P3 with acquire":
            weaken(SLEEP, "is_searching", "atomic_load(&seat->state)", "acquire"),
        "P3 leaves no mark":
            Edit(SLEEP, "is_searching", "!counts_on_it", "true"),
        "P4 leaves the state":
            Edit(SLEEP, "wake", "&expected, SEAT_WAKING", "&expected, SEAT_ASLEEP"),
        "S1 sets the bit with acq_rel":
            weaken(SLEEP, "sleep_until_woken",
                   "atomic_fetch_or(&scheduler->sleepers[index / 64], bit_of(index))", "acq_rel"),
        "S2 skips the deques":
            remove(SLEEP, "sleep_has_work", "!deque_is_empty(&victim->deque)"),
        "S2 reads a deque with acquire":
            weaken("common/sched/deque.h", "deque_is_empty", "atomic_load(&deque->bottom)",
                   "acquire"),
        "S2 skips the task source":
            remove(SLEEP, "sleep_has_work", "source_has_work(thread)"),
        "S2 skips stopping":
            remove(SLEEP, "must_leave", "atomic_load(&thread->scheduler->stopping)"),
        "S4 leaves the bit":
            Edit(SLEEP, "sleep_until_woken", "~bit_of(index)", "~0ULL"),
        "S4 leaves no mark":
            Edit(SLEEP, "sleep_until_woken", "SEAT_COUNTED_ON", "SEAT_SEARCHING"),
        "H1 with acq_rel":
            weaken(SLEEP, "sleep_end_search", "atomic_exchange(&seat_of(thread)->state, SEAT_BUSY)",
                   "acq_rel"),
        "H2 skips the deques":
            remove(SLEEP, "sleep_hand_on", "!deque_is_empty(&victim->deque)"),
        "H2 skips the task source":
            remove(SLEEP, "sleep_hand_on", "source_has_work(thread)"),
    },
    "handover": {
        "no spare takes the seat":
            Edit(SEATING, "unseat", "seating_assign_spare(thread->scheduler, thread->worker.seat)",
                 "0"),
        "the spare is not woken":
            remove(SEATING, "worker_leave_seat", "wake_all(to_wake)"),
        "a worker that has left still counts as seated":
            remove(SEATING, "unseat", "atomic_store(&thread->is_seated, false)"),
        "a guest does not wake an idle holder":
            remove(SEATING, "worker_return_to_seat", "scheduler_wake(scheduler, worker->seat)"),
        "a guest lists itself with release":
            weaken(SEATING, "seat_as_guest", "atomic_store(&seat->guests, thread)", "release"),
        "S2 skips the guests":
            remove(SLEEP, "must_leave", "must_step_down(thread)"),
        "a guest stays after its task":
            remove(SEATING, "seating_after_task", "step_down(thread)"),
        "a paused worker is not woken":
            remove(SEATING, "worker_hand_seat_to", "sem_post(&thread->wake_up)"),
    },
    "evict": {
        "the seat is not given away":
            Edit(SEATING, "scheduler_evict", "unseat(thread)", "true"),
        "the new holder is not woken":
            Edit(SEATING, "scheduler_evict", "seating_unlock(", "unlock("),
        "an evicted worker goes on as a holder":
            remove(SEATING, "seating_after_task", "!atomic_load(&thread->is_seated)"),
        "an evicted worker's deque is hidden from thieves":
            Edit(SEATING, "scheduler_evict", "seating_pin(thread, -1)",
                 "thread->scheduler->victims[0] &= ~bit_of(worker->index)"),
        "a retired worker keeps its seat":
            Edit(SEATING, "scheduler_retire", "unseat(thread)", "true"),
    },
    "resize": {
        "a closed seat is not woken":
            remove("common/sched/setup.c", "fill_seats", "scheduler_wake(scheduler, i)"),
        "S2 skips the number of seats":
            remove(SLEEP, "must_leave", "must_step_down(thread)"),
        "S2 reads the number with acquire":
            weaken(SLEEP, "scheduler_seat_has_surplus",
                   "atomic_load(&scheduler->seat_count)", "acquire"),
        "a seat that reopens gets a second holder":
            Edit("common/sched/setup.c", "fill_seats", "!scheduler->seats[i].holder", "true"),
        "a closed seat remembers its holder":
            remove(SEATING, "step_down", "seat->holder = NULL"),
        "a closing seat drops the work that counted on it":
            Edit(SLEEP, "sleep_hand_on", "source_has_work(thread)",
                 "!must_step_down(thread) && source_has_work(thread)"),
    },
    "fork": {
        "the thief ends the child relaxed":
            weaken(FORK, "run_stolen",
                   "atomic_exchange(&child->state, is_dropped ? CHILD_DROPPED : CHILD_DONE)",
                   "relaxed"),
        "the thief does not wake the joiner":
            remove(FORK, "run_stolen", "futex_wake(&child->state)"),
        "the joiner overwrites the child's end":
            Edit(FORK, "sleep_until_over",
                 "!atomic_compare_exchange_strong(&child->state, &(uint32_t){ CHILD_PUSHED },"
                 "CHILD_WAITED)", "is_over(child) || (child->state = CHILD_WAITED, false)"),
        "the thief touches the child after its end":
            Edit(FORK, "run_stolen", "futex_wake(&child->state);",
                 "futex_wake(&child->state); child->ns = 0;"),
        "the joiner does not wait for the thief":
            Edit(FORK, "find_or_await", "sleep_until_over(strand, child);",
                 "(void)sleep_until_over; break;"),
        "a child that was taken back still counts":
            remove(FORK, "fork_join", "job_drop_strand(strand->job)"),
        "a stolen child still counts after its end":
            remove(FORK, "run_stolen", "job_drop_strand(job)"),
    },
    "wake": {
        "the entry is written with release":
            weaken(CLIENT, "ring_offer",
                   "atomic_store(&ring->channel->rings[rank].entries[number % CHANNEL_SLOTS],"
                   "ring_entry(number, (uint32_t)(slot - ring->channel->slots)))", "release"),
        "S2 reads the entry with acquire":
            weaken(FLOW, "flow_slot_at",
                   "atomic_load(&flow->ring->entries[number % CHANNEL_SLOTS])", "acquire"),
        "the status's state is written with release":
            weaken(STATUS, "pool_status_announce",
                   "atomic_store(word, ((before | ACTIVITY_MASK) + 1) | shown[state])",
                   "release"),
        "a sleeper's bit is set with acq_rel":
            weaken(STATUS, "pool_status_announce",
                   "atomic_fetch_or(&status->sleepers[seat / 64], bit)",
                   "acq_rel"),
        "the client reads the bits with acquire":
            weaken(CLIENT, "find_sleeper", "atomic_load(&pool_status->sleepers[first / 64])",
                   "acquire"),
        "no doorbell when the futex wakes nobody":
            remove(CLIENT, "ring_wake", "ring_doorbell(ring, rank, seat)"),
        "H2 skips the rings":
            remove(SLEEP, "sleep_hand_on", "source_has_work(thread)"),
        "the waiter does not set SLOT_WAITED":
            Edit(CLIENT, "ring_await", "atomic_fetch_or(&slot->state, SLOT_WAITED) | SLOT_WAITED",
                 "atomic_load(&slot->state)"),
        "the waiter ignores SLOT_DONE":
            remove(CLIENT, "ring_await", "state & SLOT_DONE"),
        "SLOT_DONE is set relaxed":
            weaken(DAEMON, "publish_outcome", "atomic_fetch_or(&slot->state, SLOT_DONE)",
                   "relaxed"),
        "SLOT_WAITED is read before SLOT_DONE is set":
            Edit(DAEMON, "publish_outcome", "atomic_fetch_or(&slot->state, SLOT_DONE)",
                 "({ uint32_t old = slot->state; slot->state |= SLOT_DONE; old; })"),
    },
    "offer": {
        "a listed slot gets another entry":
            remove(CLIENT, "ring_offer", "state & listed"),
        "withdrawing trusts its first look":
            Edit(CLIENT, "slot_withdraw", "~(uint32_t)SLOT_OFFERED) & SLOT_OFFERED",
                 "~(uint32_t)SLOT_OFFERED) | 1"),
        "taking leaves SLOT_OFFERED":
            Edit(DAEMON, "ring_take", "flow->rank | offered", "flow->rank"),
        "the status does not count changes":
            Edit(STATUS, "pool_status_announce", "((before | ACTIVITY_MASK) + 1)", "0"),
        "the client ignores watched":
            Edit(CLIENT, "ring_is_watched", "atomic_load(watched)", "true"),
        "the client reads watched with acquire":
            weaken(CLIENT, "ring_is_watched", "atomic_load(watched)", "acquire"),
        "watched is cleared with release":
            weaken(FLOW, "flow_unwatch_ring", "atomic_store(&flow->ring->watched, 0)", "release"),
        "no look at the ring after clearing watched":
            remove(FLOW, "flow_unwatch_ring", "flow_next_slot(flow)"),
    },
    "overtake": {
        "no second look at the tail":
            remove(CLIENT, "ring_offer", "ring_notify(ring, rank, NO_SEAT)"),
        "the tail is read with acquire":
            weaken(CLIENT, "ring_offer", "atomic_load(&ring->tails[rank])", "acquire"),
    },
    "drain": {
        "the status is closed with release":
            weaken(STATUS, "pool_status_close", "atomic_store(&status->control_tid, 0)", "release"),
        "the client reads the status with acquire":
            weaken("proto/shm/layout.h", "pool_status_is_open",
                   "atomic_load(&status->control_tid)", "acquire"),
        "workers ignore the seal":
            remove(DAEMON, "ring_take", "atomic_load(&pool->is_sealed)"),
        "the seal is set with release":
            weaken(DRAIN, "drain_is_complete", "atomic_store(&clients->pool->is_sealed, true)",
                   "release"),
        "no look before sealing":
            remove(DRAIN, "drain_is_complete", "!are_all_idle(clients)"),
        "no look after sealing":
            Edit(DRAIN, "drain_is_complete", "return are_all_idle(clients)", "return true"),
        "the backlog ends at an unwritten entry":
            Edit(FLOW, "flow_has_backlog", "number - head < CHANNEL_SLOTS", "number == head"),
        "a job is not counted while it is taken":
            Edit(DAEMON, "ring_take", "account_begin_job(account);",
                 "\n#define account_end_job(account)\n"),
    },
    "loan": {
        "A1 reads the callers with acquire":
            weaken(LOANS, "should_ask", "atomic_load(&loans->callers)", "acquire"),
        "A1 reads the loans with acquire":
            weaken(LOANS, "should_ask", "atomic_load(&loans->held)", "acquire"),
        "A2 with acq_rel":
            weaken(LOANS, "add_request", "atomic_fetch_add(&map->table->wanted[rank], 1)",
                   "acq_rel"),
        "no A3":
            remove(LOANS, "add_request", "notify(loans)"),
        "S2 reads the requests with acquire":
            weaken(LOAN, "loan_table_wants", "atomic_load(&table->wanted[rank])", "acquire"),
        "G3 does not wake the borrower":
            remove(LENDING, "await_return", "futex_wake(word_of(job))"),
        "G4 leaves the request counted":
            remove(LOANS, "accept_loan", "loans->asked[rank]--"),
        "a loan without room goes back with no R2":
            Edit(LOANS, "loans_await", "accept_loan(loans, seat, value); break;",
                 "accept_loan(loans, seat, value); if (own->granted) break; continue;"),
        "R1 does no A3":
            remove(LOANS, "make_ready", "notify(loans)"),
        "no R2":
            remove(SLEEP, "give_back_and_sleep", "sleep_has_work(thread)"),
        "R3 does not wake the lender":
            remove(LOANS, "wake_lender_and_sleep", "futex_wake(seat_map_word(map, seat))"),
        "a caller leaves without looking":
            remove("common/sched/worker.c", "worker_depart", "sleep_hand_on(thread, true)"),
        "a caller clears its skipped seat relaxed":
            weaken("common/sched/worker.c", "worker_depart",
                   "atomic_store(&thread->skipped, SCHEDULER_ANY_SEAT)", "relaxed"),
        "a seat stays skipped after its caller has gone":
            Edit(LOANS, "loans_stop_skipping", "!atomic_load(&loans->has_skipped)", "true"),
        "A3 counts on a lender that has gone to sleep":
            Edit(LOANS, "will_look", "!ring_is_asleep(ring, map->pool_seats[seat])", "true"),
        "a producer that stops under the lock leaves a seat skipped":
            Edit(LOANS, "add_request", "return false", "return true"),
    },
    "recall": {
        "T1 leaves the word":
            remove(LENDING, "recall",
                   "loan_table_recall(table, job->loan.seat, job->loan.granted)"),
        "the borrower does not read its word":
            Edit("libclient/borrow/loans.h", "loans_has",
                 "atomic_load(seat_map_word(map, seat)) == granted", "true"),
        "the lender takes a recall for a return":
            remove(LOAN, "loan_is_out", "word == (granted | LOAN_RECALLED)"),
        "the seat is returned relaxed":
            weaken(LOANS, "release", "atomic_store(word, loan_word_with(atomic_load(word), state))",
                   "relaxed"),
        "a seat without a loan takes tasks":
            remove("common/sched/worker.c", "find_task", "!may_take_tasks(thread)"),
        "a loan is never overdue":
            Edit(LENDING, "lending_inspect", "now < recalled_ns + RETURN_NS", "true"),
        "the client never lends to itself":
            remove(LOANS, "notify", "lend_to_self(loans->map, rank)"),
    },
}
