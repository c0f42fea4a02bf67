#include "common/loader/library_sources.h"

#include <search.h>
#include <string.h>

#include "common/base/util.h"
#include "common/loader/traits.h"

#define CXX_LIBRARY "libstdc++.so.6"

/* These are the arguments of library_sources_choose(). */
struct choice {
    Wsd__Bundle *bundle;
    const struct image *images;
    size_t first_added;
};

/*
 * Whether the library is libstdc++ or libgcc. Their symbols have versions, so the dynamic loader
 * itself refuses one that is too old for a module.
 */
static bool is_compiler_runtime(const char *name)
{
    return strcmp(name, CXX_LIBRARY) == 0 || strcmp(name, "libgcc_s.so.1") == 0;
}

/*
 * Marks all that a shared file needs as shared files too, since a file that is loaded in place
 * cannot be made to use one client's copy.
 */
/* NOLINTNEXTLINE(misc-no-recursion): each call marks another of the bundle's objects. */
static void share_what_it_needs(const struct choice *choice, size_t index)
{
    const char *name;
    for (size_t at = 0; (name = image_next_needed(&choice->images[index], &at));) {
        const size_t needed = bundle_find(choice->bundle, name);
        Wsd__SharedObject *object = choice->bundle->objects[needed];
        if (needed >= choice->first_added && object->source == SOURCE_COPY &&
            !is_compiler_runtime(name)) {
            object->source = SOURCE_FILE;
            share_what_it_needs(choice, needed);
        }
    }
}

static ENTRY symbol_key(const struct image *image, size_t index)
{
    return (ENTRY){ .key = (char *)image_string(image, image->symbols[index].st_name) };
}

/*
 * Whether the symbol is a definition that could replace a library's. Weak symbols do not count:
 * they are inline functions and templates, whose definitions are all alike.
 */
static bool is_replacement(const struct image *image, const ElfW(Sym) * symbol)
{
    const char *name = image_string(image, symbol->st_name);
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
           ELF64_ST_BIND(symbol->st_info) == STB_GLOBAL &&
           ELF64_ST_TYPE(symbol->st_info) != STT_NOTYPE && strcmp(name, "_init") != 0 &&
           strcmp(name, "_fini") != 0;
}

/*
 * Whether a copy defines a symbol that a shared file also defines or imports, as when a module
 * replaces xerbla_ of BLAS.
 */
static bool overrides_a_file(const struct choice *choice)
{
    const Wsd__Bundle *bundle = choice->bundle;
    size_t count = 0;
    for (size_t i = 0; i < bundle->n_objects; i++)
        count += bundle->objects[i]->source == SOURCE_COPY ? choice->images[i].symbol_count : 0;
    CLEANUP(hdestroy_r) struct hsearch_data own = { 0 };
    if (!hcreate_r(2 * count, &own))
        return true; /* Copying is never wrong. */

    for (size_t i = 0; i < bundle->n_objects; i++) {
        const struct image *image = &choice->images[i];
        for (size_t n = 1; bundle->objects[i]->source == SOURCE_COPY && n < image->symbol_count;
             n++)
            if (is_replacement(image, &image->symbols[n]))
                hsearch_r(symbol_key(image, n), ENTER, &(ENTRY *){ NULL }, &own);
    }
    for (size_t i = choice->first_added; i < bundle->n_objects; i++) {
        const struct image *image = &choice->images[i];
        if (bundle->objects[i]->source != SOURCE_FILE ||
            is_compiler_runtime(bundle->objects[i]->name))
            continue;
        for (size_t n = 1; n < image->symbol_count; n++)
            if (hsearch_r(symbol_key(image, n), FIND, &(ENTRY *){ NULL }, &own))
                return true;
    }
    return false;
}

/* A module that would change a system library for every client gets its own copy of it. */
void library_sources_choose(Wsd__Bundle *bundle, const struct image *images, size_t first_added)
{
    const struct choice *choice = &(struct choice){ bundle, images, first_added };
    uint32_t traits = 0;
    for (size_t i = 0; i < bundle->n_objects; i++)
        if (bundle->objects[i]->source == SOURCE_COPY)
            traits |= traits_of(&choice->images[i]);
    const bool copies_files = overrides_a_file(choice);

    for (size_t i = choice->first_added; i < bundle->n_objects; i++) {
        Wsd__SharedObject *object = bundle->objects[i];
        if (object->source != SOURCE_FILE || choice->images[i].size > IMAGE_MAX_SIZE)
            continue;
        const bool is_changed =
            strcmp(object->name, CXX_LIBRARY) == 0 && traits & TRAIT_CHANGES_CXX_RUNTIME;
        if (is_compiler_runtime(object->name))
            object->source = is_changed ? SOURCE_COPY : SOURCE_RUNTIME;
        else if (copies_files)
            object->source = SOURCE_COPY;
    }
    for (size_t i = choice->first_added; i < bundle->n_objects; i++)
        if (bundle->objects[i]->source == SOURCE_FILE)
            share_what_it_needs(choice, i);
}
