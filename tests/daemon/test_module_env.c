/* A callback's locale, floating-point modes and children are the same whichever thread runs it. */
#include <dlfcn.h>
#include <locale.h>
#include <sched.h>

#include "tests/support/model.h"
#include "tests/support/visit.h"

/* Source for a loop "f" that adds up an expression over its indices. */
#define SUM_OF(expression)                                                                         \
    "static int f(ws_task *t, int64_t b, int64_t e)\n"                                             \
    "{ for (; b < e; b++) *(int64_t *)ws_result(t) += (" expression "); return 0; }\n"             \
    "WS_MODULE({ .name = \"f\", .loop = f, .result_size = 8, .combine = ws_sum_i64 });\n"

/* It is 1 in a locale that knows UTF-8, and 0 in "C". */
#define KNOWS_UTF8 "(mbstowcs(NULL, \"gr\\303\\274n\", 0) == 4)"

/* Checks the sum both with the caller's help and without. */
static void check_sum(ws_client *client, const char *module, int64_t indices, int64_t each)
{
    int64_t sum;
    ws_job job = WS_JOB(.end = indices, .result = &sum, .result_size = sizeof sum);
    CHECK_EQ(ws_resolve(client, module, "f", &job.callback), 0);
    for (int round = 0; round < 4; round++) {
        job.flags = round % 2 ? WS_OFFLOAD : 0;
        CHECK_EQ(ws_parallel_for(client, &job), 0);
        CHECK_EQ(sum, indices * each);
    }
}

static void restore_locale(void *unused)
{
    (void)unused;
    setlocale(LC_ALL, "C");
}

TEST(the_programs_locale_reaches_no_chunk_and_no_constructor)
{
    compile_c("a.so", "",
              "static int early; __attribute__((constructor)) void c(void) { early = " KNOWS_UTF8
              "; }\n" SUM_OF("early + " KNOWS_UTF8));
    CHECK(setlocale(LC_ALL, "C.UTF-8"));
    test_defer(restore_locale, NULL);
    struct fixture f = fixture_open(2);
    check_sum(f.client, "./a.so", 100000, 0);
    CHECK(MB_CUR_MAX > 1);
    fixture_close(&f);
}

TEST(a_modules_setlocale_holds_for_that_module_and_no_other)
{
    NOT_INLINE();
    compile_c(
        "sets.so", "",
        "#include <string.h>\n"
        "__attribute__((constructor)) void c(void) { setlocale(LC_CTYPE, \"C.UTF-8\"); }\n" SUM_OF(
            KNOWS_UTF8 " + !strcmp(setlocale(LC_CTYPE, NULL), \"C.UTF-8\")"
                       " + !!strstr(setlocale(LC_ALL, NULL), \"LC_TIME=C;\")"
                       " + !setlocale(LC_ALL, \"no such locale\")"));
    compile_c("uses.so", "",
              "static locale_t l;\n"
              "__attribute__((constructor)) void c(void) { l = newlocale(LC_ALL_MASK, \"C.UTF-8\", "
              "0); }\n"
              "__attribute__((destructor)) void d(void) { freelocale(l); }\n"
              "static int f(ws_task *t, int64_t b, int64_t e) { int was = " KNOWS_UTF8 ";"
              " uselocale(l); return was; }\n"
              "WS_MODULE({ .name = \"f\", .loop = f, .result_size = 8, .combine = ws_sum_i64 });");
    compile_c("plain.so", "", SUM_OF(KNOWS_UTF8));
    struct fixture f = fixture_open(2);
    check_sum(f.client, "./sets.so", 300, 4);
    check_sum(f.client, "./uses.so", 100000, 0);
    check_sum(f.client, "./plain.so", 100000, 0);
    CHECK_EQ(MB_CUR_MAX, 1);
    fixture_close(&f);
}

#define COMMA_LOCALE                                                                               \
    "#include <sstream>\n"                                                                         \
    "struct comma : std::numpunct<char> { char do_decimal_point() const { return ','; } };\n"      \
    "extern \"C\" int use_comma() { std::locale::global(std::locale(std::locale(), new comma));"   \
    " return 0; }\n"                                                                               \
    "__attribute__((destructor)) void undo() { std::locale::global(std::locale::classic()); }\n"
#define PRINTS_COMMA "({ std::ostringstream s; s << 0.5; s.str() == \"0,5\"; })"

