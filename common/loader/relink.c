#include "common/loader/relink.h"

#include <stdio.h>
#include <string.h>

#include "common/base/memfd.h"
#include "common/base/util.h"
#include "common/loader/library_search.h"

#define OWN_SUFFIX ".own"

#define VERSION_INDEX_MASK 0x7fff

/* The tag that replaces a dropped dynamic entry's. It has no effect under RTLD_NOW. */
#define DT_DROPPED DT_BIND_NOW

/* The tables of the copy, while they are being made. */
struct draft {
    const struct image *image;
    const struct relinking *how;
    FILE *strings;
    char *string_bytes;
    size_t strings_size;
    ElfW(Dyn) * dynamic;
    ElfW(Sym) * symbols;
    ElfW(Half) * versions;
    size_t symbol_count;
    uint8_t *needed_versions;
    size_t needed_versions_size;
    /* For each version index, whether the version is needed from a library that is not a copy. */
    bool is_outside_version[VERSION_INDEX_MASK + 1];
};

static void draft_freep(struct draft **pointer)
{
    struct draft *draft = *pointer;
    if (!draft)
        return;
    if (draft->strings)
        fclose(draft->strings);
    free(draft->string_bytes);
    free(draft->dynamic);
    free(draft->symbols);
    free(draft->versions);
    free(draft->needed_versions);
    free(draft);
}

static uint32_t add_string(struct draft *draft, const char *text, const char *suffix)
{
    const long offset = ftell(draft->strings);
    fprintf(draft->strings, "%s%s%c", text, suffix, '\0');
    return (uint32_t)offset;
}

static bool is_definition(const ElfW(Sym) * symbol)
{
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL;
}

/*
 * Whether the name is one of malloc()'s family. A module may free what the C library has allocated,
 * so the process can have only one of each.
 */
static bool is_allocator(const char *name)
{
    static const char *const names[] = {
        "malloc",
        "calloc",
        "realloc",
        "reallocarray",
        "free",
        "memalign",
        "posix_memalign",
        "aligned_alloc",
        "valloc",
        "pvalloc",
        "malloc_usable_size",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

int relink_list_symbols(const struct image *image, struct hsearch_data *table, struct error *error)
{
    for (size_t i = 0; i < image->symbol_count; i++) {
        const ENTRY entry = { .key = (char *)image_string(image, image->symbols[i].st_name) };
        if (is_definition(&image->symbols[i]) && !is_allocator(entry.key) &&
            !hsearch_r(entry, ENTER, &(ENTRY *){ NULL }, table))
            return fail_memory(error);
    }
    return 0;
}

/* Returns the size of the list of needed versions, or 0 if the file does not hold it. */
static size_t measure_needed_versions(const struct image *image, uint64_t start)
{
    uint64_t end = start;
    for (uint64_t at = start, step = 1; step; at += step) {
        const ElfW(Verneed) *library = image_at(image, at, sizeof *library);
        if (!library)
            return 0;
        end = MAX(end, at + sizeof *library);
        for (uint64_t inner = at + library->vn_aux, next = 1; next; inner += next) {
            const ElfW(Vernaux) *version = image_at(image, inner, sizeof *version);
            if (!version)
                return 0;
            end = MAX(end, inner + sizeof *version);
            next = version->vna_next;
        }
        step = library->vn_next;
    }
    return image_at(image, start, end - start) ? end - start : 0;
}

/*
 * Copies the table of needed versions, with each library's name replaced by its path. The dynamic
 * loader matches those names against the libraries that it has loaded.
 */
static int rewrite_needed_versions(struct draft *draft, struct error *error)
{
    const struct image *image = draft->image;
    const uint64_t start = image_tag(image, DT_VERNEED);
    if (!start)
        return 0;
    const size_t size = draft->needed_versions_size = measure_needed_versions(image, start);
    if (!size)
        return fail(error, -ENOEXEC, "its table of symbol versions is damaged");
    const uint8_t *old = image_at(image, start, size);
    if (!(draft->needed_versions = malloc(size)))
        return fail_memory(error);
    memcpy(draft->needed_versions, old, size);

    for (size_t at = 0, step = 1; step; at += step) {
        const ElfW(Verneed) *library = (const void *)(old + at);
        bool is_copy = false;
        const char *path = draft->how->find_needed(draft->how->context,
                                                   image_string(image, library->vn_file), &is_copy);
        ((ElfW(Verneed) *)(void *)(draft->needed_versions + at))->vn_file =
            add_string(draft, path, "");
        for (size_t inner = at + library->vn_aux, next = 1; next; inner += next) {
            const ElfW(Vernaux) *version = (const void *)(old + inner);
            draft->is_outside_version[version->vna_other & VERSION_INDEX_MASK] = !is_copy;
            next = version->vna_next;
        }
        step = library->vn_next;
    }
    return 0;
}

/*
 * Binds an import to its redirect, if it has one. The import becomes a local symbol with an
 * absolute value, which the dynamic loader binds without a search.
 */
static void redirect_import(struct draft *draft, size_t index, const char *name)
{
    const struct redirect *redirect = draft->how->redirects;
    while (redirect && (!redirect->name || strcmp(redirect->name, name) != 0))
        redirect = redirect->name ? redirect + 1 : redirect->more;
    if (!redirect)
        return;
    ElfW(Sym) *symbol = &draft->symbols[index];
    symbol->st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
    symbol->st_shndx = SHN_ABS;
    symbol->st_value = (ElfW(Addr))redirect->function;
    draft->versions[index] = VER_NDX_LOCAL;
}

static void rewrite_symbol(struct draft *draft, size_t index)
{
    ElfW(Sym) *symbol = &draft->symbols[index];
    const ENTRY entry = { .key = (char *)image_string(draft->image, symbol->st_name) };
    /* g++ marks inline variables as unique in the process, so all would use the first module's. */
    if (ELF64_ST_BIND(symbol->st_info) == STB_GNU_UNIQUE)
        symbol->st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol->st_info));

    if (draft->is_outside_version[draft->versions[index] & VERSION_INDEX_MASK] ||
        !hsearch_r(entry, FIND, &(ENTRY *){ NULL }, draft->how->own_symbols)) {
        if (symbol->st_shndx == SHN_UNDEF)
            redirect_import(draft, index, entry.key);
        return;
    }
    /* Rename the symbol that relocations use. A duplicate keeps the old name, for dlsym(). */
    if (is_definition(symbol)) {
        draft->versions[draft->symbol_count] = draft->versions[index];
        draft->symbols[draft->symbol_count++] = *symbol;
    }
    symbol->st_name = add_string(draft, entry.key, OWN_SUFFIX);
}

