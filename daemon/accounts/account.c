#include "daemon/accounts/account.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "common/base/memfd.h"
#include "daemon/accounts/mappings.h"

struct buffer *buffer_ref(struct buffer *buffer)
{
    atomic_fetch_add(&buffer->references, 1);
    return buffer;
}

void buffer_unref(struct buffer *buffer)
{
    if (!buffer || atomic_fetch_sub(&buffer->references, 1) > 1)
        return;
    if (buffer->keeps_address) {
        (void)mmap(buffer->data, buffer->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                   -1, 0);
    } else {
        if (buffer->data)
            munmap(buffer->data, buffer->size);
        mappings_refund(1);
    }
    quota_add(buffer->quota, RESOURCE_BUFFERS, -1);
    quota_add(buffer->quota, RESOURCE_MAPPED_BYTES, -(int64_t)buffer->size);
    free(buffer);
}

static void release_buffer(void *buffer)
{
    buffer_unref(buffer);
}

void account_init(struct account *account, struct user *user, const struct account_hooks *hooks)
{
    *account = (struct account){
        .references = 1,
        .hooks = hooks,
        .user = user,
        .created_ns = now_ns(),
        .quota = { .limits = user->quota.limits, .user = &user->quota },
        .records.quota = &account->quota,
    };
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        account->flows[rank].served_rank = account->flows[rank].rank = rank;
    list_init(&account->jobs);
    list_init(&account->deferred);
}

void account_deinit(struct account *account)
{
    account_empty(account);
    table_clear(&account->callbacks, NULL);
    if (account->channel)
        munmap(account->channel, sizeof *account->channel);
}

struct account *account_ref(struct account *account)
{
    atomic_fetch_add(&account->references, 1);
    return account;
}

void account_unref(struct account *account)
{
    if (atomic_fetch_sub(&account->references, 1) == 1)
        account->hooks->released(account);
}

void account_begin_job(struct account *account)
{
    atomic_fetch_add(&account->jobs_active, 1);
}

/*
 * The count is read again after `closed`. If it is 0 then, any job that begins later will find the
 * account closed, so the account has drained.
 */
void account_end_job(struct account *account)
{
    if (atomic_fetch_sub(&account->jobs_active, 1) == 1 && atomic_load(&account->closed) &&
        atomic_load(&account->jobs_active) == 0 && !atomic_exchange(&account->drained, true))
        account->hooks->drained(account);
}

/* The closing counts as a job, so that an account without jobs drains at once. */
void account_close(struct account *account)
{
    account_begin_job(account);
    atomic_store(&account->closed, true);
    account_end_job(account);
}

int account_open_channel(struct account *account, struct error *error)
{
    CLEANUP(closep) int fd = memfd_new("wsd-channel", sizeof *account->channel, error);
    if (fd < 0)
        return fd;
    void *channel;
    const int r = memfd_map(fd, sizeof *account->channel, PROT_READ | PROT_WRITE, &channel, error);
    if (r < 0)
        return r;
    account->channel = channel;
    for (enum rank rank = 0; rank < RANK_COUNT; rank++) {
        account->flows[rank].ring = &account->channel->rings[rank];
        account->channel->controls.ranks[rank] = rank;
        account->flows[rank].slots = account->channel->slots;
        account->flows[rank].loans = &account->channel->loans;
    }
    return take_fd(&fd);
}

static int check_file(int fd, uint64_t size, enum buffer_kind kind, struct error *error)
{
    /* Read the seals first, since the file's size means nothing until the file cannot shrink. */
    const int seals = fcntl(fd, F_GET_SEALS);
    if (kind == BUFFER_SEALED && (seals < 0 || !(seals & F_SEAL_SHRINK)))
        return fail(error, -EINVAL, "a writable buffer must be a memfd with F_SEAL_SHRINK");
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(error, -EINVAL, "a buffer must be a regular file");
    if (size == 0 || size > (uint64_t)status.st_size || size > PTRDIFF_MAX)
        return fail(error, -EINVAL, "cannot map %" PRIu64 " bytes of a file that has %" PRIu64,
                    size, (uint64_t)status.st_size);
    return 0;
}

int account_add_buffer(struct account *account, int fd, uint64_t size, enum buffer_kind kind,
                       uint64_t *id, struct error *error)
{
    const bool readonly = kind == BUFFER_READONLY;
    int r = check_file(fd, size, kind, error);
    if (r == 0)
        r = quota_check(&account->quota, RESOURCE_BUFFERS, 1, error);
    if (r == 0)
        r = quota_check(&account->quota, RESOURCE_MAPPED_BYTES, size, error);
    if (r == 0)
        r = mappings_charge(quota_used(&account->quota, RESOURCE_BUFFERS), 1, error);
    if (r < 0)
        return r;
    struct buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        mappings_refund(1);
        return fail_memory(error);
    }
    *buffer = (struct buffer){ 1, readonly, false, NULL, size, &account->quota };
    quota_add(buffer->quota, RESOURCE_BUFFERS, 1);
    quota_add(buffer->quota, RESOURCE_MAPPED_BYTES, (int64_t)size);

    r = memfd_map(fd, size, readonly ? PROT_READ : PROT_READ | PROT_WRITE, &buffer->data, error);
    if (r < 0) {
        error_prefix(error, "the daemon ");
    } else {
        HOLD_LOCK(&account->lock);
        r = table_add(&account->buffers, buffer, id) < 0 ? fail_memory(error) : 0;
    }
    if (r < 0)
        buffer_unref(buffer);
    return r;
}

int account_remove_buffer(struct account *account, uint64_t id, struct error *error)
{
    pthread_mutex_lock(&account->lock);
    struct buffer *buffer = table_remove(&account->buffers, id);
    pthread_mutex_unlock(&account->lock);
    if (!buffer)
        return fail(error, -EINVAL, "this client has no buffer %" PRIu64, id);
    buffer_unref(buffer);
    return 0;
}

void account_empty(struct account *account)
{
    pthread_mutex_lock(&account->lock);
    struct table buffers = account->buffers;
    account->buffers = (struct table){ 0 };
    job_records_clear(&account->records);
    pthread_mutex_unlock(&account->lock);
    table_clear(&buffers, release_buffer);
}

static void keep_address(void *buffer)
{
    ((struct buffer *)buffer)->keeps_address = true;
}

void account_keep_addresses(struct account *account)
{
    table_visit(&account->buffers, keep_address);
}

int account_add_callback(struct account *account, struct routine *routine, uint64_t *id)
{
    HOLD_LOCK(&account->lock);
    atomic_store(&account->has_callbacks, true);
    return table_add(&account->callbacks, routine, id);
}
