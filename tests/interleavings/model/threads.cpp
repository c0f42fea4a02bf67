/* Runs check() under Relacy, each time with another schedule. */
#include <random>

#include "tests/interleavings/model/relacy.h"

#define EXIT_VIOLATION 3

/* Some switches pass a thread over this often, as if it had lost its CPU. */
#define STALL_TURNS 16

static std::minstd_rand chance;
static unsigned mean_burst; /* Steps between two switches. */

struct execution : rl::test_suite<execution, 1> {
    static const rl::thread_id_t dynamic_thread_count = MODEL_THREADS - 1;

    void before()
    {
        chance.seed(rl::rand(1 << 15) << 15 | rl::rand(1 << 15));
        mean_burst = 2U << model_choose(5);
        kernel_reset();
    }

    void thread(unsigned)
    {
        check();
    }

    void after()
    {
        memory_reset();
    }
};

void model_fail(const char *what)
{
    rl::ctx().fail_test(what, rl::test_result_user_assert_failed, CALLER);
}

unsigned model_choose(unsigned limit)
{
    return chance() % limit;
}

void model_spawn(void *(*run)(void *), void *argument)
{
    rl::ctx().create_thread(run, argument);
}

unsigned model_self(void)
{
    return rl::thread_index();
}

void model_step(void)
{
    if (model_choose(mean_burst))
        return;
    for (int turns = model_choose(4) ? 1 : STALL_TURNS; turns; turns--)
        rl::ctx().sched();
}

void model_yield(void)
{
    rl::ctx().yield(1, CALLER);
}

void model_park(void)
{
    rl::ctx().park_current_thread(false, false, false, CALLER);
}

void model_unpark(unsigned thread)
{
    rl::ctx().unpark_thread(thread, false, CALLER);
}

/* Takes the numbers of the first and last executions. Each number is that execution's seed. */
int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    rl::test_params params;
    params.initial_state = argv[1];
    params.iteration_count = strtoull(argv[2], NULL, 10);
    params.execution_depth_limit = 50000;
    std::ostream nowhere(NULL);
    params.progress_stream = &nowhere;
    params.collect_history = params.iteration_count == strtoull(argv[1], NULL, 10);

    rl::ostringstream unused;
    const rl::test_result_e result =
        rl::run_test<execution, rl::random_scheduler<MODEL_THREADS>>(params, unused, false);
    std::cout << params.stop_iteration << " " << rl::test_result_str(result) << std::endl;
    return result == rl::test_result_success ? EXIT_SUCCESS : EXIT_VIOLATION;
}
