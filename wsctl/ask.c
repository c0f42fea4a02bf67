#include "wsctl/ask.h"

#include "common/base/util.h"

int ask(struct dial *dial, const Wsd__Request *request, Wsd__Reply__BodyCase body, Wsd__Reply **out,
        struct error *error)
{
    const int r = dial_call(dial, request, out, error);
    if (r == 0 && (*out)->body_case != body)
        return fail(error, -EPROTO, "the daemon's reply is of the wrong kind");
    return r;
}

int ask_status(struct dial *dial, bool jobs, bool modules, Wsd__Reply **out, struct error *error)
{
    Wsd__GetStatus get = WSD__GET_STATUS__INIT;
    WIRE_SET(&get, jobs, jobs);
    WIRE_SET(&get, modules, modules);
    return ask(dial, REQUEST(GET_STATUS, get_status, &get), WSD__REPLY__BODY_DAEMON_STATUS, out,
               error);
}

static int compare_id(const void *id, const void *place)
{
    const uint64_t a = *(const uint64_t *)id, b = (*(Wsd__ClientStatus *const *)place)->id;
    return (a > b) - (a < b);
}

const Wsd__ClientStatus *find_client(const Wsd__Status *status, uint64_t id)
{
    static const Wsd__ClientStatus blank = WSD__CLIENT_STATUS__INIT;
    Wsd__ClientStatus **found = status->n_clients ? bsearch(&id, status->clients, status->n_clients,
                                                            sizeof(void *), compare_id)
                                                  : NULL;
    return found ? *found : &blank;
}
