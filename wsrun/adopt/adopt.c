#include "wsrun/adopt/adopt.h"

#include <string.h>

#include "common/base/util.h"
#include "proto/wire/paths.h"
#include "wsrun/adopt/llvm.h"
#include "wsrun/adopt/mkl.h"
#include "wsrun/adopt/openblas.h"
#include "wsrun/adopt/openblas_openmp.h"
#include "wsrun/adopt/threads.h"
#include "wsrun/base/report.h"

/*
 * Debian puts OpenBLAS's public functions into two libraries of their own. In the build for OpenMP,
 * those choose the count of threads.
 */
static bool is_openblas_front(const struct object *object)
{
    struct import import;
    return object_next_named(object, "blas_cpu_number", &(size_t){ 0 }, &import) &&
           openblas_uses_openmp(object);
}

static const struct library {
    const char *prefix;                            /* How its SONAME starts. Wheels add to that. */
    bool (*is_match)(const struct object *object); /* A further test, or NULL. */
    const char *title;
    const char *choice; /* Its word in WSD_ADOPT, or NULL if it is only reported. */
    const char *(*adopt)(const struct scope *scope, const struct object *object);
} libraries[] = {
    { "libomp", object_is_runtime, "LLVM's OpenMP", "llvm", llvm_adopt },
    { "libiomp5", object_is_runtime, "Intel's OpenMP", "llvm", llvm_adopt },
    { "libopenblas", NULL, "OpenBLAS", "openblas", openblas_adopt },
    { "libscipy_openblas", NULL, "OpenBLAS", "openblas", openblas_adopt },
    { "libblas.", is_openblas_front, "OpenBLAS", "openblas", openblas_adopt },
    { "liblapack.", is_openblas_front, "OpenBLAS", "openblas", openblas_adopt },
    { "libmkl_core.", NULL, "MKL", "mkl", mkl_adopt_core },
    { "libmkl_gnu_thread.", NULL, "MKL", "mkl", mkl_adopt_layer },
    { "libmkl_intel_thread.", NULL, "MKL", "mkl", mkl_adopt_layer },
    { "libtbb.", NULL, "oneTBB", NULL, NULL },
};

static const struct library *recognize(const struct object *object)
{
    const char *name = object_name(object);
    for (const struct library *row = libraries; row < libraries + COUNT_OF(libraries); row++)
        if (strncmp(name, row->prefix, strlen(row->prefix)) == 0 &&
            (!row->is_match || row->is_match(object)))
            return row;
    return NULL;
}

static bool is_choice(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (libraries[i].choice && strcmp(word, libraries[i].choice) == 0)
            return true;
    return strcmp(word, "none") == 0;
}

static bool is_chosen(const struct library *library)
{
    const char *list = paths_getenv("WSD_ADOPT");
    CLEANUP(freep) char *copy = list ? need_memory(strdup(list)) : NULL;
    bool is_named = !list;
    for (char *rest = copy, *word; (word = strsep(&rest, ", \t\r"));) {
        if (*word && !is_choice(word))
            report_fatal("WSD_ADOPT has '%s'; it may be none, or a list of llvm, mkl and openblas",
                         word);
        is_named |= strcmp(word, library->choice) == 0;
    }
    return is_named;
}

static const char *adopt(const struct scope *scope, const struct object *object,
                         const struct library *library, bool has_sanitizer)
{
    if (!library->choice)
        return LEFT_ALONE "it cannot adopt its threads";
    if (!is_chosen(library))
        return LEFT_ALONE "WSD_ADOPT does not name it";
    return has_sanitizer ? LEFT_ALONE "the program has a sanitizer" : library->adopt(scope, object);
}

void adopt_new_objects(const struct scope *scope, size_t first_new, bool has_sanitizer)
{
    for (size_t i = first_new; i < scope->count; i++) {
        const struct object *object = &scope->objects[i];
        const struct library *library = recognize(object);
        const char *outcome = library ? adopt(scope, object, library, has_sanitizer) : NULL;
        if (library)
            report_verbose("it found %s in %s, and %s", library->title, object_name(object),
                           outcome);
        else if (object_is_runtime(object) && !object_is_libgomp(object))
            report_verbose("it found an unknown OpenMP runtime in %s, and leaves it alone",
                           *object->path ? object_name(object) : "the program");
    }
}
