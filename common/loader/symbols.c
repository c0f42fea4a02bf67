#include "common/loader/symbols.h"

#include <link.h>

/* The file is read and not mapped, since whoever could shrink it would then crash the reader. */
static bool read_at(int fd, void *out, size_t size, uint64_t offset)
{
    return pread(fd, out, size, (off_t)offset) == (ssize_t)size;
}

static bool find_in_table(int fd, const ElfW(Shdr) * table, uint64_t offset, ElfW(Sym) * out)
{
    ElfW(Sym) symbols[256];
    for (uint64_t at = 0; at < table->sh_size; at += sizeof symbols) {
        const size_t size = MIN(sizeof symbols, table->sh_size - at);
        if (!read_at(fd, symbols, size, table->sh_offset + at))
            return false;
        for (size_t i = 0; i < size / sizeof *symbols; i++) {
            *out = symbols[i];
            if (ELF64_ST_TYPE(out->st_info) == STT_FUNC && out->st_shndx != SHN_UNDEF &&
                offset - out->st_value < out->st_size)
                return true;
        }
    }
    return false;
}

bool symbol_find(const struct loaded_object *object, uintptr_t address, struct symbol *out)
{
    const int fd = kept_fd_get(&object->copy);
    ElfW(Ehdr) header;
    if (!read_at(fd, &header, sizeof header, 0))
        return false;
    ElfW(Shdr) table, names;
    ElfW(Sym) found;
    for (size_t i = 0; i < header.e_shnum; i++) {
        if (!read_at(fd, &table, sizeof table, header.e_shoff + i * sizeof table) ||
            (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) ||
            !find_in_table(fd, &table, address - object->base, &found) ||
            !read_at(fd, &names, sizeof names, header.e_shoff + table.sh_link * sizeof names))
            continue;
        *out = (struct symbol){ .start = object->base + found.st_value };
        return pread(fd, out->name, sizeof out->name - 1,
                     (off_t)(names.sh_offset + found.st_name)) > 0;
    }
    return false;
}
