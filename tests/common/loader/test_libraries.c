/* A module gets its own functions and its own libraries, whatever else the daemon has loaded. */
#include <fcntl.h>
#include <sys/auxv.h>

#include "tests/support/model.h"
#include "tests/support/raw.h"
#include "tests/support/visit.h"

/* Its loop "f" returns what k() does. */
#define ASKS_K                                                                                     \
    "int k(void);\n"                                                                               \
    "static int f(ws_task *t, int64_t b, int64_t e) { return k(); }\n"                             \
    "WS_MODULE({ .name = \"f\", .loop = f });\n"

/* What the module's "f" returns, which must be the same in the pool and in the caller. */
static int value_of(ws_client *client, const char *module)
{
    ws_job job = WS_JOB(.end = 1);
    CHECK_EQ(ws_resolve(client, module, "f", &job.callback), 0);
    const int value = ws_parallel_for(client, &job);
    job.flags = WS_OFFLOAD;
    CHECK_EQ(ws_parallel_for(client, &job), value);
    return value;
}

static void compile_k(const char *path, const char *flags, int value)
{
    compile_c(path, flags, test_format("int k(void) { return %d; }", value));
}

TEST(functions_with_the_names_of_the_daemons_are_the_modules_own)
{
    /* The C library has an old `step`, and `optind`. The daemon links hwloc and inih. */
    const char *own =
        "int step(int x) { return x + 1; } int optind = 30;\n"
        "int hwloc_get_api_version(void) { return 10; } int ini_parse(void) { return 1; }\n";
    const char *uses =
        "int step(int), hwloc_get_api_version(void), ini_parse(void);\n"
        "int k(void) { return step(optind) + hwloc_get_api_version() + ini_parse(); }\n";
    struct fixture f = fixture_open(2);
    compile_c("alone.so", "", test_format("%s%s%s", own, uses, ASKS_K));
    compile_c("libown.so", "", own);
    compile_c("user.so", "-L. -lown -Wl,-rpath,$PWD", test_format("%s%s", uses, ASKS_K));
    compile_c("libboth.so", "-Wl,--hash-style=sysv -s", test_format("%s%s", own, uses));
    compile_c("caller.so", "-L. -lboth -Wl,-rpath,$PWD", ASKS_K);
    CHECK_EQ(value_of(f.client, "./alone.so"), 42);
    CHECK_EQ(value_of(f.client, "./user.so"), 42);
    CHECK_EQ(value_of(f.client, "./caller.so"), 42);
    fixture_close(&f);
}

TEST(libraries_are_found_as_dlopen_would_find_them)
{
    static const char *const ways[] = {
        "-Wl,-rpath,'$ORIGIN/../lib'", "-Wl,--disable-new-dtags,-rpath,'${ORIGIN}/../lib'",
        "-Wl,-rpath,'$ORIGIN/:$ORIGIN/../lib:XXXXXXXXXX'", /* As Meson pads it. */
        "-Wl,-rpath,$PWD/lib::::::::",                     /* And CMake. */
    };
    struct fixture f = fixture_open(1);
    compile_c("lib/deeper/libj.so", "", "int j(void) { return 40; }");
    compile_c("lib/libk.so", "-Llib/deeper -lj -Wl,-rpath,'$ORIGIN/deeper'",
              "int j(void); int k(void) { return j() + 2; }");
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        compile_c("a folder/a.so", test_format("-Llib -lk %s", ways[i]), ASKS_K);
        CHECK_EQ(value_of(f.client, "./a folder/a.so"), 42);
    }

    compile_c("a.so", "-Llib -lk", ASKS_K);
    CHECK_FAILS(ws_resolve(f.client, "./a.so", "f", &(ws_callback_id){ 0 }), -ENOEXEC, "libk.so");
    CHECK_HAS(ws_last_error(), "-Wl,-rpath");
    test_setenv("LD_LIBRARY_PATH", "lib");
    CHECK_EQ(value_of(f.client, "./a.so"), 42);
    fixture_close(&f);
}

