/* An owner pushes and pops at random beside two thieves. Each item must be taken exactly once. */
#include <pthread.h>

#include "common/sched/deque.h"
#include "tests/interleavings/model/model.h"

#define OPERATIONS 8
#define THIEVES    2
#define STEALS     3

/* Plain, so that taking one without the ordering to read it is a data race. */
struct item {
    uint32_t era;
    int takers;
};

struct world {
    struct deque deque;
    _Atomic uint32_t era; /* The word for a conditional steal. */
    struct item items[OPERATIONS];
};

static bool take(struct item *item)
{
    if (item)
        expect(item->takers++ == 0);
    return item;
}

static void *steal(void *argument)
{
    struct world *world = argument;
    for (int i = 0; i < STEALS; i++) {
        const bool is_choosy = model_choose(3) == 0;
        struct item *item = deque_steal(&world->deque, is_choosy ? &world->era : NULL, 0);
        if (take(item) && is_choosy)
            expect(item->era == 0);
    }
    return NULL;
}

void check(void)
{
    struct world *world = model_allocate(sizeof *world);
    expect(deque_init(&world->deque) == 0);
    pthread_t thieves[THIEVES];
    for (int i = 0; i < THIEVES; i++)
        pthread_create(&thieves[i], NULL, steal, world);

    int pushed = 0;
    for (uint32_t i = 0, era = 0; i < OPERATIONS; i++) {
        if (model_choose(OPERATIONS) == 0)
            atomic_store(&world->era, ++era);
        if (model_choose(3) == 0) {
            take(deque_pop(&world->deque));
            continue;
        }
        world->items[pushed] = (struct item){ .era = era };
        expect(deque_push(&world->deque, &world->items[pushed++]) == 0);
    }
    while (take(deque_pop(&world->deque)))
        continue;

    for (int i = 0; i < THIEVES; i++)
        pthread_join(thieves[i], NULL);
    for (int i = 0; i < pushed; i++)
        expect(world->items[i].takers == 1);
    deque_deinit(&world->deque);
}
