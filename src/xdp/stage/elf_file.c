/* SPDX-License-Identifier: MIT */
#include "xdp/stage/elf_file.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    OUR_BYTE_ORDER = __BYTE_ORDER == __LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB,
    ALIGNMENT = 8,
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

/* libbpf's linker writes wherever a relocation of code says. */
static bool has_sound_places(const struct elf_file *file, const Elf64_Shdr *relocations)
{
    if (relocations->sh_info >= file->section_count)
        return false;
    for (size_t i = 0; i < relocations->sh_size / sizeof(Elf64_Rel); i++) {
        Elf64_Rel relocation;
        memcpy(&relocation, file->bytes + relocations->sh_offset + i * sizeof(relocation),
               sizeof(relocation));
        if (relocation.r_offset >= file->sections[relocations->sh_info].sh_size)
            return false;
    }
    return true;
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
        if (section->sh_type == SHT_REL && !has_sound_places(file, section))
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
    for (unsigned i = 0; i < file->section_count; i++)
        is_sound &= file->sections[i].sh_name < file->names_size;
    for (unsigned i = 0; i < file->symbol_count; i++) {
        const Elf64_Sym *symbol = &file->symbols[i];
        is_sound &= symbol->st_name < file->names_size &&
                    (symbol->st_shndx < file->section_count || symbol->st_shndx == SHN_ABS);
    }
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
