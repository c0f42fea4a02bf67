/* ws_unload(), in the daemon and in the program. */
#include "tests/support/model.h"
#include "tests/support/raw.h"
#include "tests/support/visit.h"

#define COUNTER "static int count;\n" RESULT_IS("++count")

static ws_callback_id id_of(const struct fixture *f, const char *module)
{
    ws_callback_id id;
    CHECK_EQ(ws_resolve(f->client, module, "f", &id), 0);
    return id;
}

/* Returns how many copies of that file the program and the daemon have mapped. */
static int64_t count_copies(const struct fixture *f, const char *name)
{
    return SHELL_NUMBER(
        "cat /proc/%d/maps /proc/%d/maps | awk '/wsd-......-%s$/ && !seen[$NF]++' | wc -l",
        getpid(), mode_is_inline() ? getpid() : f->daemon.pid, name);
}

TEST(a_module_can_be_loaded_afresh_more_often_than_the_limit_on_modules)
{
    compile_c("m.so", "", COUNTER);
    const struct daemon daemon = daemon_start(.workers = 2, .arguments = "--client-modules 2");
    struct fixture f = fixture_join(&daemon);
    for (int round = 0; round < 10; round++) {
        CHECK_EQ(result_of(f.client, "./m.so", "f"), 1);
        CHECK_EQ(result_of(f.client, "./m.so", "f"), 2);
        CHECK(count_copies(&f, "m.so") > 0);
        const ws_job job = WS_JOB(.callback = id_of(&f, "./m.so"));
        CHECK_EQ(ws_unload(f.client, job.callback), 0);
        CHECK_EQ(count_copies(&f, "m.so"), 0);
        CHECK_FAILS(ws_parallel_for(f.client, &job), -EINVAL, "has been unloaded");
        CHECK_FAILS(ws_unload(f.client, job.callback), -EINVAL, "unloaded already");
    }
    CHECK_FAILS(ws_unload(f.client, 0), -EINVAL, "not from this client's ws_resolve()");
    if (!mode_is_inline())
        CHECK_SHELL(0, WSCTL " --socket socket --json modules | jq -e '.modules | length == 1'");
    fixture_close(&f);
}

TEST(a_library_stays_until_its_last_module_has_gone)
{
    compile_c("libcount.so", "", "int next(void) { static int count; return ++count; }\n");
    const char *link = "-L. -lcount -Wl,-rpath,'$ORIGIN'";
    compile_c("a.so", link, "int next(void);\n" RESULT_IS("next()"));
    compile_c("b.so", link, "int next(void);\n" RESULT_IS("100 + next()"));
    struct fixture f = fixture_open(2);
    CHECK_EQ(result_of(f.client, "./a.so", "f"), 1);
    CHECK_EQ(result_of(f.client, "./b.so", "f"), 102);
    CHECK_EQ(ws_unload(f.client, id_of(&f, "./a.so")), 0);
    CHECK(count_copies(&f, "a.so") == 0 && count_copies(&f, "libcount.so") > 0);
    CHECK_EQ(result_of(f.client, "./b.so", "f"), 103);
    CHECK_EQ(result_of(f.client, "./a.so", "f"), 4);
    CHECK_EQ(ws_unload(f.client, id_of(&f, "./b.so")), 0);
    CHECK_EQ(ws_unload(f.client, id_of(&f, "./a.so")), 0);
    CHECK_EQ(count_copies(&f, "libcount.so"), 0);
    CHECK_EQ(result_of(f.client, "./a.so", "f"), 1);
    fixture_close(&f);
}

TEST(destructors_run_once_and_those_of_thread_locals_come_first)
{
    NOT_INLINE();
    test_setenv("WSD_MODE", "offload");
    compile_cxx(
        "m.so", "",
        "struct note { const char *text; int used = 0;\n"
        "    ~note() { if (used) fprintf(stderr, \"<%s>\", text); } };\n"
        "static note global{ \"global\" };\n"
        "static thread_local note local{ \"local\" };\n" RESULT_IS("++global.used + ++local.used"));
    struct fixture f = fixture_open(1);
    CHECK_EQ(result_of(f.client, "./m.so", "f"), 2);
    CHECK_EQ(ws_unload(f.client, id_of(&f, "./m.so")), 0);
    CHECK_HAS(file_read(f.daemon.log), "<local><global>");
    CHECK_EQ(count_copies(&f, "m.so"), 0);
    fixture_close(&f);
    CHECK_EQ(count_occurrences(file_read(f.daemon.log), "<"), 2);
}

