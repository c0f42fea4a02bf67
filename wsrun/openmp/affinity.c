#include "wsrun/openmp/affinity.h"

#include <stdio.h>

#include "common/base/text.h"
#include "wsrun/openmp/teams/entry.h"

#define MOST_WIDTH (1 << 20)

static const struct {
    char letter;
    const char *name;
} fields[] = {
    { 't', "team_num" },
    { 'T', "num_teams" },
    { 'L', "nesting_level" },
    { 'n', "thread_num" },
    { 'N', "num_threads" },
    { 'a', "ancestor_tnum" },
    { 'H', "host" },
    { 'P', "process_id" },
    { 'i', "native_thread_id" },
    { 'A', "thread_affinity" },
};

/* A member may run on any of the process's CPUs. */
static void print_cpus(FILE *out)
{
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE] = { 0 };
    sched_getaffinity(getpid(), sizeof cpus, cpus);
    const char *separator = "";
    for (size_t first = 0, last; first < MAX_CPUS; first = last + 1) {
        last = first;
        if (!CPU_ISSET_S(first, sizeof cpus, cpus))
            continue;
        while (CPU_ISSET_S(last + 1, sizeof cpus, cpus))
            last++;
        fprintf(out, "%s%zu", separator, first);
        if (last > first)
            fprintf(out, "-%zu", last);
        separator = ",";
    }
}

static long long number_of(char letter)
{
    const struct team_member *self = task_current()->self;
    const struct team *team = self->team;
    return letter == 't'   ? team->initial->league_number
           : letter == 'T' ? team->initial->league_size
           : letter == 'L' ? team->level
           : letter == 'n' ? self->number
           : letter == 'N' ? self->size
           : letter == 'P' ? getpid()
           : team->outer   ? (long long)team->outer->number
                           : -1;
}

/* A negative width pads on the right. */
static void print_field(FILE *out, char letter, int width, bool has_zeros)
{
    if (letter == 'i') {
        fprintf(out, has_zeros ? "%#0*lx" : "%#*lx", width, (unsigned long)pthread_self());
    } else if (letter == 'H') {
        char host[HOST_NAME_MAX + 1] = "";
        gethostname(host, sizeof host - 1);
        fprintf(out, "%*s", width, host);
    } else if (letter == 'A') {
        CLEANUP(freep) char *list = NULL;
        size_t length;
        FILE *stream = need_memory(open_memstream(&list, &length));
        print_cpus(stream);
        fclose(stream);
        fprintf(out, "%*s", width, list);
    } else {
        fprintf(out, has_zeros ? "%0*lld" : "%*lld", width, number_of(letter));
    }
}

/* Prints the field that follows a "%", and returns the rest of the format. */
static const char *expand_field(FILE *out, const char *format)
{
    const bool has_zeros = format[0] == '0' && format[1] == '.';
    const bool is_right = format[has_zeros] == '.';
    const char *rest = format + has_zeros + is_right;
    uint64_t width = 0;
    if (*rest >= '0' && *rest <= '9' &&
        (!(rest = text_read_number(rest, &width)) || width > MOST_WIDTH))
        report_fatal("the affinity format has a width over %d at '%%%s'", MOST_WIDTH, format);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const size_t length = strlen(fields[i].name);
        const bool is_named = *rest == '{' && strncmp(rest + 1, fields[i].name, length) == 0 &&
                              rest[length + 1] == '}';
        if (is_named || *rest == fields[i].letter) {
            print_field(out, fields[i].letter, is_right ? (int)width : -(int)width, has_zeros);
            return rest + (is_named ? length + 2 : 1);
        }
    }
    report_fatal("the affinity format has an unknown field at '%%%s'", format);
}

/* Returns the text for a format of that length, or for the usual one. The caller frees it. */
static char *expand(const char *given, size_t given_length)
{
    CLEANUP(freep)
    char *copy = need_memory(given_length ? strndup(given, given_length)
                                          : strdup(atomic_load(&settings_get()->affinity_format)));
    char *text = NULL;
    size_t length;
    FILE *out = need_memory(open_memstream(&text, &length));
    for (const char *format = copy; *format;) {
        if (*format == '%' && *++format != '%')
            format = expand_field(out, format);
        else
            fputc(*format++, out);
    }
    fclose(out);
    return need_memory(text);
}

/* These two copy a text to a buffer of C and of Fortran, and return the whole text's length. */
static size_t give_to_c(char *buffer, size_t size, const char *text)
{
    return (size_t)snprintf(buffer, buffer ? size : 0, "%s", text);
}

static int32_t give_to_fortran(char *buffer, size_t size, const char *text)
{
    const size_t length = strlen(text);
    for (size_t i = 0; i < size; i++)
        buffer[i] = (char)(i < length ? text[i] : ' ');
    return (int32_t)length;
}

/* Another thread may be reading the old format, so that is kept, in front of the new one. */
ENTRY void omp_set_affinity_format_(const char *format, size_t length)
{
    static _Atomic(void *) formats;
    void **kept = need_memory(calloc(1, sizeof *kept + length + 1));
    *kept = atomic_exchange(&formats, kept);
    atomic_store(&settings_get()->affinity_format, memcpy(kept + 1, format, length));
}

ENTRY void omp_set_affinity_format(const char *format)
{
    omp_set_affinity_format_(format, strlen(format));
}

ENTRY size_t omp_get_affinity_format(char *buffer, size_t size)
{
    return give_to_c(buffer, size, atomic_load(&settings_get()->affinity_format));
}

ENTRY int32_t omp_get_affinity_format_(char *buffer, size_t size)
{
    return give_to_fortran(buffer, size, atomic_load(&settings_get()->affinity_format));
}

ENTRY size_t omp_capture_affinity(char *buffer, size_t size, const char *format)
{
    CLEANUP(freep) char *text = expand(format, format ? strlen(format) : 0);
    return give_to_c(buffer, size, text);
}

ENTRY int32_t omp_capture_affinity_(char *buffer, const char *format, size_t size, size_t length)
{
    CLEANUP(freep) char *text = expand(format, length);
    return give_to_fortran(buffer, size, text);
}

ENTRY void omp_display_affinity_(const char *format, size_t length)
{
    CLEANUP(freep) char *text = expand(format, length);
    fprintf(stderr, "%s\n", text);
}

ENTRY void omp_display_affinity(const char *format)
{
    omp_display_affinity_(format, format ? strlen(format) : 0);
}

void affinity_display_if_changed(struct team_member *self)
{
    const uint64_t shown = (uint64_t)self->team->level << 32 | self->size;
    if (self->displayed != shown)
        omp_display_affinity(NULL);
    self->displayed = shown;
}

QUERY(int, omp_get_proc_bind, 0);
QUERY(int, omp_get_num_places, 0);
QUERY(int, omp_get_partition_num_places, 0);
QUERY(int, omp_get_place_num, -1);

/* No number names a place, so these have nothing to count or to list. */
ENTRY int omp_get_place_num_procs(int place)
{
    (void)place;
    return 0;
}
FORTRAN_FUNCTION(omp_get_place_num_procs);

ENTRY void omp_get_place_proc_ids(void)
{
}
ALIAS(omp_get_place_proc_ids_, omp_get_place_proc_ids);
ALIAS(omp_get_place_proc_ids_8_, omp_get_place_proc_ids);
ALIAS(omp_get_partition_place_nums, omp_get_place_proc_ids);
ALIAS(omp_get_partition_place_nums_, omp_get_place_proc_ids);
ALIAS(omp_get_partition_place_nums_8_, omp_get_place_proc_ids);
