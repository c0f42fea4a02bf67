/* wsfreq: counts words as `sort | uniq -c` would. The pool counts blocks, and this adds them up. */
#include <err.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <ws/client.h>

#include "word.h"

#define BLOCK_SIZE 262144

struct reader {
    FILE *file;
    char *text;
    size_t room, held, given;
};

struct total {
    struct word word; /* First, for compare_words(). */
    uint64_t count;
    char letters[];
};

static void *need(void *memory)
{
    if (!memory)
        errx(EXIT_FAILURE, "out of memory");
    return memory;
}

/* A block ends between words. What follows that is kept for the next. */
static int next_block(void *state, ws_range *item)
{
    struct reader *reader = state;
    memmove(reader->text, reader->text + reader->given, reader->held -= reader->given);
    for (reader->given = 0; !reader->given;) {
        if (reader->held == reader->room)
            reader->text = need(realloc(reader->text, reader->room += reader->room + 1));
        reader->held +=
            fread(reader->text + reader->held, 1, reader->room - reader->held, reader->file);
        reader->given = reader->held;
        if (reader->held < reader->room)
            break;
        while (reader->given && !is_space(reader->text[reader->given - 1]))
            reader->given--;
    }
    *item = WS_RANGE(reader->text, reader->given);
    return ferror(reader->file) ? -1 : reader->given > 0;
}

static int add_word(void *tree, const void *data, size_t size)
{
    const struct counted_word *counted = data;
    const struct word word = { counted->letters, size - sizeof *counted };
    struct total **place = need(tsearch(&word, tree, compare_words));
    if ((const void *)*place == &word) {
        struct total *total = *place = need(malloc(sizeof *total + word.length));
        *total = (struct total){ { total->letters, word.length }, 0 };
        memcpy(total->letters, word.letters, word.length);
    }
    (*place)->count += counted->count;
    return 0;
}

/* A word must not be able to steer the terminal. */
static void print_total(const void *node, VISIT visit, void *to_terminal)
{
    const struct total *total = *(const struct total *const *)node;
    if (visit != postorder && visit != leaf)
        return;
    printf("%7" PRIu64 " ", total->count);
    for (size_t i = 0; i < total->word.length; i++) {
        const unsigned char c = (unsigned char)total->letters[i];
        putchar(*(const bool *)to_terminal && (c < ' ' || c == 0x7f) ? '?' : c);
    }
    putchar('\n');
}

static void count_file(ws_client *client, const ws_job *job, const char *path)
{
    struct reader reader = { .text = need(malloc(BLOCK_SIZE)), .room = BLOCK_SIZE };
    reader.file = strcmp(path, "-") == 0 ? stdin : fopen(path, "r");
    if (!reader.file)
        err(EXIT_FAILURE, "%s", path);
    if (ws_parallel_foreach(client, job, next_block, &reader) != 0)
        errx(EXIT_FAILURE, "%s: %s", path,
             ferror(reader.file) ? "it cannot be read" : ws_last_error());
    if (reader.file != stdin)
        fclose(reader.file);
    free(reader.text);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--help") == 0)
        return puts("Usage: wsfreq [FILE...]\nCounts each word of the files, or of standard "
                    "input.") < 0;
    static ws_client *client;
    static void *tree;
    ws_job job = WS_JOB(.sink = add_word, .sink_state = &tree);
    if (ws_connect(NULL, &client) || ws_resolve(client, "$ORIGIN/words.so", "count", &job.callback))
        errx(EXIT_FAILURE, "%s", ws_last_error());
    for (int i = 1; i < argc || i == 1; i++)
        count_file(client, &job, i < argc ? argv[i] : "-");
    ws_disconnect(client);

    twalk_r(tree, print_total, &(bool){ isatty(STDOUT_FILENO) });
    tdestroy(tree, free);
    if (fflush(stdout) != 0 || ferror(stdout))
        err(EXIT_FAILURE, "cannot write the counts");
    return EXIT_SUCCESS;
}
