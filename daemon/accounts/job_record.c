#include "daemon/accounts/job_record.h"

struct job_record *job_record_ref(struct job_record *record)
{
    record->references++;
    return record;
}

void job_record_unref(struct job_record *record)
{
    if (!record || --record->references)
        return;
    quota_add(record->quota, RESOURCE_JOB_BYTES, -(int64_t)record->charged);
    free(record->message);
    free(record->result);
    free(record->spill.data);
    free(record);
}

void job_record_update_charge(struct job_record *record)
{
    const uint64_t size = sizeof *record + (record->message ? strlen(record->message) : 0) +
                          record->result_size + record->spill.size;
    quota_add(record->quota, RESOURCE_JOB_BYTES, (int64_t)(size - record->charged));
    record->charged = size;
}

void job_records_clear(struct job_records *records)
{
    for (uint32_t i = 0; i < records->room; i++)
        job_record_unref(records->places[i]);
    free(records->places);
    quota_add(records->quota, RESOURCE_JOB_BYTES, -(int64_t)(records->room * sizeof(void *)));
    *records = (struct job_records){ .quota = records->quota };
}

struct job_record *job_records_find(const struct job_records *records, uint64_t name)
{
    struct job_record *record =
        (uint32_t)name < records->room ? records->places[(uint32_t)name] : NULL;
    return record && record->name == name ? record : NULL;
}

bool job_records_have_spill(const struct job_records *records)
{
    for (uint32_t i = 0; i < records->room; i++)
        if (records->places[i] && records->places[i]->spill.used)
            return true;
    return false;
}

void job_records_remove(struct job_records *records, uint64_t name)
{
    struct job_record *record = job_records_find(records, name);
    if (record)
        records->places[(uint32_t)name] = NULL;
    job_record_unref(record);
}

static bool make_room(struct job_records *records, uint32_t place)
{
    if (place < records->room)
        return true;
    const uint32_t room = MAX(2 * records->room, place + 1);
    struct job_record **places = reallocarray(records->places, room, sizeof(struct job_record *));
    if (!places)
        return false;
    quota_add(records->quota, RESOURCE_JOB_BYTES,
              (int64_t)((room - records->room) * sizeof(void *)));
    while (records->room < room)
        places[records->room++] = NULL;
    records->places = places;
    return true;
}

int job_records_add(struct job_records *records, uint64_t name, struct job_record **out,
                    struct error *error)
{
    const uint32_t place = (uint32_t)name;
    if (place > JOB_MAX_PLACE)
        return fail(error, -EINVAL, "a name's low 32 bits are %u, over the limit of %d", place,
                    JOB_MAX_PLACE);
    /*
     * Taking over a place frees as much as it takes, so the quota is not checked for that. This
     * lets a client that is over its limit get back under it.
     */
    const bool is_new = place >= records->room || !records->places[place];
    const uint64_t growth = place < records->room ? 0 : (place - records->room) * sizeof(void *);
    const int r = is_new ? quota_check(records->quota, RESOURCE_JOB_BYTES,
                                       sizeof(struct job_record) + growth, error)
                         : 0;
    if (r < 0)
        return r;
    struct job_record *record = make_room(records, place) ? malloc(sizeof *record) : NULL;
    if (!record)
        return fail_memory(error);
    *record = (struct job_record){ .references = 1, .name = name, .quota = records->quota };
    job_record_update_charge(record);
    list_init(&record->end.edges);
    job_record_unref(records->places[place]);
    *out = records->places[place] = record;
    return 0;
}
