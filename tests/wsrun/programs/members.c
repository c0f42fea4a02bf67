/* What a program may expect of a team's threads, beyond what OpenMP promises. */
#include <dirent.h>
#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#include "tests/wsrun/programs/cases.h"

static int mine;
#pragma omp threadprivate(mine)

static int count_cpus(void)
{
    cpu_set_t cpus;
    NEED(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    return CPU_COUNT(&cpus);
}

static int count_threads(void)
{
    DIR *folder = opendir("/proc/self/task");
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void check_own_stack(void)
{
    pthread_attr_t attributes;
    void *stack;
    size_t size;
    NEED(pthread_getattr_np(pthread_self(), &attributes) == 0);
    pthread_attr_getstack(&attributes, &stack, &size);
    NEED((size_t)((char *)__builtin_frame_address(0) - (char *)stack) < size);
    pthread_attr_destroy(&attributes);
}

static void check_identities(int size)
{
    static const int modes[] = { FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO };
    static pthread_t threads[256];
    const pid_t own_tid = gettid();
#pragma omp parallel num_threads(size)
    {
        const int number = omp_get_thread_num();
        check_own_stack();
        threads[number] = pthread_self();
        fesetround(modes[number % 4]);
        feclearexcept(FE_ALL_EXCEPT);
        feraiseexcept(number % 2 ? FE_OVERFLOW : 0);
        errno = mine = 1000 + number;
    }
    for (int round = 0; round < 20; round++) {
#pragma omp parallel num_threads(size)
        {
#pragma omp barrier
            const int number = omp_get_thread_num();
            NEED(omp_get_num_threads() == size && mine == 1000 + number && errno == mine);
            NEED(pthread_equal(threads[number], pthread_self()));
            NEED(!number || !pthread_equal(threads[number - 1], pthread_self()));
            NEED(fegetround() == modes[number % 4] && !fetestexcept(FE_OVERFLOW) == !(number % 2));
            NEED(number || gettid() == own_tid);
        }
    }
}

CASE(each_of_five_members_keeps_its_identity)
{
    check_identities(5);
}

CASE(each_of_256_members_keeps_its_identity)
{
    check_identities(256);
}

/* A member that is on a seat is pinned, so there is one right answer. */
CASE(a_member_knows_its_cpu)
{
    for (int round = 0; round < 2000; round++) {
#pragma omp parallel num_threads(4)
        {
            cpu_set_t cpus;
            NEED(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
            NEED(CPU_COUNT(&cpus) > 1 || omp_get_num_procs() == 1 ||
                 CPU_ISSET(sched_getcpu(), &cpus) || count_cpus() > 1);
        }
    }
}

enum spin {
    SPIN_NOT,
    SPIN_SILENTLY,
    SPIN_FLUSHING,
    SPIN_YIELDING,
    SPIN_LOCKING
};

/* The members take turns from the last to the first. Returns how many threads they ran on. */
static int take_turns(enum spin spin)
{
    atomic_int turn = 3;
    pid_t tids[4];
#pragma omp parallel num_threads(4)
    {
        while (spin != SPIN_NOT && turn != omp_get_thread_num()) {
            if (spin == SPIN_FLUSHING) {
#pragma omp flush
            } else if (spin == SPIN_YIELDING) {
                sched_yield();
            } else if (spin == SPIN_LOCKING) {
#pragma omp critical
                mine++;
            }
        }
        tids[omp_get_thread_num()] = gettid();
        turn--;
    }
    NEED(turn == -1);
    return 1 + (tids[1] != tids[0]) + (tids[2] != tids[0] && tids[2] != tids[1]) +
           (tids[3] != tids[0] && tids[3] != tids[1] && tids[3] != tids[2]);
}

CASE(members_may_spin_silently)
{
    take_turns(SPIN_SILENTLY);
}

CASE(members_may_spin_on_a_flush)
{
    take_turns(SPIN_FLUSHING);
}

CASE(members_may_spin_on_a_yield)
{
    take_turns(SPIN_YIELDING);
}

CASE(members_may_spin_on_a_critical_region)
{
    take_turns(SPIN_LOCKING);
}

/* The test gives it one seat. */
UNLISTED_CASE(remembering)
{
    NEED(take_turns(SPIN_NOT) == 1);
    NEED(take_turns(SPIN_SILENTLY) == 4);
    NEED(take_turns(SPIN_NOT) == 4);
}

CASE(a_member_may_hold_a_mutex_across_a_barrier)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    int count = 0;
#pragma omp parallel num_threads(4)
    for (int round = 0; round < 40; round++) {
        const bool holds = (round + 3) % 4 == omp_get_thread_num();
        if (holds)
            pthread_mutex_lock(&mutex);
#pragma omp barrier
        if (!holds)
            pthread_mutex_lock(&mutex);
        count++;
        pthread_mutex_unlock(&mutex);
#pragma omp barrier
    }
    NEED(count == 160);
}

CASE(members_may_read_a_pipe_that_another_writes)
{
    int ends[2];
    NEED(pipe(ends) == 0);
#pragma omp parallel num_threads(5)
    if (omp_get_thread_num() < 4)
        NEED(read(ends[0], &(char){ 0 }, 1) == 1);
    else
        NEED(write(ends[1], "four", 4) == 4);
}

CASE(others_run_while_members_sleep)
{
    atomic_bool is_done = false;
#pragma omp parallel num_threads(4)
    while (!is_done)
        if (omp_get_thread_num() == 3)
            is_done = true;
        else
            NEED(usleep(1000) == 0);
}

/* Only the first member is free to run the task, and the second may have its thread. */
CASE(a_member_may_wait_for_its_own_task)
{
    for (int round = 0; round < 4; round++) {
        int ends[2];
        atomic_bool has_run = false;
        NEED(pipe(ends) == 0);
#pragma omp parallel num_threads(2)
        if (omp_get_thread_num() == 1) {
#pragma omp task
            has_run = write(ends[1], "", 1) == 1;
            NEED(round % 2 || read(ends[0], &(char){ 0 }, 1) == 1);
            while (!has_run)
                continue;
        }
        NEED(gettid() == getpid());
    }
}

static void *sum_in_regions(void *unused)
{
    for (int round = 0; round < 200; round++) {
        int sum = 0;
#pragma omp parallel for num_threads(3) schedule(dynamic) reduction(+ : sum)
        for (int i = 0; i < 100; i++)
            sum += i;
        NEED(sum == 4950);
    }
    return unused;
}

CASE(many_threads_may_start_regions_and_exit)
{
    for (int round = 0; round < 30; round++) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++)
            NEED(pthread_create(&threads[i], NULL, sum_in_regions, NULL) == 0);
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
    }
    NEED(count_threads() < 60); /* They had 240 members. */
}

