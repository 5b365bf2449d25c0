/* SPDX-License-Identifier: MIT */
#include "xdp/stage/elf_file.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    OUR_BYTE_ORDER = __BYTE_ORDER == __LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB,
    ALIGNMENT = 8,
    LLVM_SECTION_TYPES = 0x6fff4c00, /* and the 255 after it */
};

static bool is_within(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    return offset <= file->size && size <= file->size - offset;
}

static void *copy_of(const void *bytes, size_t size)
{
    void *copy = malloc(size);
    return copy ? memcpy(copy, bytes, size) : NULL;
}

Elf64_Rel elf_file_relocation(const struct elf_file *file, const Elf64_Shdr *section, size_t index)
{
    Elf64_Rel relocation;

    memcpy(&relocation, file->bytes + section->sh_offset + index * sizeof(relocation),
           sizeof(relocation));
    return relocation;
}

/* libbpf's linker reads and writes wherever a relocation says. */
static bool has_sound_relocations(const struct elf_file *file, const Elf64_Shdr *section)
{
    if (section->sh_info >= file->section_count || section->sh_link != file->symbol_section)
        return false;
    for (size_t i = 0; i < section->sh_size / sizeof(Elf64_Rel); i++) {
        const Elf64_Rel relocation = elf_file_relocation(file, section, i);
        if (relocation.r_offset >= file->sections[section->sh_info].sh_size ||
            ELF64_R_SYM(relocation.r_info) >= file->symbol_count)
            return false;
    }
    return true;
}

static bool is_sound_symbol(const struct elf_file *file, const Elf64_Sym *symbol)
{
    if (symbol->st_name >= file->names_size)
        return false;
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return true;
    if (symbol->st_shndx >= file->section_count)
        return false;
    const Elf64_Shdr *section = &file->sections[symbol->st_shndx];
    const bool may_be_zeros = ELF64_ST_TYPE(symbol->st_info) != STT_FUNC;
    return (section->sh_type == SHT_PROGBITS || (section->sh_type == SHT_NOBITS && may_be_zeros)) &&
           symbol->st_value <= section->sh_size;
}

/* libelf gives no contents for a table that ends within an entry, and the linker does not look. */
static bool is_whole(const Elf64_Shdr *section)
{
    switch (section->sh_type) {
    case SHT_REL:
        return section->sh_size % sizeof(Elf64_Rel) == 0;
    case SHT_SYMTAB:
        return section->sh_size % sizeof(Elf64_Sym) == 0;
    case SHT_NULL:
    case SHT_PROGBITS:
    case SHT_STRTAB:
    case SHT_NOBITS:
        return true;
    default:
        return (section->sh_type & ~0xffU) == LLVM_SECTION_TYPES;
    }
}

static int read_sections(struct elf_file *file, const Elf64_Ehdr *header)
{
    const size_t size = header->e_shnum * sizeof(Elf64_Shdr);

    if (header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shstrndx >= header->e_shnum ||
        !is_within(file, header->e_shoff, size))
        return -EBADMSG;
    file->sections = copy_of(file->bytes + header->e_shoff, size);
    if (!file->sections)
        return -ENOMEM;
    file->section_count = header->e_shnum;
    file->name_section = header->e_shstrndx;

    for (unsigned i = 0; i < file->section_count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        if (section->sh_type != SHT_NOBITS &&
            !is_within(file, section->sh_offset, section->sh_size))
            return -EBADMSG;
        if (!is_whole(section))
            return -EBADMSG;
        if (section->sh_type == SHT_SYMTAB)
            file->symbol_section = i;
    }
    return 0;
}

static int read_names(struct elf_file *file)
{
    const Elf64_Shdr *names = &file->sections[file->name_section];
    const Elf64_Shdr *symbols = &file->sections[file->symbol_section];

    /* clang and libbpf's linker both write one table for all names. */
    if (names->sh_type != SHT_STRTAB || names->sh_size == 0 || symbols->sh_type != SHT_SYMTAB ||
        symbols->sh_link != file->name_section || symbols->sh_size < sizeof(Elf64_Sym))
        return -EBADMSG;
    file->names = copy_of(file->bytes + names->sh_offset, names->sh_size);
    file->symbols = copy_of(file->bytes + symbols->sh_offset, symbols->sh_size);
    if (!file->names || !file->symbols)
        return -ENOMEM;
    file->names_size = names->sh_size;
    file->symbol_count = symbols->sh_size / sizeof(Elf64_Sym);

    bool is_sound = file->names[file->names_size - 1] == '\0';
    for (unsigned i = 0; i < file->section_count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        is_sound &= section->sh_name < file->names_size &&
                    (section->sh_type != SHT_REL || has_sound_relocations(file, section));
    }
    for (unsigned i = 0; i < file->symbol_count; i++)
        is_sound &= is_sound_symbol(file, &file->symbols[i]);
    return is_sound ? 0 : -EBADMSG;
}

int elf_file_open(struct elf_file *file, const void *bytes, size_t size)
{
    Elf64_Ehdr header;

    *file = (struct elf_file){.size = size};
    if (size < sizeof(header))
        return -ENOEXEC;
    memcpy(&header, bytes, sizeof(header));
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != OUR_BYTE_ORDER || header.e_type != ET_REL ||
        header.e_machine != EM_BPF)
        return -ENOEXEC;
    file->bytes = copy_of(bytes, size);
    const int error = file->bytes ? read_sections(file, &header) : -ENOMEM;
    return error ? error : read_names(file);
}

void elf_file_close(struct elf_file *file)
{
    free(file->bytes);
    free(file->sections);
    free(file->symbols);
    free(file->names);
    *file = (struct elf_file){0};
}

Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name)
{
    for (unsigned i = 0; i < file->section_count; i++)
        if (strcmp(file->names + file->sections[i].sh_name, name) == 0)
            return &file->sections[i];
    return NULL;
}

bool elf_file_rename(struct elf_file *file, Elf64_Word *name, const char *prefix, const char *rest)
{
    const size_t size = file->names_size + strlen(prefix) + strlen(rest) + 1;
    /* Not by realloc, since the new name may be made of old ones. */
    char *names = malloc(size);
    if (!names)
        return false;

    stpcpy(stpcpy(mempcpy(names, file->names, file->names_size), prefix), rest);
    free(file->names);
    *name = file->names_size;
    file->names = names;
    file->names_size = size;
    return true;
}

static bool append(struct elf_file *file, const void *bytes, size_t size, Elf64_Off *offset)
{
    const size_t start = (file->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    char *longer = realloc(file->bytes, start + size);
    if (!longer)
        return false;

    memset(longer + file->size, 0, start + size - file->size);
    if (bytes)
        memcpy(longer + start, bytes, size);
    file->bytes = longer;
    file->size = start + size;
    *offset = start;
    return true;
}

bool elf_file_fill(struct elf_file *file, Elf64_Shdr *section, const void *bytes, size_t size)
{
    section->sh_size = size;
    return append(file, bytes, size, &section->sh_offset);
}

bool elf_file_finish(struct elf_file *file)
{
    Elf64_Off table;

    if (!elf_file_fill(file, &file->sections[file->name_section], file->names, file->names_size) ||
        !elf_file_fill(file, &file->sections[file->symbol_section], file->symbols,
                       file->symbol_count * sizeof(Elf64_Sym)) ||
        !append(file, file->sections, file->section_count * sizeof(Elf64_Shdr), &table))
        return false;
    memcpy(file->bytes + offsetof(Elf64_Ehdr, e_shoff), &table, sizeof(table));
    return true;
}