TEST(an_rpath_may_have_the_tokens_lib_and_platform)
{
    struct fixture f = fixture_open(1);
    compile_k("libk.so", "", 7);
    compile_c("a.so", "-L. -lk -Wl,-rpath,'$ORIGIN/$LIB/${PLATFORM}'", ASKS_K);
    CHECK_SHELL(0,
                "eval \"$(ld.so --list-diagnostics | grep ^dl_dst_lib=)\" &&"
                " install -D -t \"${dl_dst_lib:?}/%s\" libk.so && rm libk.so",
                (const char *)getauxval(AT_PLATFORM));
    CHECK_EQ(value_of(f.client, "./a.so"), 7);
    fixture_close(&f);
}

TEST(a_longer_name_in_an_rpath_is_not_taken_for_a_token)
{
    struct fixture f = fixture_open(1);
    compile_k("libk.so", "", 7);
    compile_c("a.so", "-L. -lk -Wl,-rpath,'$ORIGIN/$LIBRARY/$PLATFORM_1/${LIB'", ASKS_K);
    CHECK_SHELL(0, "install -D -t '$LIBRARY/$PLATFORM_1/${LIB' libk.so && rm libk.so");
    CHECK_SHELL(0, "! ldd a.so | grep 'not found'");
    CHECK_EQ(value_of(f.client, "./a.so"), 7);
    fixture_close(&f);
}

TEST(clients_with_libraries_of_one_name_each_get_their_own)
{
    static const char *const names[] = { "libk.so", "libhwloc.so.15", "libl.so", "libt.so" };
    static const char *const extras[] = {
        "", "", "int dladdr(); void *where = dladdr;",
        "__thread int x __attribute__((tls_model(\"initial-exec\"))); int get(void) { return x; }"
    };
    struct fixture f = fixture_open(1);
    file_write("versions", "K_1 { k; };");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct fixture users[2];
        for (int n = 0; n < 2; n++) {
            const char *library = test_format("%zu/%d/%s", i, n, names[i]);
            const char *module = test_format("./%zu/%d/a.so", i, n);
            compile_c(library, test_format("-Wl,-soname,%s,--version-script,versions", names[i]),
                      test_format("%s int k(void) { return %d; }", extras[i], n + 1));
            compile_c(module, test_format("%s -Wl,-rpath,'$ORIGIN'", library), ASKS_K);
            users[n] = fixture_join(&f.daemon);
            CHECK_EQ(value_of(users[n].client, module), n + 1);
        }
        ws_disconnect(users[0].client);
        ws_disconnect(users[1].client);
    }
    fixture_close(&f);
}

TEST(a_rebuilt_library_gives_new_code_and_old_ids_keep_the_old_through_a_restart)
{
    struct fixture f = fixture_open(1);
    compile_k("libk.so", "", 1);
    compile_k("new.so", "", 2);
    compile_c("a.so", "-L. -lk -Wl,-rpath,$PWD", ASKS_K);
    ws_job old = WS_JOB(.end = 1, .flags = WS_OFFLOAD);
    CHECK_EQ(ws_resolve(f.client, "./a.so", "f", &old.callback), 0);
    CHECK_SHELL(0, "cat new.so >libk.so");
    CHECK_EQ(value_of(f.client, "./a.so"), 2);
    CHECK_SHELL(0, "rm libk.so a.so");
    daemon_stop(&f.daemon);
    f.daemon = daemon_start(.workers = 1);
    CHECK_EQ(ws_parallel_for(f.client, &old), 1);
    fixture_close(&f);
}

TEST(a_librarys_globals_are_shared_by_one_clients_modules_and_by_nobody_else)
{
    struct fixture f = fixture_open(1), other = fixture_join(&f.daemon);
    compile_c("libk.so", "",
              "static int n; __attribute__((constructor)) void c(void) { n = 10; }\n"
              "int k(void) { return ++n; }");
    /* A module's constructor comes after its library's. */
    compile_c(
        "a.so", "-L. -lk -Wl,-rpath,$PWD",
        "int k(void); __attribute__((constructor)) static void c(void) { k(); }" RESULT_IS("k()"));
    compile_c("b.so", "-L. -lk -Wl,-rpath,$PWD", "int k(void);" RESULT_IS("k()"));
    CHECK_EQ(result_of(f.client, "./a.so", "f"), 12);
    CHECK_EQ(result_of(f.client, "./b.so", "f"), 13);
    CHECK_EQ(result_of(other.client, "./b.so", "f"), 11);
    ws_disconnect(other.client);
    fixture_close(&f);
}

