#include "proto/image.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "proto/memfd.h"
#include "proto/util.h"

static bool holds(const struct image *image, uint64_t offset, uint64_t size)
{
    return offset <= image->size && size <= image->size - offset;
}

/* The dynamic loader does not check this: it dies of SIGBUS. */
static bool is_whole(const struct image *image, const ElfW(Ehdr) * header)
{
    if (!holds(image, header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize) ||
        !holds(image, header->e_phoff, header->e_phnum * sizeof(ElfW(Phdr))))
        return false;
    for (size_t i = 0; i < header->e_phnum; i++) {
        ElfW(Phdr) segment;
        memcpy(&segment, (char *)image->data + header->e_phoff + i * sizeof segment,
               sizeof segment);
        if (!holds(image, segment.p_offset, segment.p_filesz))
            return false;
    }
    return true;
}

static int check_elf(const struct image *image, struct error *error)
{
    const ElfW(Ehdr) *header = image->data;
    if (image->size < SELFMAG || memcmp(image->data, ELFMAG, SELFMAG) != 0)
        return fail(error, -ENOEXEC, "it is not an ELF file; build it with `cc -shared -fPIC`");
    if (image->size >= sizeof *header && header->e_ehsize != sizeof *header)
        return fail(error, -ENOEXEC, "it was built for another kind of machine");
    if (image->size < sizeof *header || !is_whole(image, header))
        return fail(error, -ENOEXEC, "it is truncated, at %zu bytes", image->size);
    return 0;
}

/*
 * g++ marks inline variables and the like as unique in the process. The loader would then give
 * every later module the first one's copy, and never unload that. As weak symbols they stay the
 * module's.
 */
static void weaken_unique_symbols(const struct image *image)
{
    const ElfW(Ehdr) *header = image->data;
    char *bytes = image->data;
    for (size_t i = 0; i < header->e_shnum && header->e_shentsize == sizeof(ElfW(Shdr)); i++) {
        ElfW(Shdr) section;
        memcpy(&section, bytes + header->e_shoff + i * sizeof section, sizeof section);
        if (section.sh_type != SHT_DYNSYM || !holds(image, section.sh_offset, section.sh_size))
            continue;
        for (size_t j = 0; j < section.sh_size / sizeof(ElfW(Sym)); j++) {
            uint8_t *info = (uint8_t *)bytes + section.sh_offset + j * sizeof(ElfW(Sym)) +
                            offsetof(ElfW(Sym), st_info);
            if (ELF64_ST_BIND(*info) == STB_GNU_UNIQUE)
                *info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(*info));
        }
        return; /* There is only one. */
    }
}

static int prepare(int fd, size_t size, struct error *error)
{
    struct image draft = { .size = size };
    int r = memfd_map(fd, size, PROT_READ | PROT_WRITE, &draft.data, error);
    if (r < 0)
        return r;
    r = check_elf(&draft, error);
    if (r == 0)
        weaken_unique_symbols(&draft);
    munmap(draft.data, size);
    return r;
}

static int copy_bytes(int to, int from, size_t size, struct error *error)
{
    char block[16384];
    for (size_t done = 0; done < size;) {
        const ssize_t length =
            TEMP_FAILURE_RETRY(pread(from, block, MIN(sizeof block, size - done), (off_t)done));
        if (length == 0)
            return fail(error, -ENOEXEC, "it was truncated while being read");
        const ssize_t written = length < 0 ? -1 : pwrite(to, block, (size_t)length, (off_t)done);
        if (written < 0)
            return fail_errno(error, "cannot copy it: %m");
        done += (size_t)written;
    }
    return 0;
}

int image_copy(struct image *image, int fd, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(error, -ENOEXEC, "it is not a regular file");
    if (status.st_size == 0)
        return fail(error, -ENOEXEC, "it is empty");
    if (status.st_size > IMAGE_MAX_SIZE)
        return fail(error, -ENOEXEC, "it is over the limit of %u MiB", IMAGE_MAX_SIZE >> 20);

    const size_t size = (size_t)status.st_size;
    CLEANUP(closep) int copy = memfd_new("wsd-module", size, error);
    int r = copy < 0 ? copy : copy_bytes(copy, fd, size, error);
    if (r == 0)
        r = prepare(copy, size, error);
    if (r < 0)
        return r;
    if (fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SEAL) < 0)
        return fail_errno(error, "cannot seal its copy: %m");

    /* Private, since kernels before 6.7 refuse any shared mapping of a write-sealed memfd. */
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, copy, 0);
    if (data == MAP_FAILED)
        return fail_errno(error, "cannot map its copy: %m");
    *image = (struct image){ take_fd(&copy), data, size };
    return 0;
}

int image_copy_path(struct image *image, const char *path, struct error *error)
{
    /* Non-blocking, in case the path names a FIFO. */
    CLEANUP(closep) const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail_errno(error, "cannot open %s: %m", path);
    return image_copy(image, fd, error);
}

void image_deinit(struct image *image)
{
    if (image->data)
        munmap(image->data, image->size);
    closep(&image->fd);
    *image = IMAGE_INIT;
}

bool image_equals(const struct image *a, const struct image *b)
{
    return a->data && b->data && a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}