CASE(a_pause_ends_the_members)
{
#pragma omp parallel num_threads(40)
    mine = 1;
    NEED(count_threads() >= 40 && omp_pause_resource_all(omp_pause_soft) == 0);
#pragma omp parallel num_threads(3)
    NEED(mine == !omp_get_thread_num());
}

static void *note_cpus(void *count)
{
    *(int *)count = count_cpus();
    return NULL;
}

CASE(what_a_member_starts_is_not_pinned)
{
    const int cpus = count_cpus();
    char command[64];
    unsetenv("LD_PRELOAD"); /* The runtime may have a sanitizer, which the shell lacks. */
    snprintf(command, sizeof command, "[ $(env -i nproc) = %d ]", cpus);
    for (int round = 0; round < 300; round++) {
#pragma omp parallel num_threads(2)
        if (omp_get_thread_num() == 0) {
            compute(0.0002); /* A seat takes the other member meanwhile. */
        } else if (round % 100 == 50) {
            NEED(system(command) == 0 || omp_get_num_procs() < cpus);
        } else if (round % 100 == 99) {
            pthread_t thread;
            int count = 0;
            NEED(pthread_create(&thread, NULL, note_cpus, &count) == 0);
            pthread_join(thread, NULL);
            NEED(count == cpus || omp_get_num_procs() < cpus);
        }
    }
}

static atomic_int handled;

static void note_signal(int number)
{
    handled += number == SIGUSR1;
}

CASE(a_member_may_raise_a_signal)
{
    signal(SIGUSR1, note_signal);
    for (int round = 0; round < 500; round++) {
#pragma omp parallel num_threads(3)
        raise(SIGUSR1);
    }
    NEED(handled == 1500);
}

static void fork_slowly(int number)
{
    (void)number;
    const pid_t child = fork();
    if (child == 0)
        _exit(0);
    handled = waitpid(child, NULL, 0) == child;
    sleep(1);
}

/* The signal comes while the program's thread is idle, and the region ends during the handler. */
UNLISTED_CASE(slow_handler)
{
    signal(SIGUSR1, fork_slowly);
    for (int round = 0; round < 2; round++) {
        static atomic_int begun;
#pragma omp parallel num_threads(2)
        if (omp_get_thread_num() == 0) {
            while (begun == round)
                continue;
        } else {
            begun++;
            usleep(20000);
            if (round)
                kill(getpid(), SIGUSR1);
            while (round && !handled)
                continue;
        }
        NEED(gettid() == getpid());
    }
}