TEST(a_module_that_replaces_operator_new_does_so_for_itself_alone)
{
    if (test_has_sanitizer())
        test_skip("the sanitizer has its own operator new");
    /* std::string's own code is in libstdc++. */
    const char *counts =
        "#include <string>\nstatic int calls;\n"
        "void *operator new(size_t n) { calls++; return malloc(n); }\n"
        "void operator delete(void *p) noexcept { free(p); }\n"
        "static int g() { calls = 0; std::runtime_error e(\"long enough to allocate\");"
        " return calls; }\n" RESULT_IS("g()");
    struct fixture f = fixture_open(1);
    compile_cxx("plain.so", "", "#include <string>\n" RESULT_IS("std::string(99, 'x').size()"));
    compile_cxx("counts.so", "", test_format("#include <stdexcept>\n%s", counts));
    CHECK_EQ(visit(f.daemon.socket, "./counts.so", "f"), 1);
    CHECK_EQ(visit(f.daemon.socket, "./plain.so", "f"), 99);
    CHECK_EQ(visit(f.daemon.socket, "./counts.so", "f"), 1);

    /* In a library, with a header that another operator delete would choke on. */
    compile_cxx("libnew.so", "",
                "void *operator new(size_t n) { return (char *)malloc(n + 16) + 16; }\n"
                "void operator delete(void *p) noexcept { if (p) free((char *)p - 16); }\n");
    compile_cxx("user.so", "-L. -lnew -Wl,-rpath,$PWD",
                "#include <string>\n" RESULT_IS("std::string(99, 'x').append(999, 'y').size()"));
    CHECK_EQ(visit(f.daemon.socket, "./user.so", "f"), 1098);
    fixture_close(&f);
}

TEST(a_module_finds_its_own_symbols_and_its_plugins_at_run_time)
{
    struct fixture f = fixture_open(1);
    compile_k("plugins/libplugin.so", "", 40);
    compile_c("a.so", "-Wl,-rpath,'$ORIGIN/plugins'",
              "#include <dlfcn.h>\nint two(void) { return 2; }\n"
              "#define CALL(in, name) ((int (*)(void))dlsym(in, name))()\n" RESULT_IS(
                  "CALL(dlopen(\"libplugin.so\", RTLD_NOW), \"k\") + CALL(RTLD_DEFAULT, \"two\")"));
    CHECK_EQ(result_of(f.client, "./a.so", "f"), 42);
    fixture_close(&f);
}

/* Its k() opens "libp.so", which registers a number with the library that both of them link. */
TEST(a_plugin_is_its_clients_own_and_shares_its_clients_libraries)
{
    struct fixture f = fixture_open(1);
    for (int n = 1; n <= 4; n++) { /* The last two replace the files of the first two. */
        const char *in = test_format("%d", n % 2);
        compile_c(test_format("%s/libr.so", in), "-Wl,-soname,libr.so", "int registered;");
        compile_c(test_format("%s/libp.so", in), test_format("-L%s -lr -Wl,-soname,libp.so", in),
                  test_format("extern int registered;\n"
                              "__attribute__((constructor)) void c(void) { registered += %d; }",
                              n));
        const char *module = test_format("./%s/a.so", in);
        compile_c(module, test_format("-L%s -lr -Wl,-rpath,'$ORIGIN'", in),
                  "#include <dlfcn.h>\nextern int registered;\n"
                  "int k(void) { void *p = dlopen(\"libp.so\", RTLD_LAZY);\n"
                  "  if (!p || dlopen(\"libnone.so\", RTLD_LAZY) || !dlerror()) return 99;\n"
                  "  return dlclose(dlopen(\"libp.so\", RTLD_NOW)) + registered; }\n" ASKS_K);
        struct fixture user = fixture_join(&f.daemon);
        CHECK_EQ(value_of(user.client, module), n);
        ws_disconnect(user.client);
    }
    fixture_close(&f);
}

/* Each object's destructor adds its letter to a file. */
#define SIGNS_OFF(letter)                                                                          \
    "__attribute__((destructor)) static void d(void)"                                              \
    " { FILE *f = fopen(\"order\", \"a\"); fputs(\"" letter "\", f); fclose(f); }\n"