static int rewrite_symbols(struct draft *draft, struct error *error)
{
    const struct image *image = draft->image;
    const size_t count = draft->symbol_count = image->symbol_count;
    draft->symbols = calloc(2 * count, sizeof *draft->symbols);
    draft->versions = calloc(2 * count, sizeof *draft->versions);
    if (!draft->symbols || !draft->versions)
        return fail_memory(error);
    memcpy(draft->symbols, image->symbols, count * sizeof *draft->symbols);
    if (image->versions)
        memcpy(draft->versions, image->versions, count * sizeof *draft->versions);
    for (size_t i = 1; i < count; i++) {
        if (draft->symbols[i].st_name >= image->strings_size)
            return fail(error, -ENOEXEC, "its table of symbols is damaged");
        rewrite_symbol(draft, i);
    }
    return 0;
}

static int rewrite_entry(struct draft *draft, ElfW(Dyn) * entry, struct error *error)
{
    const struct relinking *how = draft->how;
    const char *text = image_string(draft->image, entry->d_un.d_val);
    switch (entry->d_tag) {
    case DT_NEEDED:
        entry->d_un.d_val =
            add_string(draft, how->find_needed(how->context, text, &(bool){ 0 }), "");
        break;
    case DT_SONAME:
        entry->d_un.d_val = add_string(draft, how->path, "");
        break;
    case DT_RPATH:
    case DT_RUNPATH: { /* The copy's own calls of dlopen() search these folders. */
        CLEANUP(freep) char *folders = library_expand_origin(text, how->origin);
        if (!folders)
            return fail_memory(error);
        entry->d_un.d_val = add_string(draft, folders, "");
        break;
    }
    case DT_INIT:
    case DT_INIT_ARRAY:
        entry->d_tag = DT_DROPPED;
        break;
    case DT_FINI:
    case DT_FINI_ARRAY:
        entry->d_tag = how->keeps_destructors ? entry->d_tag : DT_DROPPED;
        break;
    case DT_GNU_HASH:
        entry->d_tag = DT_HASH;
        break;
    default:
        break;
    }
    return 0;
}

static int rewrite_dynamic(struct draft *draft, struct error *error)
{
    const size_t count = draft->image->dynamic_count;
    if (!(draft->dynamic = calloc(count, sizeof *draft->dynamic)))
        return fail_memory(error);
    int r = 0;
    for (size_t i = 0; r == 0 && i < count; i++) {
        draft->dynamic[i] = draft->image->dynamic[i];
        r = rewrite_entry(draft, &draft->dynamic[i], error);
    }
    return r;
}

/* The hash function of the System V ABI. */
static uint32_t hash_name(const char *name)
{
    uint32_t hash = 0;
    for (; *name; name++) {
        hash = (hash << 4) + (unsigned char)*name;
        hash ^= hash >> 24 & 0xf0;
    }
    return hash & 0x0fffffff;
}

/*
 * Fills a System V hash table. It has two counts, then as many buckets as there are symbols, and
 * then a chain link for each symbol.
 */
static void fill_hash_table(Elf_Symndx *table, const struct draft *draft)
{
    const size_t count = draft->symbol_count;
    Elf_Symndx *buckets = table + 2, *links = buckets + count;
    table[0] = table[1] = (Elf_Symndx)count;
    for (size_t i = count; --i;) {
        if (!is_definition(&draft->symbols[i]))
            continue;
        Elf_Symndx *bucket =
            &buckets[hash_name(draft->string_bytes + draft->symbols[i].st_name) % count];
        links[i] = *bucket;
        *bucket = (Elf_Symndx)i;
    }
}

