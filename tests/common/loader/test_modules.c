/* Finding and loading modules, and refusing broken ones. They are compiled on the spot. */
#include <sys/stat.h>

#include "tests/support/visit.h"

/* Its callback "f" returns VALUE. */
#define PLAIN                                                                                      \
    "static int f(ws_task *t, int64_t b, int64_t e) { return VALUE; }\n"                           \
    "WS_MODULE({ .name = \"f\", .loop = f });\n"

static void compile(const char *path, const char *flags, const char *source)
{
    (strstr(source, "inline") ? compile_cxx : compile_c)(path, flags, source);
}

/* What the module's "f" returns, both in the pool and, if it may help, in the caller. */
static int value_of(const struct fixture *f, ws_callback_id id)
{
    const int value = ws_parallel_for(f->client, &WS_JOB(.callback = id, .end = 1));
    CHECK_EQ(ws_parallel_for(f->client, &WS_JOB(.callback = id, .end = 1, .flags = WS_OFFLOAD)),
             value);
    return value;
}

static ws_callback_id resolve(const struct fixture *f, const char *module)
{
    ws_callback_id id = 0;
    CHECK_EQ(ws_resolve(f->client, module, "f", &id), 0);
    return id;
}

static void check_refused(const struct fixture *f, const char *module, int status,
                          const char *words)
{
    ws_callback_id id;
    CHECK_FAILS(ws_resolve(f->client, module, "f", &id), status, words);
    CHECK_HAS(ws_last_error(), module);
}

TEST(a_relative_path_is_the_clients_and_origin_is_the_programs)
{
    struct fixture f = fixture_open(1);
    CHECK(mkdir("elsewhere", 0700) == 0 && chdir("elsewhere") == 0);
    compile("a.so", "-DVALUE=1", PLAIN);
    CHECK_EQ(value_of(&f, resolve(&f, "./a.so")), 1);

    ws_callback_id id;
    CHECK_EQ(ws_resolve(f.client, "$ORIGIN/../../modules/.libs/callbacks.so", "tally", &id), 0);
    CHECK_EQ(id, f.tally_id); /* The same bytes are not loaded twice. */
    CHECK_EQ(daemon_status(f.daemon.socket)->clients[0]->modules, 2);
    fixture_close(&f);
}

TEST(a_rebuilt_module_gives_new_code_and_old_ids_keep_the_old)
{
    struct fixture f = fixture_open(2);
    compile("a.so", "-DVALUE=1", PLAIN);
    compile("b.so", "-DVALUE=2", PLAIN);
    compile("c.so", "-DVALUE=3", PLAIN);
    const ws_callback_id first = resolve(&f, "./a.so");
    CHECK_SHELL(0, "mv b.so a.so");
    const ws_callback_id renamed = resolve(&f, "./a.so");
    CHECK_SHELL(0, "cat c.so >a.so");
    const ws_callback_id overwritten = resolve(&f, "./a.so");
    CHECK_SHELL(0, ": >a.so");
    CHECK_EQ(value_of(&f, first), 1);
    CHECK_EQ(value_of(&f, renamed), 2);
    CHECK_EQ(value_of(&f, overwritten), 3);
    fixture_close(&f);
}

TEST(a_running_job_survives_its_module_being_overwritten)
{
    struct fixture f = fixture_open(2);
    CHECK_SHELL(0, "cp " CALLBACKS " a.so && echo >>a.so");
    CHECK_EQ(ws_resolve(f.client, "./a.so", "tally", &f.tally_id), 0);
    ws_future *future = fixture_submit_gated(&f);
    CHECK_SHELL(0, "echo rubbish >a.so");
    fixture_open_gate(&f);
    CHECK_EQ(ws_wait(future, -1), 0);
    ws_future_free(future);
    fixture_close(&f);
}

/* The loader goes by name, and such a module's name stays taken after its descriptor is reused. */
TEST(a_module_that_cannot_be_unloaded_is_not_taken_for_the_next)
{
    struct fixture f = fixture_open(1);
    for (int value = 1; value <= 3; value++) {
        compile("a.so", test_format("-DVALUE=%d -Wl,-z,nodelete", value), PLAIN);
        struct fixture user = fixture_join(&f.daemon);
        CHECK_EQ(value_of(&user, resolve(&user, "./a.so")), value);
        ws_disconnect(user.client);
    }
    fixture_close(&f);
}

