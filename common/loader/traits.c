#include "common/loader/traits.h"

#include <fnmatch.h>
#include <string.h>

#include "common/base/util.h"
#include "common/loader/image.h"

/* The constructor that -ffast-math adds is no longer than this. */
#define SHORT_CONSTRUCTOR_SIZE 32

/* The traits that imports imply, each with fnmatch() patterns for the imports' names. */
static const struct {
    uint32_t traits;
    const char *patterns[12];
} imports[] = {
    { TRAIT_SETS_FP_MODE,
      { "feset*", "feupdateenv", "feholdexcept", "feenableexcept", "fedisableexcept",
        "_gfortran_ieee_*", "__ieee_*" } },
    { TRAIT_CHANGES_THREAD,
      { "setlocale", "uselocale", "sigprocmask", "pthread_sigmask", "sched_setaffinity",
        "pthread_setaffinity_np" } },
    { TRAIT_STARTS_PROGRAMS,
      { "fork", "vfork", "posix_spawn*", "system", "popen", "_gfortran_execute_command_line*" } },
    { TRAIT_USES_THREADS,
      { "pthread_create", "thrd_create", "_ZNSt6thread15_M_start_thread*", "pthread_key_create",
        "tss_create", "GOMP_parallel*", "__kmpc_fork_call" } },
    { TRAIT_LEAVES_POINTERS,
      { "sigaction", "signal", "__sysv_signal", "sigaltstack", "putenv", "on_exit", "timer_create",
        "mq_notify", "openlog", "aio_read*", "aio_write*" } },
    { TRAIT_CHANGES_CXX_RUNTIME,
      { "_ZNSt6locale6global*", "_ZSt13set_terminate*", "_ZSt15set_new_handler*",
        "_ZNSt3pmr20set_default_resource*", "_ZNSt9basic_ios*5rdbufEP*",
        "_ZNSt8ios_base15sync_with_stdio*" } },
    { TRAIT_USES_CXX_LOCALE, { "_ZNSt6locale*", "_Z*St*stream*", "_ZNSt9basic_ios*" } },
    { TRAIT_OPENS_PLUGINS | TRAIT_SETS_FP_MODE, { "dlopen" } },
    { TRAIT_TAKES_LOCKS,
      { "pthread_mutex_*lock", "pthread_rwlock_*lock", "pthread_spin_*lock", "pthread_once",
        "pthread_create", "sem_wait", "mtx_*lock", "call_once", "__cxa_guard_acquire" } },
};

static uint32_t traits_of_import(const char *name)
{
    uint32_t traits = 0;
    for (size_t i = 0; i < COUNT_OF(imports); i++)
        for (const char *const *pattern = imports[i].patterns; *pattern; pattern++)
            if (**pattern == *name && fnmatch(*pattern, name, 0) == 0)
                traits |= imports[i].traits;
    return traits;
}

/* Whether these four bytes may be an instruction that sets the floating-point modes. */
static bool may_set_fp_mode(const uint8_t *code)
{
#if defined(__x86_64__) || defined(__i386__)
    const bool loads_memory = (code[3] & 0x38) == 0x10 && code[3] < 0xc0;
    return code[2] == 0xae && loads_memory && /* ldmxcsr, or its VEX form. */
           (code[1] == 0x0f || (code[0] == 0xc5 && code[1] == 0xf8));
#elif defined(__aarch64__)
    return code[3] == 0xd5 && code[2] == 0x1b && code[1] == 0x44 && code[0] < 0x20; /* msr fpcr */
#else
    (void)code;
    return false;
#endif
}

/* Whether the address is near the start of a constructor, as in the one that -ffast-math adds. */
static bool starts_a_constructor(const struct image *image, uint64_t address)
{
    const uint64_t size = image_tag(image, DT_INIT_ARRAYSZ);
    const ElfW(Addr) *constructors = image_at(image, image_tag(image, DT_INIT_ARRAY), size);
    for (size_t i = 0; constructors && i < size / sizeof *constructors; i++)
        if (address + 2 - constructors[i] < SHORT_CONSTRUCTOR_SIZE)
            return true;
    return false;
}

/*
 * Scans the code for an instruction that sets the floating-point modes, since an intrinsic leaves
 * no import. A false match only makes the module's forks slower.
 */
static bool has_fp_mode_instruction(const struct image *image)
{
    for (size_t i = 0; i < image->header->e_phnum; i++) {
        const ElfW(Phdr) *segment = &image->segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        for (size_t at = 0; at + 4 <= segment->p_filesz; at++)
            if (may_set_fp_mode(image->data + segment->p_offset + at) &&
                !starts_a_constructor(image, segment->p_vaddr + at))
                return true;
    }
    return false;
}

uint32_t traits_of_symbols(const struct image *image)
{
    uint32_t traits = 0;
    for (size_t i = 1; i < image->symbol_count; i++) {
        const char *name = image_string(image, image->symbols[i].st_name);
        if (image->symbols[i].st_shndx == SHN_UNDEF)
            traits |= traits_of_import(name);
        else if (strcmp(name, "_Znwm") == 0 || strcmp(name, "_Znwj") == 0) /* operator new */
            traits |= TRAIT_CHANGES_CXX_RUNTIME;
    }
    return traits;
}

uint32_t traits_of(const struct image *image)
{
    return traits_of_symbols(image) | (has_fp_mode_instruction(image) ? TRAIT_SETS_FP_MODE : 0) |
           (image_tag(image, DT_FLAGS_1) & DF_1_NODELETE ? TRAIT_LEAVES_POINTERS : 0);
}
