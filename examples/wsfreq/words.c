/* wsfreq's module, the map step: it emits each distinct word of a block, with its count. */
#include <errno.h>
#include <stdlib.h>
#include <ws/module.h>

#include "word.h"

/* Scratch space, which grows to suit the largest block. */
struct desk {
    struct word *words;
    struct counted_word *counted;
    size_t room;
};

static void clear_desk(void *scratch)
{
    struct desk *desk = scratch;
    free(desk->words);
    free(desk->counted);
}

static bool make_room(struct desk *desk, size_t text_size)
{
    if (desk->room > text_size)
        return true;
    clear_desk(desk);
    desk->words = calloc(text_size / 2 + 1, sizeof *desk->words);
    desk->counted = malloc(sizeof *desk->counted + text_size);
    desk->room = desk->words && desk->counted ? text_size + 1 : 0;
    return desk->room;
}

static size_t find_words(struct word *words, const char *text, size_t size)
{
    size_t count = 0;
    for (size_t end = 0; end < size; end++) {
        const size_t start = end;
        while (end < size && !is_space(text[end]))
            end++;
        if (end > start)
            words[count++] = (struct word){ text + start, end - start };
    }
    return count;
}

static int count_words(ws_task *task)
{
    struct desk *desk = ws_scratch(task, sizeof *desk, clear_desk);
    for (ws_range block; ws_next(task, &block);) {
        if (!desk || !make_room(desk, block.size))
            return ENOMEM;
        const struct word *words = desk->words;
        const size_t count = find_words(desk->words, block.data, block.size);
        qsort(desk->words, count, sizeof *words, compare_words);
        for (size_t first = 0, end = 0; first < count; first = end) {
            while (end < count && compare_words(&words[first], &words[end]) == 0)
                end++;
            desk->counted->count = end - first;
            memcpy(desk->counted->letters, words[first].letters, words[first].length);
            if (ws_emit(task, desk->counted, sizeof *desk->counted + words[first].length) < 0)
                return ENOMEM;
        }
    }
    return 0;
}

WS_MODULE({ .name = "count", .each = count_words });
