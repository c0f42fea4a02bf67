#include "libclient/local/local_code.h"

#include <dlfcn.h>

#include "common/loader/dependencies.h"
#include "common/loader/plugin.h"
#include "common/loader/traits.h"

/* A module with these traits leaves things in a process that only the daemon can undo. */
#define LASTING_TRAITS (TRAIT_USES_THREADS | TRAIT_LEAVES_POINTERS)

static locale_t c_locale;

/* The C library has the "C" locale built in, so this cannot fail and nothing need be freed. */
__attribute__((constructor)) static void find_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

struct thread_state thread_state_set(struct thread_state state)
{
    return (struct thread_state){ fp_mode_set(state.fp_mode), uselocale(state.locale) };
}

/*
 * A module that sets its locale runs here only in WSD_MODE=inline. The thread then keeps the
 * program's locale, and the module changes that.
 */
struct thread_state thread_state_for_callbacks(uint32_t traits)
{
    return (struct thread_state){
        fp_mode_reset(), uselocale(traits & TRAIT_CHANGES_THREAD ? (locale_t)0 : c_locale)
    };
}

void thread_state_restore(const struct thread_state *state)
{
    thread_state_set(*state);
}

bool local_code_may_run(uint32_t traits)
{
    return !(traits &
             (LASTING_TRAITS | TRAIT_CHANGES_THREAD | TRAIT_STARTS_PROGRAMS | TRAIT_OPENS_PLUGINS));
}

/*
 * The functions of std::locale in libstdc++. A std::locale is one pointer, and the default
 * constructor makes it refer to the global locale.
 */
static struct cxx_locale {
    void (*construct)(void **locale);
    void (*destroy)(void **locale);
    void *const *(*classic)(void);
} cxx_locale;
static _Atomic bool has_cxx_locale; /* Set once cxx_locale is filled in, which it publishes. */

static void find_cxx_locale(void)
{
    static _Atomic bool is_claimed;
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    if (!library || atomic_exchange(&is_claimed, true))
        return;
    cxx_locale.construct = (void (*)(void **))dlsym(library, "_ZNSt6localeC1Ev");
    cxx_locale.destroy = (void (*)(void **))dlsym(library, "_ZNSt6localeD1Ev");
    cxx_locale.classic = (void *const *(*)(void))dlsym(library, "_ZNSt6locale7classicEv");
    has_cxx_locale = cxx_locale.construct && cxx_locale.destroy && cxx_locale.classic;
}

bool local_code_has_classic_locale(void)
{
    if (!has_cxx_locale)
        return false;
    void *global;
    cxx_locale.construct(&global);
    const bool is_classic = global == *cxx_locale.classic();
    cxx_locale.destroy(&global);
    return is_classic;
}

int local_code_load(struct loader *loader, Wsd__Bundle *bundle, struct module *out,
                    struct loaded_object **out_object, struct error *error)
{
    struct loaded_object *object = NULL;
    loader->is_in_client = true;
    loader->redirects = plugin_redirects;
    int r = dependencies_complete(bundle, error);
    if (r == 0)
        r = loader_add_own(loader, bundle, &object, error);
    if (!object)
        return r;

    const uint32_t traits = bundle_traits(bundle);
    if (traits & TRAIT_USES_CXX_LOCALE)
        find_cxx_locale();
    CLEANUP(thread_state_restore)
    const struct thread_state state = thread_state_for_callbacks(traits);
    loader_construct(object);
    if ((r = module_init(out, object->handle, traits, error)) < 0)
        module_deinit(out);
    else
        *out_object = object;
    return r;
}

void local_code_remove(const struct module *code, struct loaded_object *object)
{
    if (object && !(code->routines[0].traits & TRAITS_AGAINST_REMOVAL))
        loader_close_removed(loader_remove(object));
}

void local_code_unload(struct loader *loader)
{
    loader_deinit(loader, loader_traits(loader) & LASTING_TRAITS);
}
