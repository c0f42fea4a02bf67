#include "tests/wsrun/programs/cases.h"

static struct {
    const char *name;
    void (*run)(void);
    bool is_listed;
} cases[128];
static size_t case_count;

void case_register(const char *name, void (*run)(void), bool is_listed)
{
    NEED(case_count < sizeof cases / sizeof *cases);
    cases[case_count].name = name;
    cases[case_count].run = run;
    cases[case_count++].is_listed = is_listed;
}

void case_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: %s\n", file, line, condition);
    _exit(EXIT_FAILURE);
}

void compute(double seconds)
{
    for (const double end = omp_get_wtime() + seconds; omp_get_wtime() < end;)
        continue;
}

int main(int argc, char **argv)
{
    for (size_t i = 0; i < case_count; i++) {
        if (argc == 1 && cases[i].is_listed)
            puts(cases[i].name);
        if (argc == 2 && strcmp(argv[1], cases[i].name) == 0) {
            alarm(40);
            cases[i].run();
            return EXIT_SUCCESS;
        }
    }
    return argc == 1 ? EXIT_SUCCESS : 2;
}
