#include "wsctl/screen.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <limits.h>
#include <locale.h>
#include <stdarg.h>
#include <string.h>
#include <wchar.h>

#include "common/base/util.h"
#include "proto/wire/paths.h"

#define LINE_SIZE 1024

void screen_open(struct screen *screen, bool may_take_terminal)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    *screen = (struct screen){ NULL, INT_MAX / 2, 100 };
    const char *name = paths_getenv("TERM");
    if (!may_take_terminal || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) || !name ||
        strcmp(name, "dumb") == 0 || !(screen->terminal = newterm(NULL, stdout, stdin)))
        return;
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    if (has_colors() && !paths_getenv("NO_COLOR") && start_color() == OK) {
        use_default_colors();
        init_pair(STYLE_BAR, COLOR_GREEN, -1);
    }
}

void screen_close(struct screen *screen)
{
    if (!screen->terminal)
        return;
    endwin();
    delscreen(screen->terminal);
}

void screen_begin_frame(struct screen *screen)
{
    if (!screen->terminal)
        return;
    erase();
    getmaxyx(stdscr, screen->rows, screen->columns);
}

void screen_end_frame(const struct screen *screen)
{
    if (screen->terminal)
        refresh();
    else
        putchar('\n');
}

void screen_put(const struct screen *screen, enum style style, int width, const char *format, ...)
{
    char text[LINE_SIZE];
    wchar_t wide[LINE_SIZE] = L"";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    mbstowcs(wide, text, LINE_SIZE - 1);

    /* The last column stays empty, so that the cursor never wraps. */
    const int edge = screen->terminal ? screen->columns - 1 - getcurx(stdscr) : LINE_SIZE;
    const int room = width ? MIN(width, edge) : edge;
    int length = 0, used = 0;
    while (wide[length] && used + wcwidth(wide[length]) <= room)
        used += wcwidth(wide[length++]);
    wide[length] = L'\0';
    const int padding = width ? MAX(room - used, 0) : 0;
    if (!screen->terminal) {
        printf("%ls%*s", wide, padding, "");
        return;
    }
    attrset(style == STYLE_HEADING ? A_REVERSE : style == STYLE_BAR ? COLOR_PAIR(STYLE_BAR) : 0);
    addwstr(wide);
    printw("%*s", padding, "");
}

void screen_end_line(const struct screen *screen)
{
    if (!screen->terminal)
        putchar('\n');
    else if (move(getcury(stdscr) + 1, 0) == ERR)
        move(screen->rows - 1, screen->columns - 1);
}

bool screen_wait(const struct screen *screen, uint64_t deadline_ns)
{
    const struct timespec deadline = timespec_of(deadline_ns);
    if (!screen->terminal)
        return clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == 0;
    for (uint64_t now; (now = now_ns()) < deadline_ns;) {
        timeout((int)divide_up(deadline_ns - now, MILLISECOND));
        const int key = getch();
        /* A terminal that has hung up counts as quitting. */
        if (key == 'q' || key == 'Q' || !isatty(STDIN_FILENO))
            return false;
        if (key == KEY_RESIZE)
            break;
    }
    return true;
}
