#include "wsrun/command.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/util.h"
#include "common/loader/image.h"

static int open_command(const char *command)
{
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    if (strchr(command, '/'))
        return open(command, flags);
    const char *folders = getenv("PATH");
    CLEANUP(freep) char *copy = strdup(folders ? folders : "/bin:/usr/bin");
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
        CLEANUP(closep) const int fd = open(*folder ? folder : ".", O_PATH | O_CLOEXEC);
        if (faccessat(fd, command, X_OK, 0) == 0)
            return openat(fd, command, flags);
    }
    return -1;
}

/* Makes as much of a view as a program allows. It stays mapped, since the launcher soon ends. */
static bool map_program(struct image *image, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        (size_t)status.st_size < sizeof *image->header)
        return false;
    *image = (struct image){ .size = (size_t)status.st_size };
    image->data = mmap(NULL, image->size, PROT_READ, MAP_PRIVATE, fd, 0);
    const ElfW(Ehdr) *header = image->header = (const void *)image->data;
    if (image->data == MAP_FAILED || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    if (image_is_foreign(header))
        return true;
    if (header->e_phoff > image->size || header->e_phoff % alignof(ElfW(Phdr)) ||
        header->e_phnum > (image->size - header->e_phoff) / sizeof *image->segments)
        return false;
    image->segments = (const void *)(image->data + header->e_phoff);
    const ElfW(Phdr) *dynamic = image_segment(image, PT_DYNAMIC);
    if (dynamic && (image->dynamic = image_at(image, dynamic->p_vaddr, dynamic->p_filesz)))
        image->dynamic_count = dynamic->p_filesz / sizeof *image->dynamic;
    const size_t size = image_tag(image, DT_STRSZ);
    image->strings = image_at(image, image_tag(image, DT_STRTAB), size);
    if (image->strings && size && !image->strings[size - 1])
        image->strings_size = size;
    return true;
}

static bool uses_glibc(const struct image *program)
{
    size_t position = 0;
    for (const char *name; (name = image_next_needed(program, &position));)
        if (strncmp(name, "libc.", strlen("libc.")) == 0)
            return strncmp(name, "libc.so.6", strlen("libc.so.6")) == 0;
    return true;
}

/* The dynamic loader would refuse such a program before the runtime could step aside. */
static bool needs_later_version(const struct image *program, const char *runtime_path)
{
    CLEANUP(closep) const int fd = open(runtime_path, O_RDONLY | O_CLOEXEC);
    struct image runtime;
    uint64_t address = image_tag(program, DT_VERNEED);
    for (const ElfW(Verneed) * library;
         address && (library = image_at(program, address, sizeof *library));
         address = library->vn_next ? address + library->vn_next : 0) {
        if (strcmp(image_string(program, library->vn_file), "libgomp.so.1") != 0 ||
            !map_program(&runtime, fd))
            continue;
        const ElfW(Vernaux) * version;
        for (uint64_t i = 0, at = address + library->vn_aux;
             i < library->vn_cnt && (version = image_at(program, at, sizeof *version));
             i++, at += version->vna_next) {
            const char *name = image_string(program, version->vna_name);
            if (!runtime.strings ||
                !memmem(runtime.strings, runtime.strings_size, name, strlen(name) + 1))
                return true;
        }
    }
    return false;
}

struct verdict command_inspect(const char *command, const char *runtime)
{
    CLEANUP(closep) const int fd = open_command(command);
    struct image program;
    struct stat status;
    if (!map_program(&program, fd) || fstat(fd, &status) < 0)
        return (struct verdict){ 0 };
    if (image_is_foreign(program.header))
        return (struct verdict){ "is built for another processor or word size", true };
    if (!image_segment(&program, PT_INTERP))
        return (struct verdict){ "is linked statically", false };
    if (!uses_glibc(&program))
        return (struct verdict){ "uses another C library", true };
    if ((status.st_mode & S_ISUID && status.st_uid != getuid()) ||
        (status.st_mode & S_ISGID && status.st_gid != getgid()))
        return (struct verdict){ "is setuid or setgid, so the dynamic loader ignores wsrun",
                                 false };
    if (needs_later_version(&program, runtime))
        return (struct verdict){ "needs a later libgomp than wsrun knows", true };
    return (struct verdict){ 0 };
}