TEST(cxx_modules_do_not_share_their_inline_variables)
{
    struct fixture f = fixture_open(1);
    for (int value = 1; value <= 2; value++) {
        compile("a.so", test_format("-DVALUE=v -DV=%d", value), "inline int v = V;" PLAIN);
        CHECK_EQ(value_of(&f, resolve(&f, "./a.so")), value);
    }
    fixture_close(&f);
}

TEST(files_that_are_not_whole_modules_are_refused)
{
    struct fixture f = fixture_open(1);
    compile("a.so", "-DVALUE=0", PLAIN);
    CHECK_SHELL(0,
                "head -c 5000 a.so >cut.so; head -c 20 a.so >stub.so; : >empty.so; mkfifo fifo.so");
    check_refused(&f, "./cut.so", -ENOEXEC, "truncated");
    check_refused(&f, "./stub.so", -ENOEXEC, "truncated");
    check_refused(&f, "./empty.so", -ENOEXEC, "empty");
    check_refused(&f, "./module.c", -ENOEXEC, "not an ELF file");
    check_refused(&f, "./fifo.so", -ENOEXEC, "not a regular file");
    check_refused(&f, "./missing.so", -ENOENT, "No such file");
    check_refused(&f, "a.so", -ENOENT, "a name without a slash means an installed module");
    check_refused(&f, CALLBACKS, -ENOENT, "no callback 'f', only 'tally' 'increment'");
    fixture_close(&f);
}

TEST(modules_that_will_not_load_are_refused)
{
    const struct {
        const char *flags, *source, *words;
    } cases[] = {
        { "", "int x;", "no ws_module symbol" },
        { "", "const ws_module_info ws_module = { sizeof ws_module, 99 };", "module ABI 99" },
        { "'-DVALUE=lost()'", "int lost(void);" PLAIN, "undefined symbol: lost" },
        { "-DVALUE=0 -Wl,--no-as-needed -L. -lgone", PLAIN, "libgone.so" },
        { "", "WS_MODULE({ .name = \"f\" });", "'f' needs exactly one of .loop" },
        { "", "WS_MODULE({ .name = \"\\xff\" });", "'\\xff' is not printable UTF-8" },
        { "", "WS_MODULE({ .name = \"f\", .nested = 2 });", "not 0 or 1" },
        { "",
          "const struct { ws_entry e; long later; } all = { { .name = \"f\" }, 1 };"
          "const ws_module_info ws_module = { .struct_size = sizeof ws_module, .abi = 1,"
          " .entry_size = sizeof all, .entry_count = 1, .entries = &all.e };",
          "sets fields that wsd" },
        { "-DVALUE=0", "__attribute__((constructor)) void c(void) { abort(); }" PLAIN, "Aborted" },
        { "-DVALUE=0", "__attribute__((destructor)) void d(void) { abort(); }" PLAIN, "Aborted" },
        { "-DVALUE=0", "__attribute__((constructor)) void c(void) { exit(0); }" PLAIN,
          "it exited" },
    };
    struct fixture f = fixture_open(1);
    compile("libgone.so", "", "int x;");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        compile("a.so", cases[i].flags, cases[i].source);
        check_refused(&f, "./a.so", -ENOEXEC, cases[i].words);
    }
    fixture_close(&f);
}

TEST(a_module_built_with_asan_is_refused)
{
    if (shell("grep -qE '__[at]san_init' " WSD) == 0)
        test_skip("the daemon has a sanitizer itself");
    struct fixture f = fixture_open(1);
    compile("a.so", "-DVALUE=0 -fsanitize=address", PLAIN);
    check_refused(&f, "./a.so", -ENOEXEC, "");
    CHECK(strcasestr(ws_last_error(), "asan"));
    fixture_close(&f);
}

TEST(an_installed_module_is_always_the_daemons_copy)
{
    CHECK_SHELL(0, "mkdir theirs ours");
    compile("theirs/a.so", "-DVALUE=1", PLAIN);
    compile("ours/a.so", "-DVALUE=2", PLAIN);
    test_setenv("WSD_MODULE_DIR", "theirs");
    struct fixture f = fixture_open(1);
    const char *folders[] = { "ours", "missing", "theirs" };
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        test_setenv("WSD_MODULE_DIR", folders[i]);
        CHECK_EQ(value_of(&f, resolve(&f, "a")), 1);
        CHECK_EQ(resolve(&f, "a"), resolve(&f, "a"));
    }
    CHECK_EQ(resolve(&f, "a.so"), resolve(&f, "a"));
    fixture_close(&f);
}
