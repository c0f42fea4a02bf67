#include "wsctl/output.h"

#include <pwd.h>

const char *format_job(char out[static 48], uint64_t client, uint64_t number)
{
    snprintf(out, 48, "%" PRIu64 ".%" PRIu64, client, number);
    return out;
}

const char *format_limit(char out[static 16], uint32_t limit)
{
    snprintf(out, 16, "%u", limit);
    return limit ? out : "-";
}

const char *format_user(char out[static TEXT_SIZE], uint32_t uid)
{
    const struct passwd *account = getpwuid(uid);
    snprintf(out, TEXT_SIZE, "%u", uid);
    return account ? text_printable(out, TEXT_SIZE, account->pw_name) : out;
}

void append_json(json_t **root, const char *array, json_t *item)
{
    if (json_array_append_new(json_object_get(*root, array), item) == 0)
        return;
    json_decref(*root);
    *root = NULL;
}

int print_json(json_t *root, size_t flags, struct error *error)
{
    const int r = root ? json_dumpf(root, stdout, flags) : -1;
    json_decref(root);
    if (r < 0 && !ferror(stdout))
        return fail_memory(error);
    putchar('\n');
    return finish_output(error);
}

int finish_output(struct error *error)
{
    return fflush(stdout) || ferror(stdout) ? fail_errno(error, "cannot write the output: %m") : 0;
}