TEST(a_module_is_destructed_before_its_plugin_and_both_before_their_library)
{
    struct fixture f = fixture_open(1);
    compile_c("libl.so", "-Wl,-soname,libl.so", SIGNS_OFF("l"));
    compile_c("libp.so", "-Wl,--no-as-needed -L. -ll", SIGNS_OFF("p"));
    compile_c("a.so", "-Wl,--no-as-needed -L. -ll -Wl,-rpath,$PWD",
              "#include <dlfcn.h>\n" SIGNS_OFF("m") RESULT_IS("!dlopen(\"libp.so\", RTLD_NOW)"));
    ws_job job = WS_JOB(.end = 0);
    struct fixture user = fixture_join(&f.daemon);
    CHECK_EQ(ws_resolve(user.client, "./a.so", "f", &job.callback), 0);
    file_write("order", ""); /* The daemon's trial has written there. */
    CHECK_EQ(result_of(user.client, "./a.so", "f"), 0);
    ws_disconnect(user.client);
    CHECK_SOON(strlen(file_read("order")) == 3);
    CHECK_HAS(file_read("order"), "mpl");
    fixture_close(&f);
}

TEST(a_plugin_that_is_rebuilt_is_loaded_anew_only_once_it_is_closed)
{
    struct fixture f = fixture_open(1);
    compile_k("libp.so", "", 1);
    compile_c("a.so", "-Wl,-rpath,$PWD",
              "#include <dlfcn.h>\nstatic int calls; static void *p;\n"
              "static int g(void) { if (++calls == 3) dlclose(p), dlclose(p);\n"
              "  return ((int (*)(void))dlsym(p = dlopen(\"libp.so\", RTLD_NOW), \"k\"))(); "
              "}\n" RESULT_IS("g()"));
    CHECK_EQ(result_of(f.client, "./a.so", "f"), 1);
    compile_k("libp.so", "", 2);
    CHECK_EQ(result_of(f.client, "./a.so", "f"), 1);
    CHECK_EQ(result_of(f.client, "./a.so", "f"), 2);
    fixture_close(&f);
}

TEST(a_plugin_that_a_tail_call_opens_is_its_clients_own_too)
{
    NOT_INLINE();
    const struct daemon daemon = daemon_start(.workers = 1);
    compile_c("libp.so", "", "static int n; int k(void) { return ++n; }");
    compile_c(
        "a.so", "-O2 -Wl,-rpath,$PWD",
        "#include <dlfcn.h>\n"
        "__attribute__((constructor)) static void c(void) { dlopen(\"libp.so\", RTLD_NOW); }\n"
        "static int g(void) { void *p = dlopen(\"libp.so\", RTLD_NOW | RTLD_NOLOAD);\n"
        "  return p ? ((int (*)(void))dlsym(p, \"k\"))() : 0; }\n" RESULT_IS("g()"));
    CHECK_EQ(visit(daemon.socket, "./a.so", "f"), 1);
    CHECK_EQ(visit(daemon.socket, "./a.so", "f"), 1);
    daemon_stop(&daemon);
}

TEST(a_plugin_whose_constructor_has_crashed_is_refused_from_then_on)
{
    NOT_INLINE();
    if (test_is_quick())
        test_skip("it waits for ten seconds");
    struct fixture f = fixture_open(1);
    compile_c("libp.so", "", "__attribute__((constructor)) static void c(void) { abort(); }");
    compile_c("a.so", "-Wl,-rpath,$PWD",
              "#include <dlfcn.h>\n#include <string.h>\nstatic int calls;\n" RESULT_IS(
                  "++calls + (!dlopen(\"libp.so\", RTLD_NOW) && strstr(dlerror(), \"crashed\"))"));
    CHECK_EQ(result_of(f.client, "./a.so", "f"), -EFAULT);
    CHECK_EQ(result_of(f.client, "./a.so", "f"), 3);
    fixture_close(&f);
}

