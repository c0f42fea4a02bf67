#include "daemon/modules/shared_locks.h"

#include <dlfcn.h>
#include <iconv.h>
#include <link.h>
#include <locale.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "common/loader/loader.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

pthread_mutex_t *modules_mutex(void)
{
    return &lock;
}

static int stop_at_once(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)info, (void)size, (void)data;
    return 1;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): it runs the atexit() functions of one object. */
void __cxa_finalize(void *object);

static void *end_at_once(void *unused)
{
    return unused;
}

/* Each call below is made only for the lock that it takes. */
void shared_locks_await(void)
{
    await_unlocked(&lock);
    loaders_find(0);
    mallinfo2(); /* This locks each of malloc's arenas. */
    fflush(stdout);
    fflush(stderr);
    FILE *file = fopen("/dev/null", "re"); /* This locks the list of streams. */
    if (file)
        fclose(file);
    dl_iterate_phdr(stop_at_once, NULL);
    dladdr(&lock, &(Dl_info){ 0 });
    tzset();
    unsetenv("WSD_NO_SUCH_VARIABLE");
    locale_t locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (locale)
        freelocale(locale);
    iconv_t converter = iconv_open("UTF-8", "ASCII");
    if (converter != (iconv_t)-1)
        iconv_close(converter);
    __cxa_finalize(&lock);
    pthread_t thread; /* Starting a thread locks the cache of stacks, and thread-local storage. */
    if (pthread_create(&thread, NULL, end_at_once, NULL) == 0)
        pthread_detach(thread);
    /* This takes rand()'s lock. A state that is too small is refused, so nothing changes. */
    initstate(0, (char[1]){ 0 }, 1);
}