/*
 * Returns where the new segment goes, past both the file and its loaded segments. The value is both
 * its file offset and its address, so that its program headers are found by either.
 */
static uint64_t find_room(const struct image *image, uint64_t page)
{
    uint64_t end = image->size;
    for (size_t i = 0; i < image->header->e_phnum; i++)
        if (image->segments[i].p_type == PT_LOAD)
            end = MAX(end, image->segments[i].p_vaddr + image->segments[i].p_memsz);
    return divide_up(end, page) * page;
}

static void fill_segments(ElfW(Phdr) * segments, const struct image *image, uint64_t start,
                          uint64_t size)
{
    const size_t count = image->header->e_phnum;
    memcpy(segments, image->segments, count * sizeof *segments);
    segments[count] = (ElfW(Phdr)){ .p_type = PT_LOAD,
                                    .p_flags = PF_R,
                                    .p_offset = start,
                                    .p_vaddr = start,
                                    .p_paddr = start,
                                    .p_filesz = size,
                                    .p_memsz = size,
                                    .p_align = (uint64_t)sysconf(_SC_PAGESIZE) };
    for (size_t i = 0; i < count; i++)
        /* Without PT_PHDR, the dynamic loader finds the program headers through the ELF header. */
        if (segments[i].p_type == PT_PHDR)
            segments[i].p_type = PT_NULL;
}

static void set_tag(struct draft *draft, int64_t tag, uint64_t value)
{
    for (size_t i = 0; i < draft->image->dynamic_count; i++)
        if (draft->dynamic[i].d_tag == tag)
            draft->dynamic[i].d_un.d_val = value;
}

/* A part of the copy's file. `tag` is that of the dynamic entry that points to it, or DT_NULL. */
struct part {
    int64_t tag;
    const void *data;
    size_t size;
    uint64_t offset;
};

static int write_copy(struct draft *draft, int fd, struct error *error)
{
    const struct image *image = draft->image;
    const size_t count = draft->symbol_count;
    ElfW(Ehdr) header = *image->header;
    header.e_phoff = find_room(image, (uint64_t)sysconf(_SC_PAGESIZE));
    header.e_phnum++;
    CLEANUP(freep) ElfW(Phdr) *segments = calloc(image->header->e_phnum + 1U, sizeof *segments);
    CLEANUP(freep) Elf_Symndx *hash_table = calloc(2 + 2 * count, sizeof *hash_table);
    if (!segments || !hash_table || ferror(draft->strings) || fflush(draft->strings) != 0)
        return fail_memory(error);
    fill_hash_table(hash_table, draft);

    enum {
        FIRST_NEW_PART = 3
    };
    struct part parts[] = {
        { DT_NULL, image->data, image->size, 0 },
        { DT_NULL, &header, sizeof header, 0 },
        { DT_NULL, draft->dynamic, image->dynamic_count * sizeof *draft->dynamic,
          image_segment(image, PT_DYNAMIC)->p_offset },
        { DT_NULL, segments, header.e_phnum * sizeof *segments, 0 },
        { DT_HASH, hash_table, (2 + 2 * count) * sizeof *hash_table, 0 },
        { DT_VERSYM, draft->versions, count * sizeof *draft->versions, 0 },
        { DT_VERNEED, draft->needed_versions, draft->needed_versions_size, 0 },
        { DT_SYMTAB, draft->symbols, count * sizeof *draft->symbols, 0 },
        { DT_STRTAB, draft->string_bytes, draft->strings_size, 0 },
    };
    uint64_t end = header.e_phoff;
    for (struct part *part = parts + FIRST_NEW_PART; part < parts + COUNT_OF(parts); part++) {
        set_tag(draft, part->tag, part->offset = end);
        end += divide_up(part->size, 8) * 8;
    }
    set_tag(draft, DT_STRSZ, draft->strings_size);
    fill_segments(segments, image, header.e_phoff, end - header.e_phoff);

    int r = memfd_seal_size(fd, end, error);
    for (size_t i = 0; r == 0 && i < COUNT_OF(parts); i++)
        r = memfd_write(fd, parts[i].offset, parts[i].data, parts[i].size, error);
    return r;
}

int relink(const struct image *image, const struct relinking *how, int fd, struct error *error)
{
    CLEANUP(draft_freep) struct draft *draft = calloc(1, sizeof *draft);
    if (!draft || !(draft->strings = open_memstream(&draft->string_bytes, &draft->strings_size)))
        return fail_memory(error);
    draft->image = image;
    draft->how = how;
    fwrite(image->strings, 1, image->strings_size, draft->strings);

    int r = rewrite_needed_versions(draft, error);
    if (r == 0)
        r = rewrite_symbols(draft, error);
    if (r == 0)
        r = rewrite_dynamic(draft, error);
    return r < 0 ? r : write_copy(draft, fd, error);
}