UNLISTED_CASE(forking)
{
    sum_in_regions(NULL);
    for (int generation = 0; generation < 2; generation++) {
        pid_t child;
#pragma omp parallel if (false)
        child = generation ? fork() : -1;
        if (!generation)
            child = fork();
        int status = 0;
        sum_in_regions(NULL);
        if (child) {
            NEED(waitpid(child, &status, 0) == child && status == 0);
            break;
        }
    }
}

UNLISTED_CASE(main_exits_first)
{
    pthread_t thread;
    sum_in_regions(NULL);
    NEED(pthread_create(&thread, NULL, sum_in_regions, NULL) == 0);
    pthread_exit(NULL);
}

/* One member changes the user while the other stays on its carrier. It needs root. */
UNLISTED_CASE(credentials)
{
    char command[128];
    for (int changer = 0; changer < 2; changer++) {
        for (int round = 0; round < 200; round++) {
            atomic_int arrived = 0;
#pragma omp parallel num_threads(2)
            {
                arrived++;
                while (round == 199 && arrived < 2)
                    continue;
                if (round < 199)
                    compute(0.0001);
                else if (omp_get_thread_num() == changer)
                    arrived += setresgid(1000 + changer, 1000 + changer, 1000 + changer) + 1;
                while (round == 199 && arrived < 3)
                    continue;
            }
        }
        snprintf(command, sizeof command, "! grep ^Gid /proc/%d/task/*/status | grep -v %d$",
                 getpid(), 1000 + changer);
        NEED(system(command) == 0);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): it is meant to use the stack. */
static __attribute__((noinline)) int use_stack(long bytes)
{
    volatile char page[1024] = { 1 };
    return bytes > 0 ? use_stack(bytes - 1024) + page[0] : 0;
}

UNLISTED_CASE(stack_of_30_mib)
{
#pragma omp parallel num_threads(3)
    NEED(!omp_get_thread_num() || use_stack(30 << 20));
}

/* The test gives it one seat. The members are plain threads here, after a while. */
UNLISTED_CASE(confinement)
{
    const int cpus = count_cpus();
#pragma omp parallel num_threads(3)
    {
        while (count_cpus() > 1)
            continue;
#pragma omp barrier
    }
    NEED(count_cpus() == cpus);
}

UNLISTED_CASE(affinity)
{
    sum_in_regions(NULL);
    printf("%d CPUs\n", count_cpus());
}

/* Runs regions until there is a file named "stop". It makes "started" once it has used a seat. */
UNLISTED_CASE(busy)
{
    long regions = 0;
    for (atomic_bool was_helped = false, has_said = false; access("stop", F_OK) != 0; regions++) {
#pragma omp parallel num_threads(4)
        {
            compute(0.0001);
            if (gettid() != getpid())
                was_helped = true;
        }
        if (was_helped && !has_said)
            has_said = fclose(fopen("started", "w")) == 0;
        if (access("rest", F_OK) == 0)
            pause();
    }
    printf("%ld\n", regions);
}

/* Prints the most members that were ever at work together. */
UNLISTED_CASE(overlap)
{
    atomic_int running = 0;
    int most = 0;
    for (int round = 0; round < 300; round++) {
#pragma omp parallel num_threads(6) reduction(max : most)
        {
            most = ++running;
            compute(0.0001);
            running--;
        }
    }
    printf("%d\n", most);
}

/* Prints how many kernel threads a team of four has run on. */
UNLISTED_CASE(count_carriers)
{
    printf("<%d>\n", take_turns(SPIN_NOT));
}

UNLISTED_CASE(fork_once)
{
    sum_in_regions(NULL);
    int status = 0;
    const pid_t child = fork();
    sum_in_regions(NULL);
    NEED(!child || (waitpid(child, &status, 0) == child && status == 0));
}

static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_changed = PTHREAD_COND_INITIALIZER;
static int turns;

static void *answer_turns(void *unused)
{
    const pid_t tid = gettid();
    pthread_mutex_lock(&turn_lock);
    for (int seen = 0; seen < 50; seen = turns) {
        while (turns == seen)
            pthread_cond_wait(&turn_changed, &turn_lock);
        NEED(gettid() == tid);
    }
    pthread_mutex_unlock(&turn_lock);
    return unused;
}

/* A thread that the program starts in a region stays where it is, whoever wakes it. */
UNLISTED_CASE(own_threads)
{
    pthread_t thread;
#pragma omp parallel num_threads(2)
    {
#pragma omp single
        NEED(pthread_create(&thread, NULL, answer_turns, NULL) == 0);
        for (int round = 0; round < 25; round++) {
            pthread_mutex_lock(&turn_lock);
            turns++;
            pthread_cond_signal(&turn_changed);
            pthread_mutex_unlock(&turn_lock);
#pragma omp barrier
        }
    }
    pthread_join(thread, NULL);
}
