/* What a crash tells a module's author: where it was, and what to do about it. */
#include "tests/support/model.h"
#include "tests/support/visit.h"

#define NOT_INLINED "__attribute__((noipa)) static "
#define TASK        "WS_MODULE({ .name = \"f\", .task = f, .args_size = sizeof(void *) });\n"
#define READ_ARGUMENT                                                                              \
    NOT_INLINED "int inner(const int *p) { return *p; }\n" NOT_INLINED                             \
                "int outer(const int *p) { return inner(p) + 1; }\n"                               \
                "static int f(ws_task *t) { return outer(*(int *const *)ws_args(t)) + 1; }\n" TASK

static struct fixture f;

static ws_job job_with(const char *module, const void *const *pointer)
{
    ws_job job = WS_JOB(.args = pointer, .args_size = sizeof *pointer);
    CHECK_EQ(ws_resolve(f.client, module, "f", &job.callback), 0);
    return job;
}

/* Runs the module's task, which must crash, and returns the message without its offsets. */
static const char *crash(const char *module, const void *pointer, int64_t timeout_ms)
{
    ws_job job = job_with(module, &pointer);
    job.timeout_ms = timeout_ms;
    CHECK_EQ(ws_parallel_for(f.client, &job), timeout_ms ? -ETIME : -EFAULT);
    file_write("message", ws_last_error());
    CHECK_SHELL(0, "sed -E 's/\\+0[0-9a-fx]*//g' message");
    return test_format("%s", shell_output());
}

TEST(a_pointer_of_the_programs_gets_the_advice_that_helps)
{
    compile_c("m.so", "-O2", READ_ARGUMENT);
    f = fixture_open(2);
    const int on_stack = 0;
    const char *message = crash("./m.so", &on_stack, 0);
    CHECK_HAS(message, test_format("at address %p, in inner < outer < f; that address is in this "
                                   "program's memory",
                                   (const void *)&on_stack));
    CHECK_HAS(message, "ws_resolve_local()");
    CHECK(!strstr(message, "inline"));
    CHECK_HAS(file_read(f.daemon.log), ", in inner+0");
    CHECK_HAS(file_read(f.daemon.log), "ws_resolve_local()");

    /* The same goes for a pointer into a buffer, and for a job that comes after the crash. */
    const ws_job job = job_with("./m.so", &(const void *){ f.tally });
    ws_future *first, *second;
    CHECK_EQ(ws_submit(f.client, &job, &first), 0);
    CHECK_EQ(ws_submit(f.client, &WS_JOB(.after = &first, .after_count = 1), &second), 0);
    CHECK_FAILS(model_finish(second), -EFAULT, "mean nothing in the pool");
    CHECK_FAILS(model_finish(first), -EFAULT, "mean nothing in the pool");

    CHECK_HAS(crash("./m.so", NULL, 0), "0x0, in inner < outer < f; debug it with WSD_MODE=inline");
    message = crash("./m.so", (const void *)0x123450, 0);
    CHECK_HAS(message, "0x123450, in inner < outer < f; debug it with WSD_MODE=inline");
    fixture_close(&f);
}

TEST(each_kind_of_fault_names_the_modules_functions)
{
    static const char *const cases[][2] = {
        { NOT_INLINED "int check(void) { abort(); }\n"
                      "static int f(ws_task *t) { return check() + 1; }\n",
          "(Aborted), in abort < check < f; debug" },
        { NOT_INLINED "int leave(void) { exit(1); }\n"
                      "static int f(ws_task *t) { return leave() + 1; }\n",
          "leave < f; return a positive value" },
        { NOT_INLINED
          "int deep(int n) { volatile char a[200]; a[0] = n; return deep(n + 1) + a[0]; }\n"
          "static int f(ws_task *t) { return deep(0) + 1; }\n",
          "by overflowing its stack, in deep" },
        { "static int f(ws_task *t) { return (*(int (*const *)(void))ws_args(t))() + 1; }\n",
          "at address 0x0, in f; debug" },
        { NOT_INLINED "int leaf(ws_task *t, void *a) { return *(int *)a; }\n"
                      "static int other(ws_task *t, void *a) { return 0; }\n"
                      "static int f(ws_task *t) { return ws_join2(t, leaf, 0, other, 0); }\n",
          ", in leaf < " },
        /* The return addresses are gone, so the unwinder itself crashes. */
        { NOT_INLINED "int smash(void) { long *volatile p = __builtin_frame_address(0);\n"
                      "    for (int i = 0; i < 16; i++) p[i] = 0x4141414140;\n"
                      "    return *(volatile int *)8; }\n"
                      "static int f(ws_task *t) { return smash() + 1; }\n",
          "at address 0x8, in smash" },
    };
    f = fixture_open(2);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *path = test_format("./m%zu.so", i);
        compile_c(path, "-O1 -w", test_format("%s" TASK, cases[i][0]));
        CHECK_HAS(crash(path, NULL, 0), cases[i][1]);
    }
    CHECK_EQ(count_occurrences(file_read(f.daemon.log), "wedged"), 0);
    fixture_close(&f);
}

TEST(names_are_demangled_and_a_stripped_module_gives_offsets)
{
    compile_cxx("cxx.so", "-O1",
                "namespace grid { template <typename T> struct row {\n"
                "    __attribute__((noipa)) T at(const T *p) const { return *p; } }; }\n"
                "static int f(ws_task *) { return grid::row<int>().at(nullptr) + 1; }\n" TASK);
    compile_c("bare.so", "-O2 -s", READ_ARGUMENT);
    compile_c("stuck.so", "-O1",
              NOT_INLINED "int spin(void) { for (;;) ; }\n"
                          "static int f(ws_task *t) { return spin() + 1; }\n" TASK);
    const struct daemon daemon = daemon_start(.workers = 2, .arguments = "--grace-ms 10");
    f = fixture_join(&daemon);
    CHECK_HAS(crash("./cxx.so", NULL, 0), ", in grid::row::at");
    CHECK_HAS(crash("./bare.so", NULL, 0), ", in bare.so < bare.so < bare.so;");
    if (!test_has_sanitizer())
        CHECK_HAS(crash("./stuck.so", NULL, 10), "was cancelled, in spin");
    fixture_close(&f);
}

TEST(a_thread_of_the_modules_own_says_where_it_crashed)
{
    compile_c("m.so", "-O1",
              NOT_INLINED "void *helper(void *p) { return *(void **)p; }\n"
                          "static int f(ws_task *t) {\n"
                          "    pthread_t id; pthread_create(&id, 0, helper, 0);\n"
                          "    while (!ws_cancelled(t)) usleep(1000);\n"
                          "    return 0; }\n" TASK);
    f = fixture_open(1);
    const ws_job job = job_with("./m.so", &(const void *){ NULL });
    CHECK(ws_parallel_for(f.client, &job) < 0);
    CHECK_HAS(ws_last_error(), "at address 0x0, in helper+0");
    CHECK_HAS(file_read(f.daemon.log), "at address 0x0, in helper+0");
    ws_disconnect(f.client);
    daemon_stop(&f.daemon);
}
