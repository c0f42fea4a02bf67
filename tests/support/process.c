#include "tests/support/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ws/client.h>

#define SHARED_SIZE 4096

static const char *last_output = "";

/* An id that is still an unreaped child's cannot have gone to another process. */
static void kill_if_left(void *text)
{
    const pid_t pid = (pid_t)strtol(text, NULL, 10);
    if (waitpid(pid, NULL, WNOHANG) == 0) {
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
}

void process_adopt(pid_t pid)
{
    test_defer(kill_if_left, test_format("%d", pid));
}

pid_t process_fork(void)
{
    const pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    else
        process_adopt(pid);
    return pid;
}

void process_fail(const char *file, int line, const char *condition)
{
    dprintf(STDOUT_FILENO, "%s:%d: %s\n    (the library's last error: %s)\n", file, line, condition,
            ws_last_error());
    _exit(EXIT_FAILURE);
}

int process_wait(pid_t pid)
{
    int status;
    CHECK_EQ(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int shell(const char *format, ...)
{
    char command[4096];
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    CHECK(length < (int)sizeof command);

    const char *output = test_format("%s/.output", test_folder());
    const pid_t pid = process_fork();
    if (pid == 0) {
        const int fd = open(output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        dup2(fd, STDOUT_FILENO);
        dup2(fd, STDERR_FILENO);
        execlp("bash", "bash", "-o", "pipefail", "-ec", command, NULL);
        _exit(127);
    }
    const int status = process_wait(pid);
    last_output = file_read(output);
    return status;
}

const char *shell_output(void)
{
    return last_output;
}

char *file_read(const char *path)
{
    FILE *file = fopen(path, "re");
    CHECK(file);
    CLEANUP(freep) char *text = NULL;
    const ssize_t length = getdelim(&text, &(size_t){ 0 }, '\0', file);
    fclose(file);
    return test_format("%s", length > 0 ? text : "");
}

void file_write(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

unsigned count_occurrences(const char *text, const char *part)
{
    unsigned count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static unsigned count_entries(const char *path)
{
    DIR *folder = opendir(path);
    CHECK(folder);
    unsigned count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

unsigned count_open_files(pid_t pid)
{
    return count_entries(test_format("/proc/%d/fd", pid));
}

unsigned count_threads(pid_t pid)
{
    return count_entries(test_format("/proc/%d/task", pid));
}

unsigned count_shared_mappings(pid_t pid)
{
    return count_occurrences(file_read(test_format("/proc/%d/maps", pid)), "/memfd:");
}

uint64_t count_resident_bytes(pid_t pid)
{
    const char *resident = strchr(file_read(test_format("/proc/%d/statm", pid)), ' ');
    return strtoull(resident, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static void unshare_page(void *page)
{
    munmap(page, SHARED_SIZE);
}

void *process_share(size_t size)
{
    void *page = mmap(NULL, SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(size <= SHARED_SIZE && page != MAP_FAILED);
    test_defer(unshare_page, page);
    return page;
}