TEST(no_global_cxx_locale_reaches_another_modules_chunks)
{
    NOT_INLINE();
    compile_cxx("sets.so", "", COMMA_LOCALE RESULT_IS("use_comma() + " PRINTS_COMMA));
    compile_cxx("plain.so", "", "#include <sstream>\n" SUM_OF(PRINTS_COMMA));
    struct fixture f = fixture_open(2), other = fixture_join(&f.daemon);
    CHECK_EQ(result_of(other.client, "./sets.so", "f"), 1);
    check_sum(f.client, "./plain.so", 3000, 0);

    /* This makes it the program's own. */
    void *library = dlopen("./sets.so", RTLD_NOW);
    CHECK(library);
    CHECK_EQ(((int (*)(void))dlsym(library, "use_comma"))(), 0);
    check_sum(f.client, "./plain.so", 3000, 0);
    ws_disconnect(other.client);
    fixture_close(&f);
}

/*
 * Every fork and chunk checks that it starts rounding upward, and then spoils the mode. The tree is
 * deep enough for the module's inline forks. The result counts what went wrong.
 */
static const char forks_in_a_mode[] =
    "static _Atomic int wrong;\n"
    "static int is_up(void) { volatile float x = 1, y = 1e-20f; return x + y > x; }\n"
    "static int chunk(ws_task *t, int64_t b, int64_t e, void *arg)\n"
    "{ wrong += !is_up(); usleep(50); SET(0); return 0; }\n"
    "static int tree(ws_task *t, void *arg) {\n"
    "    wrong += !is_up();\n"
    "    int depth = *(int *)arg - 1;\n"
    "    ws_child child;\n"
    "    if (depth > 0) {\n"
    "        ws_fork(t, &child, tree, &depth);\n"
    "        SET(0); ws_join(t, &child); wrong += is_up(); SET(1);\n"
    "        ws_join2(t, nothing, 0, tree, &depth); wrong += !is_up();\n"
    "    }\n"
    "    SET(0); return 0;\n"
    "}\n"
    "static int g(ws_task *t) {\n"
    "    SET(1); ws_for(t, 0, 200, 1, chunk, 0); wrong += !is_up();\n"
    "    ws_child children[40];\n"
    "    for (int i = 0; i < 40; i++) ws_fork(t, &children[i], tree, &levels);\n"
    "    for (int i = 40; i-- > 0; wrong += !is_up()) ws_join(t, &children[i]);\n"
    "    return wrong;\n"
    "}\n" RESULT_IS("g(t)");

/* Each follow-up of a chain fails unless it starts in the default modes, and then spoils them. */
TEST(every_follow_up_starts_in_the_default_modes)
{
    static const char *const spoilers[] = {
        "fesetround(FE_UPWARD)",
#ifdef __SSE__
        "__builtin_ia32_ldmxcsr(0x5f80)",
        "fpu_control_t word = _FPU_DEFAULT | _FPU_RC_UP; _FPU_SETCW(word)",
        /* The scan of a module's code does not know this way. The seventh word is MXCSR. */
        ("_Alignas(16) unsigned state[128]; __builtin_ia32_fxsave(state); state[6] = 0x5f80;"
         "__builtin_ia32_fxrstor(state)"),
#endif
    };
    for (size_t i = 0; i < COUNT_OF(spoilers); i++) {
        compile_c(
            "a.so", "-lm",
            test_format("#include <fpu_control.h>\n"
                        "static int hop(ws_task *t, void *arg) {\n"
                        "    volatile float x = 1, y = 1e-20f;\n"
                        "    if (x + y > x || fegetround() != FE_TONEAREST) return 1;\n"
                        "    %s;\n"
                        "    return --*(int *)arg ? -ws_spawn(t, hop, arg, sizeof(int)) : 0;\n"
                        "}\n%s",
                        spoilers[i], RESULT_IS("ws_spawn(t, hop, &(int){ 999 }, 4)")));
        struct fixture f = fixture_open(2);
        CHECK_EQ(result_of(f.client, "./a.so", "f"), 0);
        fixture_close(&f);
    }
}

