#include "tests/support/visit.h"

static void compile(const char *compiler, const char *path, const char *flags, const char *source)
{
    static const char *const headers[] = { "err.h",     "error.h",    "fenv.h",  "locale.h",
                                           "pthread.h", "signal.h",   "stdio.h", "stdlib.h",
                                           "unistd.h",  "ws/module.h" };
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        source = test_format("#include <%s>\n%s", headers[i], source);
    file_write("module.c", source);
    CHECK_SHELL(0,
                "mkdir -p \"$(dirname '%s')\" && %s -D_GNU_SOURCE -shared -fPIC %s module.c -xnone "
                "-o '%s' %s",
                path, compiler, INCLUDE_HEADERS, path, flags);
}

void compile_c(const char *path, const char *flags, const char *source)
{
    compile("cc", path, flags, source);
}

void compile_cxx(const char *path, const char *flags, const char *source)
{
    compile("c++ -std=c++20 -xc++", path, flags, source);
}

int result_of(ws_client *client, const char *module, const char *name)
{
    int result = 0;
    ws_job job = WS_JOB(.result = &result, .result_size = sizeof result);
    int r = ws_resolve(client, module, name, &job.callback);
    if (r == 0)
        r = ws_parallel_for(client, &job);
    return r ? -abs(r) : result;
}

int visit(const char *socket, const char *module, const char *name)
{
    ws_client *client;
    int r = ws_connect(socket, &client);
    if (r == 0)
        r = result_of(client, module, name);
    ws_disconnect(client);
    return r;
}

int visit_and_leave(const char *socket, enum leftover leftover)
{
    ws_client *client;
    int r = ws_connect(socket, &client);
    if (r < 0)
        return r;
    const int argument = (int)leftover;
    const ws_range range = WS_RANGE((int *)ws_alloc(client, sizeof(int)), 1);
    ws_job job =
        WS_JOB(.ranges = &range, .range_count = 1, .args = &argument, .args_size = sizeof argument);
    r = ws_resolve(client, UNTIDY, "leave_thread", &job.callback);
    if (r == 0)
        r = ws_parallel_for(client, &job);
    ws_disconnect(client);
    return -abs(r);
}
