/* wsctl modules: lists the modules that clients have loaded. */
#include "wsctl/ask.h"
#include "wsctl/commands.h"
#include "wsctl/output.h"

static void print_module(const Wsd__ModuleStatus *module, const Wsd__ClientStatus *client)
{
    printf("%7u %7" PRIu64 "K %9zu  %-9s  %s: %s\n", client->pid, divide_up(module->size, 1024),
           module->n_callbacks, module->installed ? "installed" : "own", PRINTABLE(client->name),
           PRINTABLE(module->name));
}

static json_t *module_json(const Wsd__ModuleStatus *module, const Wsd__ClientStatus *client)
{
    /* clang-format off */
    json_t *root = json_pack("{sI sI ss ss sI sb s[]}",
                             "client", number(module->client),
                             "pid", number(client->pid),
                             "name", PRINTABLE(client->name),
                             "module", PRINTABLE(module->name),
                             "size", number(module->size),
                             "installed", module->installed,
                             "callbacks");
    /* clang-format on */
    for (size_t i = 0; i < module->n_callbacks; i++)
        append_json(&root, "callbacks", json_string(PRINTABLE(module->callbacks[i])));
    return root;
}

int command_modules(struct dial *dial, const struct options *options, struct error *error)
{
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    const int r = ask_status(dial, false, true, &reply, error);
    if (r < 0)
        return r;
    const Wsd__Status *status = reply->daemon_status;
    Wsd__ModuleStatus *const *all = status->modules;
    if (options->json) {
        json_t *root = json_pack("{s[] sb}", "modules", "truncated", status->truncated);
        for (size_t i = 0; i < status->n_modules; i++)
            append_json(&root, "modules", module_json(all[i], find_client(status, all[i]->client)));
        return print_json(root, JSON_INDENT(2), error);
    }
    puts(status->n_modules ? "    PID     SIZE CALLBACKS  SOURCE     CLIENT: MODULE"
                           : "No modules are loaded.");
    for (size_t i = 0; i < status->n_modules; i++)
        print_module(all[i], find_client(status, all[i]->client));
    if (status->truncated)
        printf("Only the first %zu are shown.\n", status->n_modules);
    return 0;
}
