#include "daemon/accounts/incidents.h"

static struct incidents first_place, *incidents = &first_place;

void incidents_keep_in(struct incidents *place)
{
    incidents = place;
}

void incident_note(enum incident incident)
{
    atomic_fetch_add_explicit(&incidents->counts[incident], 1, memory_order_relaxed);
}

uint64_t incident_count(enum incident incident)
{
    return atomic_load_explicit(&incidents->counts[incident], memory_order_relaxed);
}