TEST(a_module_with_a_job_is_busy_and_others_run_on)
{
    NOT_INLINE();
    compile_c("m.so", "", COUNTER);
    struct model m = model_open(2);
    const ws_job job = MODEL_JOB(&m, "hog_loop", .count = INT32_MAX, .ns = 10000);
    ws_future *future = model_submit(&m, job);
    CHECK_FAILS(ws_unload(m.client, job.callback), -EBUSY, "has not ended");
    for (int round = 0; round < 5; round++) {
        CHECK_EQ(result_of(m.client, "./m.so", "f"), 1);
        CHECK_EQ(ws_unload(m.client, id_of(&m.fixture, "./m.so")), 0);
    }
    ws_cancel(future);
    CHECK_SOON(ws_unload(m.client, job.callback) == 0);
    CHECK_EQ(model_finish(future), -ECANCELED);

    /* The daemon does not rely on the library for that. */
    struct dial *raw = raw_greet(m.fixture.daemon.socket, 0);
    Wsd__UnloadModule unload = WSD__UNLOAD_MODULE__INIT;
    Wsd__Job gated = WSD__JOB__INIT;
    Wsd__Range range = WSD__RANGE__INIT;
    struct tally *tally = raw_add_tally(raw, &range.buffer);
    tally->quorum = 2;
    range.has_buffer = true;
    WIRE_SET(&range, size, sizeof *tally);
    WIRE_SET(&unload, callback, raw_resolve(raw, "tally"));
    WIRE_SET(&gated, callback, unload.callback);
    WIRE_SET(&gated, end, 1);
    gated.ranges = &(Wsd__Range *){ &range };
    gated.n_ranges = 1;
    Wsd__Submit submit = WSD__SUBMIT__INIT;
    submit.jobs = &(Wsd__Job *){ &gated };
    submit.n_jobs = 1;
    CHECK_EQ(raw_call(raw, REQUEST(SUBMIT, submit, &submit), -1)->status, 0);
    CHECK_REFUSED(raw_call(raw, REQUEST(UNLOAD_MODULE, unload_module, &unload), -1), -EBUSY,
                  "tally");
    tally->entered++;
    CHECK_EQ(raw_receive(raw)->status, 0);
    CHECK_EQ(raw_call(raw, REQUEST(UNLOAD_MODULE, unload_module, &unload), -1)->status, 0);
    CHECK_REFUSED(raw_call(raw, REQUEST(SUBMIT, submit, &submit), -1), -EINVAL, "no callback");
    model_close(&m);
}

TEST(a_module_that_has_a_thread_keeps_its_code_until_the_client_goes)
{
    NOT_INLINE();
    test_needs_own_malloc();
    compile_c("m.so", "",
              "static void *idle(void *p) { for (;;) usleep(100); }\n"
              "static pthread_t id;\n" RESULT_IS("pthread_create(&id, 0, idle, 0)"));
    struct fixture f = fixture_open(1), other = fixture_join(&f.daemon);
    CHECK_EQ(result_of(other.client, "./m.so", "f"), 0);
    CHECK_EQ(ws_unload(other.client, id_of(&other, "./m.so")), 0);
    CHECK_EQ(count_copies(&f, "m.so"), 1);
    ws_disconnect(other.client);
    CHECK_SOON(count_copies(&f, "m.so") == 0);
    CHECK(!strstr(file_read(f.daemon.log), "crashed"));
    fixture_close(&f);
}

TEST(a_destructor_that_crashes_is_reported_and_contained)
{
    NOT_INLINE();
    test_setenv("WSD_MODE", "offload");
    compile_c(
        "m.so", "",
        "static int used;\n"
        "__attribute__((destructor)) static void end(void) { if (used) abort(); }\n" RESULT_IS(
            "++used"));
    struct fixture f = fixture_open(1);
    CHECK_EQ(result_of(f.client, "./m.so", "f"), 1);
    CHECK_FAILS(ws_unload(f.client, id_of(&f, "./m.so")), -ENOEXEC, "destructors crashed");
    fixture_close(&f);
}
