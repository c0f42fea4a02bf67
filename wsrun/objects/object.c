#include "wsrun/objects/object.h"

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

uintptr_t object_end(const struct object *object)
{
    uintptr_t end = 0;
    for (size_t i = 0; i < object->segment_count; i++)
        if (object->segments[i].p_type == PT_LOAD)
            end = MAX(end, object->segments[i].p_vaddr + object->segments[i].p_memsz);
    return object->base + end;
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
static const ElfW(Sym) * symbol_if_match(const struct object *object, size_t index,
                                         const char *name, const char *version)
{
    const ElfW(Sym) *symbol = &object->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF || strcmp(object->strings + symbol->st_name, name) != 0)
        return NULL;
    const unsigned number = object->versions ? object->versions[index] : 0;
    const char *defined = defined_version(object, number & ~VERSION_HIDDEN);
    const bool is_match =
        version && defined ? strcmp(version, defined) == 0 : !(number & VERSION_HIDDEN);
    return is_match ? symbol : NULL;
}

static const ElfW(Sym) *
    find_symbol(const struct object *object, const char *name, const char *version)
{
    const uint32_t *table = tag_address(object, DT_GNU_HASH);
    const ElfW(Sym) *symbol = NULL;
    if (!table) {
        const Elf_Symndx *old_table = tag_address(object, DT_HASH);
        for (size_t i = 0; old_table && i < old_table[1] && !symbol; i++)
            symbol = symbol_if_match(object, i, name, version);
        return symbol;
    }
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    /* The table has its number of buckets, its first symbol, and the size of a filter to skip. */
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    const uint32_t *chains = buckets + table[0];
    for (uint32_t i = table[0] ? buckets[hash % table[0]] : 0; i && !symbol; i++) {
        symbol = symbol_if_match(object, i, name, version);
        if (chains[i - table[1]] & 1)
            break;
    }
    return symbol;
}

void *object_find(const struct object *object, const char *name, const char *version)
{
    const ElfW(Sym) *symbol = find_symbol(object, name, version);
    return symbol ? (void *)(object->base + symbol->st_value) : NULL;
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

/*
 * Finds the next relocation for the symbol with that index, or else for any whose name `is_wanted`
 * picks. The position counts through the object's two tables of relocations, one after the other.
 */
static bool next_import(const struct object *object, size_t wanted_index,
                        bool (*is_wanted)(const char *name), size_t *position, struct import *out)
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
        if (!index ||
            (is_wanted ? !is_wanted(object->strings + symbol->st_name) : index != wanted_index) ||
            ELF32_ST_TYPE(symbol->st_info) == STT_TLS)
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

bool object_next_import(const struct object *object, bool (*is_wanted)(const char *name),
                        size_t *position, struct import *out)
{
    return next_import(object, 0, is_wanted, position, out);
}

/* Returns 0 if there is no such symbol. Those that are not hashed come before the rest. */
static size_t index_of(const struct object *object, const char *name)
{
    const uint32_t *table = tag_address(object, DT_GNU_HASH);
    const Elf_Symndx *old_table = tag_address(object, DT_HASH);
    const size_t unhashed = table ? table[1] : old_table ? old_table[1] : 0;
    for (size_t i = 1; i < unhashed; i++)
        if (strcmp(object->strings + object->symbols[i].st_name, name) == 0)
            return i;
    const ElfW(Sym) *symbol = find_symbol(object, name, NULL);
    return symbol ? (size_t)(symbol - object->symbols) : 0;
}

bool object_next_named(const struct object *object, const char *name, size_t *position,
                       struct import *out)
{
    const size_t index = index_of(object, name);
    return index && next_import(object, index, NULL, position, out);
}

/* The dynamic loader has made the whole pages of the RELRO segment read-only. */
static int protection_at(const struct object *object, const void *place, uintptr_t page_end)
{
    const ElfW(Phdr) *loaded = segment_at(object, PT_LOAD, place);
    const ElfW(Phdr) *relro = segment_at(object, PT_GNU_RELRO, place);
    if (relro && page_end <= object->base + relro->p_vaddr + relro->p_memsz)
        return PROT_READ;
    return PROT_READ | (loaded->p_flags & PF_W ? PROT_WRITE : 0) |
           (loaded->p_flags & PF_X ? PROT_EXEC : 0);
}

static int write_word(const struct object *object, void *place, uintptr_t value)
{
    const uintptr_t page_size = (uintptr_t)getpagesize();
    const uintptr_t page = (uintptr_t)place & ~(page_size - 1);
    if (!object_contains(object, place))
        return -EACCES;
    const int protection = protection_at(object, place, page + page_size);
    const bool is_protected = !(protection & PROT_WRITE);
    if (is_protected && mprotect((void *)page, page_size, protection | PROT_WRITE) < 0)
        return negative_errno();
    memcpy(place, &value, sizeof value);
    return is_protected && mprotect((void *)page, page_size, protection) < 0 ? negative_errno() : 0;
}

int object_rebind(const struct object *object, const struct import *import, void *address)
{
    const ElfW(Phdr) *loaded = segment_at(object, PT_LOAD, import->place);
    return loaded && loaded->p_flags & PF_W ? write_word(object, import->place, (uintptr_t)address)
                                            : -EACCES;
}

int object_redefine(const struct object *object, const char *name, void *address)
{
    const ElfW(Sym) *symbol = find_symbol(object, name, NULL);
    return symbol ? write_word(object, (void *)&symbol->st_value, (uintptr_t)address - object->base)
                  : -ENOENT;
}

static bool find_last(const struct object *object, ElfW(Sxword) array_tag, ElfW(Sxword) size_tag,
                      struct import *out)
{
    void **array = (void **)tag_address(object, array_tag);
    const size_t count = tag_value(object, size_tag) / sizeof *array;
    *out = (struct import){ .place = array && count ? &array[count - 1] : NULL };
    return out->place;
}

bool object_last_constructor(const struct object *object, struct import *out)
{
    return find_last(object, DT_INIT_ARRAY, DT_INIT_ARRAYSZ, out);
}

bool object_first_destructor(const struct object *object, struct import *out)
{
    return find_last(object, DT_FINI_ARRAY, DT_FINI_ARRAYSZ, out);
}
