#include "daemon/modules/probe.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/child.h"
#include "common/base/util.h"
#include "common/loader/loader.h"
#include "common/loader/plugin.h"
#include "daemon/modules/static_tls.h"
#include "proto/module/entries.h"

/* Exit statuses that a constructor which calls exit() is unlikely to pick. */
#define PROBE_PASSED  171
#define PROBE_REFUSED 172
#define PROBE_STALE   173

static char **environment;

void probe_prepare(void)
{
    environment = static_tls_environment(NULL);
}

int probe_module(const Wsd__Bundle *bundle, struct error *error)
{
    char *const argv[] = { "wsd", PROBE_ARGUMENT, NULL };
    int status = 0;
    CLEANUP(closep) const int fd = bundle_pack(bundle, error);
    const int r = fd < 0 ? fd : child_run("/proc/self/exe", argv, environment, fd, &status, error);
    if (r < 0)
        return r;
    if (WIFEXITED(status) && WEXITSTATUS(status) == PROBE_PASSED)
        return 0;
    if (WIFEXITED(status) && WEXITSTATUS(status) == PROBE_STALE)
        return -ESTALE;

    const char *colon = error->text[0] ? ": " : "";
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        error_prefix(error, "it took over %d s to load and unload%s", MODULE_TIME_LIMIT_S, colon);
    else if (WIFSIGNALED(status))
        error_prefix(error, "it crashed on trial (%s)%s", strsignal(WTERMSIG(status)), colon);
    else if (WEXITSTATUS(status) != PROBE_REFUSED)
        error_prefix(error, "it exited on trial, with status %d%s", WEXITSTATUS(status), colon);
    return -ENOEXEC;
}

/*
 * Loads the bundle and runs its constructors and destructors. It frees nothing, since the process
 * is about to exit.
 */
static int try_bundle(struct error *error)
{
    static struct loader loader = { .is_on_trial = true, .redirects = plugin_redirects };
    static struct module module;
    Wsd__Bundle *bundle;
    struct loaded_object *object;
    int r = bundle_unpack(CHILD_FD, &bundle, error);
    if (r < 0 || (r = loader_add(&loader, bundle, &object, error)) < 0)
        return r;
    loader_construct(object);
    if ((r = module_init(&module, object->handle, 0, error)) == 0)
        loader_destruct(&loader);
    return r;
}

_Noreturn void probe_main(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
    alarm(MODULE_TIME_LIMIT_S);

    struct error error;
    const int r = try_bundle(&error);
    if (r < 0)
        fputs(error.text, stderr);
    _exit(r == 0 ? PROBE_PASSED : r == -ESTALE ? PROBE_STALE : PROBE_REFUSED);
}
