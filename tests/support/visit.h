/* Modules that are compiled on the spot, and clients that come for one job and go. */
#pragma once

#include "tests/modules/untidy.h"
#include "tests/support/fixture.h"

#define UNTIDY BUILT("tests/modules/.libs/untidy.so")

/* A compiler's options for a program that uses the library of this build. */
#define INCLUDE_HEADERS "-I" TOP_SRCDIR "/proto/include -I" TOP_SRCDIR "/libclient/include"
#define LIBRARY_FOLDER  BUILT("libclient/.libs")
#define LINK_LIBRARY    "-L" LIBRARY_FOLDER " -Wl,-rpath," LIBRARY_FOLDER " -lwsclient"

/* Source for a module whose task "f" has the value of an expression as its result. */
#define RESULT_IS(expression)                                                                      \
    "static int f(ws_task *t) { *(int *)ws_result(t) = (" expression "); return 0; }\n"            \
    "WS_MODULE({ .name = \"f\", .task = f, .result_size = sizeof(int) });\n"

/*
 * These build a shared object from source that follows the usual headers. `flags` is for a shell.
 */
void compile_c(const char *path, const char *flags, const char *source);
void compile_cxx(const char *path, const char *flags, const char *source);

/* The rest do not check, so any process may call them. They return a failure's negative status. */

/* Runs a task in the pool, and returns its result, which is an int. */
int result_of(ws_client *client, const char *module, const char *name);

/* The same from a client that connects for it. */
int visit(const char *socket, const char *module, const char *name);

/* Connects, has the untidy module leave a thread, and disconnects. */
int visit_and_leave(const char *socket, enum leftover leftover);
