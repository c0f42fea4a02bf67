/* Where `top` draws: a terminal, or else plain lines on standard output. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_BAR,
};

struct screen {
    void *terminal; /* NULL for plain lines. */
    int rows, columns;
};

void screen_open(struct screen *screen, bool may_take_terminal);
void screen_close(struct screen *screen);

void screen_begin_frame(struct screen *screen);
void screen_end_frame(const struct screen *screen);

/* Writes UTF-8, cut or padded to `width` columns. With a width of 0, it is only cut at the edge. */
void screen_put(const struct screen *screen, enum style style, int width, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void screen_end_line(const struct screen *screen);

/*
 * Waits until the deadline, or until the terminal is resized. Returns false if the user has quit.
 */
bool screen_wait(const struct screen *screen, uint64_t deadline_ns);
