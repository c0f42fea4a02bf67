/* The work-stealing deque, alone. */
#include <pthread.h>

#include "common/sched/deque.h"
#include "tests/support/test.h"

#define THIEVES 3

struct race {
    struct deque deque;
    _Atomic bool over;
    _Atomic uint64_t stolen;
};

TEST(the_owner_takes_the_newest_and_thieves_the_oldest)
{
    struct deque deque;
    char items[1000];
    CHECK_EQ(deque_init(&deque), 0);
    /* Twice, so that the array wraps around as well as grows. */
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < sizeof items; i++)
            CHECK_EQ(deque_push(&deque, &items[i]), 0);
        for (size_t i = 0; i < sizeof items / 2; i++) {
            CHECK(deque_steal(&deque, NULL, 0) == &items[i]);
            CHECK(deque_pop(&deque) == &items[sizeof items - 1 - i]);
        }
        CHECK(deque_is_empty(&deque) && !deque_pop(&deque) && !deque_steal(&deque, NULL, 0));
    }
    deque_deinit(&deque);
}

static void *thief(void *argument)
{
    struct race *race = argument;
    while (!race->over) {
        uint8_t *item = deque_steal(&race->deque, NULL, 0);
        if (item) {
            ++*item;
            race->stolen++;
        }
    }
    return NULL;
}

TEST(every_item_is_taken_once_in_a_race)
{
    const size_t count = test_is_quick() ? 200000 : 3000000;
    CLEANUP(freep) uint8_t *taken = calloc(count, 1);
    static struct race race;
    CHECK(taken && deque_init(&race.deque) == 0);
    pthread_t thieves[THIEVES];
    for (int i = 0; i < THIEVES; i++)
        CHECK_EQ(pthread_create(&thieves[i], NULL, thief, &race), 0);

    /* Mostly one or two items, for the fight over the last; now and then enough to grow. */
    uint64_t seed = 1;
    for (size_t next = 0; next < count;) {
        const uint64_t burst = 1 + test_random(&seed, test_random(&seed, 1000) ? 2 : 5000);
        for (uint64_t i = 0; i < burst && next < count; i++)
            CHECK_EQ(deque_push(&race.deque, &taken[next++]), 0);
        while (!race.stolen)
            sched_yield();
        for (uint8_t *item; (item = deque_pop(&race.deque));)
            ++*item;
    }
    race.over = true;
    for (int i = 0; i < THIEVES; i++)
        pthread_join(thieves[i], NULL);
    for (size_t i = 0; i < count; i++)
        CHECK_EQ(taken[i], 1);
    deque_deinit(&race.deque);
}
