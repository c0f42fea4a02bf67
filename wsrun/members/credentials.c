#include "wsrun/members/credentials.h"

#include "wsrun/members/member.h"

/* The C library keeps this signal for itself, and its sigaction() refuses it. */
#define SIGNAL_SETXID (__SIGRTMIN + 1)

typedef void signal_handler(int number, siginfo_t *info, void *context);

/* The kernel's form of a struct sigaction, on both processors that have fibers. */
struct kernel_action {
    signal_handler *handler;
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

static signal_handler *librarys_handler;

static void handle(int number, siginfo_t *info, void *context)
{
    void *pointer = context_thread_pointer();
    const struct carrier *carrier = current_member ? member_carrier(current_member) : NULL;
    if (carrier && carrier->tid == gettid())
        context_set_thread_pointer(carrier->context.thread_pointer);
    librarys_handler(number, info, context);
    context_set_thread_pointer(pointer);
}

/* The library installs its handler when the process starts its first thread. */
void credentials_protect(void)
{
    struct kernel_action action;
    if (syscall(SYS_rt_sigaction, SIGNAL_SETXID, NULL, &action, sizeof action.mask) < 0 ||
        !(action.flags & SA_SIGINFO) || action.handler == handle)
        return;
    librarys_handler = action.handler;
    action.handler = handle;
    syscall(SYS_rt_sigaction, SIGNAL_SETXID, &action, NULL, sizeof action.mask);
}