TEST(a_library_knows_its_own_path)
{
    struct fixture f = fixture_open(1);
    compile_c("lib/libk.so", "-D_GNU_SOURCE",
              "#include <dlfcn.h>\n#include <string.h>\nstatic int here;\n"
              "int k(void) { Dl_info i; dladdr(&here, &i);\n"
              "  return strstr(i.dli_fname, \"/lib/libk.so\") &&\n"
              "         dlopen(i.dli_fname, RTLD_NOW | RTLD_NOLOAD); }");
    compile_c("a.so", "-Llib -lk -Wl,-rpath,'$ORIGIN/lib'", ASKS_K);
    CHECK_EQ(value_of(f.client, "./a.so"), 1);
    fixture_close(&f);
}

TEST(libraries_are_constructed_in_the_order_that_dlopen_has)
{
    struct fixture f = fixture_open(1);
    compile_c("libb.so", "", "int b; __attribute__((constructor)) static void c(void) { b = 5; }");
    compile_c("liba.so", "", /* It does not say that it needs the other. */
              "extern int b; static int a; int k(void) { return a; }\n"
              "__attribute__((constructor)) static void c(void) { a = b + 1; }");
    compile_c("a.so", "-L. -Wl,--no-as-needed -la -lb -Wl,-rpath,$PWD", ASKS_K);
    CHECK_EQ(value_of(f.client, "./a.so"), 6);
    fixture_close(&f);
}

/*
 * inih's ini_parse() opens the file, and calls ini_parse_file(). The daemon has that library too.
 */
TEST(a_module_replaces_a_function_of_a_system_library_for_itself_alone)
{
    const char *parses = "int ini_parse(const char *, void *, void *);\n"
                         "int k(void) { return ini_parse(\"/dev/null\", 0, 0); }\n" ASKS_K;
    struct fixture f = fixture_open(1), other = fixture_join(&f.daemon);
    compile_c("plain.so", "-linih", parses);
    compile_c("hook.so", "-linih", test_format("int ini_parse_file() { return 7; }\n%s", parses));
    CHECK_EQ(value_of(other.client, "./plain.so"), 0);
    CHECK_EQ(value_of(f.client, "./hook.so"), 7);
    CHECK_EQ(value_of(other.client, "./plain.so"), 0);
    ws_disconnect(other.client);
    fixture_close(&f);
}

TEST(an_installed_module_has_its_libraries_beside_it)
{
    NOT_INLINE();
    compile_k("installed/lib/libk.so", "", 7);
    compile_c("installed/a.so", "-Linstalled/lib -lk -Wl,-rpath,'$ORIGIN/lib'", ASKS_K);
    test_setenv("WSD_MODULE_DIR", "installed");
    struct fixture f = fixture_open(1);
    CHECK_EQ(value_of(f.client, "a"), 7);

    /* The same module with another library must not be run in the caller. */
    compile_k("other/lib/libk.so", "", 8);
    CHECK_SHELL(0, "cp installed/a.so other");
    test_setenv("WSD_MODULE_DIR", "other");
    CHECK_EQ(value_of(f.client, "a"), 7);
    fixture_close(&f);
}

TEST(a_bundle_that_is_not_whole_is_refused)
{
    NOT_INLINE();
    const struct daemon daemon = daemon_start(.workers = 1);
    struct dial *raw = raw_greet(daemon.socket, 0);
    CHECK(raw->greeting->welcome->abilities & WSD__ABILITY__ABILITY_BUNDLES);
    Wsd__LoadModule load = WSD__LOAD_MODULE__INIT;
    WIRE_SET(&load, is_bundle, true);
    /* Rubbish; one object with no name; and one with a name and three bytes of contents. */
    static const char *const bundles[] = { "\\xff", "\\x0a\\x00",
                                           "\\x0a\\x07\\x0a\\x00\\x2a\\x03xyz" };
    static const char *const words[] = { "not a Bundle", "lacks a name", "not an ELF file" };
    for (size_t i = 0; i < COUNT_OF(bundles); i++) {
        CHECK_SHELL(0, "printf '%s' >bundle", bundles[i]);
        CLEANUP(closep) const int fd = open("bundle", O_RDONLY);
        CHECK_REFUSED(raw_call(raw, REQUEST(LOAD_MODULE, load_module, &load), fd), -ENOEXEC,
                      words[i]);
    }
    daemon_stop(&daemon);
}