TEST(a_fork_starts_in_its_parents_modes_and_changes_only_its_own)
{
    static const char *const setters[] = {
        "#define SET(up) fesetround(up ? FE_UPWARD : FE_TONEAREST)\n",
#ifdef __SSE__
        "#include <xmmintrin.h>\n"
        "#define SET(up) _MM_SET_ROUNDING_MODE(up ? _MM_ROUND_UP : _MM_ROUND_NEAREST)\n",
#endif
    };
    for (size_t i = 0; i < COUNT_OF(setters); i++) {
        compile_c("a.so", "-lm",
                  test_format("%sstatic int levels = 8;\n"
                              "static int nothing(ws_task *t, void *arg) { return 0; }\n%s",
                              setters[i], forks_in_a_mode));
        for_each_pool_size(workers) {
            struct fixture f = fixture_open(workers);
            CHECK_EQ(result_of(f.client, "./a.so", "f"), 0);
            fixture_close(&f);
        }
    }
}

/* Each of these runs the shell command COMMAND. */
static const char *const ways_to_start[] = {
    "system(COMMAND)",
    "pclose(popen(COMMAND, \"r\"))",
    "({ pid_t p; posix_spawnp(&p, \"sh\", 0, 0, (char *[]){ \"sh\", \"-c\", COMMAND, 0 }, environ);"
    " waitpid(p, 0, 0) < 0; })",
    "({ pid_t p = fork(); if (!p) execlp(\"sh\", \"sh\", \"-c\", COMMAND, NULL); waitpid(p, 0, 0) "
    "< 0; })",
    "({ pid_t p = vfork(); if (!p) execlp(\"sh\", \"sh\", \"-c\", COMMAND, NULL); waitpid(p, 0, 0) "
    "< 0; })",
};

TEST(a_callbacks_child_has_no_signal_blocked_or_ignored_and_all_of_the_pools_cpus)
{
    NOT_INLINE();
    const struct daemon daemon = daemon_start(.launcher = "env --ignore-signal=QUIT,USR1");
    struct fixture f = fixture_join(&daemon);
    CHECK_SHELL(0, "grep Cpus_allowed: /proc/%d/status >expected", daemon.pid);
    for (size_t i = 0; i < COUNT_OF(ways_to_start); i++) {
        compile_c(
            "a.so", "-DCOMMAND='\"exec cat /proc/self/status /proc/self/environ >child\"'",
            test_format(
                "#include <spawn.h>\n#include <sys/wait.h>\n#define START %s\n" SUM_OF("START"),
                ways_to_start[i]));
        check_sum(f.client, "./a.so", 1, 0);
        CHECK_HAS(file_read("child"), file_read("expected"));
        CHECK_SHELL(0, "grep -aq 'SigBlk:.0*$' child && grep -aq 'SigIgn:.*[08]0000000$' child &&"
                       " ! grep -aq TUNABLES child && rm child");
    }
    fixture_close(&f);
}

TEST(a_callbacks_signal_mask_and_affinity_reach_no_later_job)
{
    NOT_INLINE();
    const char *look =
        "#include <sched.h>\n"
        "static int look(void) { cpu_set_t c; sigset_t s; sched_getaffinity(0, sizeof c, &c);"
        " pthread_sigmask(SIG_BLOCK, 0, &s); return CPU_COUNT(&c) + 9999 * sigismember(&s, "
        "SIGUSR1); }\n";
    compile_c("looks.so", "", test_format("%s" RESULT_IS("look()"), look));
    compile_c(
        "changes.so", "",
        "#include <sched.h>\n#include <string.h>\n"
        "int change(void) { cpu_set_t c; sigset_t s; sigfillset(&s); sigprocmask(SIG_BLOCK, &s, 0);"
        " return sched_setaffinity(0, sizeof c, memset(&c, 255, sizeof c)); }\n" RESULT_IS(
            "change()"));
    compile_c("opens.so", "",
              "#include <dlfcn.h>\n" RESULT_IS(
                  "((int (*)(void))dlsym(dlopen(\"./changes.so\", RTLD_NOW), \"change\"))()"));
    const struct daemon daemon = daemon_start(0);
    struct fixture f = fixture_join(&daemon);
    const int before = result_of(f.client, "./looks.so", "f");
    CHECK(before > 0 && before < 9999);
    for (int round = 0; round < 20; round++) {
        CHECK_EQ(result_of(f.client, round % 2 ? "./opens.so" : "./changes.so", "f"), 0);
        CHECK_EQ(result_of(f.client, "./looks.so", "f"), before);
    }
    fixture_close(&f);
}
