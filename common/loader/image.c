#include "common/loader/image.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/base/util.h"

/* The linker defines this as the header of the program or library that this code is in. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

int image_read_file(int fd, size_t limit, uint8_t **out, size_t *size, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(error, -ENOEXEC, "it is not a regular file");
    if (status.st_size == 0)
        return fail(error, -ENOEXEC, "it is empty");
    if ((uint64_t)status.st_size > limit)
        return fail(error, -ENOEXEC, "it is over the limit of %zu MiB", limit >> 20);

    CLEANUP(freep) uint8_t *data = malloc((size_t)status.st_size);
    if (!data)
        return fail_memory(error);
    for (off_t done = 0; done < status.st_size;) {
        const ssize_t length =
            TEMP_FAILURE_RETRY(pread(fd, data + done, (size_t)(status.st_size - done), done));
        if (length == 0)
            return fail(error, -ENOEXEC, "it was truncated while being read");
        if (length < 0)
            return fail_errno(error, "cannot read it: %m");
        done += length;
    }
    *out = data;
    *size = (size_t)status.st_size;
    data = NULL;
    return 0;
}

static const void *at_offset(const struct image *image, uint64_t offset, uint64_t size)
{
    return offset <= image->size && size <= image->size - offset ? image->data + offset : NULL;
}

const void *image_at(const struct image *image, uint64_t address, uint64_t size)
{
    for (size_t i = 0; address && i < image->header->e_phnum; i++) {
        const ElfW(Phdr) *segment = &image->segments[i];
        const uint64_t offset = address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset <= segment->p_filesz &&
            size <= segment->p_filesz - offset)
            return image->data + segment->p_offset + offset;
    }
    return NULL;
}

const ElfW(Phdr) * image_segment(const struct image *image, uint32_t type)
{
    for (size_t i = 0; i < image->header->e_phnum; i++)
        if (image->segments[i].p_type == type)
            return &image->segments[i];
    return NULL;
}

uint64_t image_tag(const struct image *image, int64_t tag)
{
    for (size_t i = 0; i < image->dynamic_count; i++)
        if (image->dynamic[i].d_tag == tag)
            return image->dynamic[i].d_un.d_val;
    return 0;
}

const char *image_string(const struct image *image, uint64_t offset)
{
    return offset < image->strings_size ? image->strings + offset : "";
}

const char *image_next_needed(const struct image *image, size_t *position)
{
    while (*position < image->dynamic_count) {
        const ElfW(Dyn) *entry = &image->dynamic[(*position)++];
        if (entry->d_tag == DT_NEEDED)
            return image_string(image, entry->d_un.d_val);
    }
    return NULL;
}

/*
 * Sets image->segments, and returns whether the file holds all of its headers and segments. The
 * dynamic loader does not check this, and would die of SIGBUS on a truncated file.
 */
static bool is_whole(struct image *image)
{
    const ElfW(Ehdr) *header = image->header;
    image->segments = at_offset(image, header->e_phoff, header->e_phnum * sizeof(ElfW(Phdr)));
    if (!image->segments ||
        !at_offset(image, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr))))
        return false;
    for (size_t i = 0; i < header->e_phnum; i++)
        if (!at_offset(image, image->segments[i].p_offset, image->segments[i].p_filesz))
            return false;
    return true;
}

/* Counts the symbols by a GNU hash table. The last one ends the chain that starts last. */
static size_t count_hashed_symbols(const struct image *image, uint64_t table)
{
    const uint32_t *header = image_at(image, table, 4 * sizeof(uint32_t));
    if (!header)
        return 0;
    const uint64_t bucket_count = header[0], first_hashed = header[1];
    const uint64_t start = table + 4 * sizeof(uint32_t) + header[2] * sizeof(ElfW(Addr));
    const uint32_t *buckets = image_at(image, start, bucket_count * sizeof *buckets), *link;
    uint64_t last = 0;
    for (size_t i = 0; buckets && i < bucket_count; i++)
        last = MAX(last, buckets[i]);
    if (last < first_hashed)
        return first_hashed;
    while ((link = image_at(image, start + (bucket_count + last - first_hashed) * sizeof *link,
                            sizeof *link)) &&
           !(*link & 1))
        last++;
    return last + 1;
}

/*
 * Counts the dynamic symbols. The dynamic section has no such count, and a stripped file may have
 * no section headers, so this falls back on the hash tables.
 */
static size_t count_symbols(const struct image *image)
{
    const ElfW(Shdr) *sections = (const void *)(image->data + image->header->e_shoff);
    for (size_t i = 0; i < image->header->e_shnum; i++)
        if (sections[i].sh_type == SHT_DYNSYM)
            return sections[i].sh_size / sizeof(ElfW(Sym));
    const Elf_Symndx *table = image_at(image, image_tag(image, DT_HASH), 2 * sizeof *table);
    return table ? table[1] : count_hashed_symbols(image, image_tag(image, DT_GNU_HASH));
}

static bool find_tables(struct image *image)
{
    const ElfW(Phdr) *dynamic = image_segment(image, PT_DYNAMIC);
    if (!dynamic)
        return false;
    image->dynamic = (const void *)(image->data + dynamic->p_offset);
    while (image->dynamic_count < dynamic->p_filesz / sizeof *image->dynamic &&
           image->dynamic[image->dynamic_count].d_tag != DT_NULL)
        image->dynamic_count++;

    const size_t count = image->symbol_count = count_symbols(image);
    image->strings_size = image_tag(image, DT_STRSZ);
    image->strings = image_at(image, image_tag(image, DT_STRTAB), image->strings_size);
    image->symbols = image_at(image, image_tag(image, DT_SYMTAB), count * sizeof *image->symbols);
    image->versions = image_at(image, image_tag(image, DT_VERSYM), count * sizeof *image->versions);
    return count && image->symbols && image->strings && image->strings_size &&
           !image->strings[image->strings_size - 1];
}

bool image_is_foreign(const ElfW(Ehdr) * header)
{
    return memcmp(header, ELFMAG, SELFMAG) == 0 &&
           (header->e_ehsize != sizeof *header || header->e_machine != __ehdr_start.e_machine);
}

int image_parse(struct image *image, const uint8_t *data, size_t size, struct error *error)
{
    const ElfW(Ehdr) *header = (const void *)data;
    *image = (struct image){ .data = data, .size = size, .header = header };
    if (size < SELFMAG || memcmp(data, ELFMAG, SELFMAG) != 0)
        return fail(error, -ENOEXEC, "it is not an ELF file; build it with `cc -shared -fPIC`");
    if (size >= sizeof *header && image_is_foreign(header))
        return fail(error, -ENOEXEC, "it was built for another kind of machine");
    if (size < sizeof *header || !is_whole(image))
        return fail(error, -ENOEXEC, "it is truncated, at %zu bytes", size);
    if (header->e_type != ET_DYN || !find_tables(image))
        return fail(error, -ENOEXEC, "it is not a shared object; build it with `cc -shared -fPIC`");
    return 0;
}

int image_map(struct image *image, const char *path, struct error *error)
{
    *image = (struct image){ 0 };
    CLEANUP(closep) const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail(error, -ENOEXEC, "%m");
    const void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return fail(error, -ENOEXEC, "%s", status.st_size ? strerror(errno) : "it is empty");
    return image_parse(image, data, (size_t)status.st_size, error);
}

void image_unmap(struct image *image)
{
    if (image->data)
        munmap((void *)image->data, image->size);
}
