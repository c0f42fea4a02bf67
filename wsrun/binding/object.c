#include "wsrun/binding/object.h"

#include <string.h>

#include "common/base/error.h"
#include "common/base/util.h"

#define VERSION_HIDDEN 0x8000

#if __ELF_NATIVE_CLASS == 64
#define SYMBOL_OF(info) ELF64_R_SYM(info)
#else
#define SYMBOL_OF(info) ELF32_R_SYM(info)
#endif

static uintptr_t tag_value(const struct object *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The dynamic loader adds the base to some of these addresses, and not to others. */
static const void *tag_address(const struct object *object, ElfW(Sxword) tag)
{
    const uintptr_t value = tag_value(object, tag);
    return (const void *)(value && value < object->base ? value + object->base : value);
}

void object_init(struct object *object, const struct dl_phdr_info *info)
{
    *object = (struct object){ .path = info->dlpi_name,
                               .base = info->dlpi_addr,
                               .segments = info->dlpi_phdr,
                               .segment_count = info->dlpi_phnum };
    for (size_t i = 0; i < object->segment_count; i++)
        if (object->segments[i].p_type == PT_DYNAMIC)
            object->dynamic = (const ElfW(Dyn) *)(object->base + object->segments[i].p_vaddr);
    object->strings = tag_address(object, DT_STRTAB);
    object->symbols = tag_address(object, DT_SYMTAB);
    object->versions = tag_address(object, DT_VERSYM);
}

const char *object_name(const struct object *object)
{
    const uintptr_t soname = tag_value(object, DT_SONAME);
    return soname ? object->strings + soname : basename(object->path);
}

bool object_has_name(const struct object *object, const char *name)
{
    return strcmp(object_name(object), name) == 0 ||
           strcmp(basename(object->path), basename(name)) == 0;
}

const char *object_next_needed(const struct object *object, size_t *position)
{
    while (object->dynamic && object->dynamic[*position].d_tag != DT_NULL) {
        const ElfW(Dyn) *entry = &object->dynamic[(*position)++];
        if (entry->d_tag == DT_NEEDED)
            return object->strings + entry->d_un.d_val;
    }
    return NULL;
}

static const ElfW(Phdr) *
    segment_at(const struct object *object, uint32_t type, const void *address)
{
    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        if (segment->p_type == type &&
            (uintptr_t)address - object->base - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool object_contains(const struct object *object, const void *address)
{
    return segment_at(object, PT_LOAD, address);
}

static const void *after(const void *start, size_t offset)
{
    return offset ? (const char *)start + offset : NULL;
}

static const char *defined_version(const struct object *object, unsigned index)
{
    for (const ElfW(Verdef) *version = tag_address(object, DT_VERDEF); version;
         version = after(version, version->vd_next))
        if (version->vd_ndx == index && !(version->vd_flags & VER_FLG_BASE))
            return object->strings +
                   ((const ElfW(Verdaux) *)after(version, version->vd_aux))->vda_name;
    return NULL;
}

/* A symbol with no version answers to any, as it does for the dynamic loader. */
static void *address_if_match(const struct object *object, size_t index, const char *name,
                              const char *version)
{
    const ElfW(Sym) *symbol = &object->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF || strcmp(object->strings + symbol->st_name, name) != 0)
        return NULL;
    const unsigned number = object->versions ? object->versions[index] : 0;
    const char *defined = defined_version(object, number & ~VERSION_HIDDEN);
    const bool is_match =
        version && defined ? strcmp(version, defined) == 0 : !(number & VERSION_HIDDEN);
    return is_match ? (void *)(object->base + symbol->st_value) : NULL;
}

void *object_find(const struct object *object, const char *name, const char *version)
{
    const uint32_t *table = tag_address(object, DT_GNU_HASH);
    void *address = NULL;
    if (!table) {
        const Elf_Symndx *old_table = tag_address(object, DT_HASH);
        for (size_t i = 0; old_table && i < old_table[1] && !address; i++)
            address = address_if_match(object, i, name, version);
        return address;
    }
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    /* The table has its number of buckets, its first symbol, and the size of a filter to skip. */
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    const uint32_t *chains = buckets + table[0];
    for (uint32_t i = table[0] ? buckets[hash % table[0]] : 0; i && !address; i++) {
        address = address_if_match(object, i, name, version);
        if (chains[i - table[1]] & 1)
            break;
    }
    return address;
}

static void find_needed_version(const struct object *object, size_t index, struct import *import)
{
    const ElfW(Verneed) *library = object->versions ? tag_address(object, DT_VERNEED) : NULL;
    for (; library; library = after(library, library->vn_next)) {
        for (const ElfW(Vernaux) *version = after(library, library->vn_aux); version;
             version = after(version, version->vna_next)) {
            if (version->vna_other == (object->versions[index] & ~VERSION_HIDDEN)) {
                import->version = object->strings + version->vna_name;
                import->library = object->strings + library->vn_file;
            }
        }
    }
}

/* The position counts through the object's two tables of relocations, one after the other. */
bool object_next_import(const struct object *object, bool (*is_wanted)(const char *name),
                        size_t *position, struct import *out)
{
    const bool has_addends = tag_value(object, DT_RELA) || tag_value(object, DT_PLTREL) == DT_RELA;
    const size_t size = has_addends ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
    const char *data = tag_address(object, has_addends ? DT_RELA : DT_REL);
    const char *calls = tag_address(object, DT_JMPREL);
    const size_t data_count = tag_value(object, has_addends ? DT_RELASZ : DT_RELSZ) / size;
    const size_t count = data_count + tag_value(object, DT_PLTRELSZ) / size;
    const size_t without_symbols = tag_value(object, has_addends ? DT_RELACOUNT : DT_RELCOUNT);

    for (size_t i = MAX(*position, without_symbols); i < count; i++) {
        const ElfW(Rel) *relocation =
            (const void *)(i < data_count ? data + i * size : calls + (i - data_count) * size);
        const size_t index = SYMBOL_OF(relocation->r_info);
        const ElfW(Sym) *symbol = &object->symbols[index];
        if (!index || ELF32_ST_TYPE(symbol->st_info) == STT_TLS ||
            !is_wanted(object->strings + symbol->st_name))
            continue;
        *out = (struct import){
            .name = object->strings + symbol->st_name,
            .is_required =
                symbol->st_shndx == SHN_UNDEF && ELF32_ST_BIND(symbol->st_info) != STB_WEAK,
            .place = (void **)(object->base + relocation->r_offset),
        };
        find_needed_version(object, index, out);
        *position = i + 1;
        return true;
    }
    return false;
}

/* The dynamic loader has made the whole pages of the RELRO segment read-only. */
int object_rebind(const struct object *object, const struct import *import, void *address)
{
    const uintptr_t page_size = (uintptr_t)getpagesize();
    const uintptr_t page = (uintptr_t)import->place & ~(page_size - 1);
    const ElfW(Phdr) *loaded = segment_at(object, PT_LOAD, import->place);
    const ElfW(Phdr) *relro = segment_at(object, PT_GNU_RELRO, import->place);
    if (!loaded || !(loaded->p_flags & PF_W))
        return -EACCES;
    const bool is_protected =
        relro && page + page_size <= object->base + relro->p_vaddr + relro->p_memsz;
    if (is_protected && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) < 0)
        return negative_errno();
    *import->place = address;
    return is_protected && mprotect((void *)page, page_size, PROT_READ) < 0 ? negative_errno() : 0;
}
