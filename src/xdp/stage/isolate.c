/* SPDX-License-Identifier: MIT */
/*
 * The linker joins symbols and sections that have the same name. So the user's get names that the
 * pipeline never uses, both in ELF and in BTF. Each section of data stays a map of its own, which
 * another build of the pipeline can take over as it is.
 */
#include "xdp/stage/object.h"

#include "pillion_stage.h"

#include <bpf/btf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEXT_OF(name) #name
#define EXPANDED_TEXT_OF(name) TEXT_OF(name)

/* FNV-1a, folded to 16 bits. */
static unsigned short_hash(const char *name)
{
    uint32_t hash = 2166136261U;

    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 16777619U;
    return (hash ^ hash >> 16) & 0xffff;
}

/* Every build must give the same one, or it would not find a running stage's maps. */
const char *stage_alias(const char *name, char alias[STAGE_ALIAS_SIZE])
{
    const unsigned hash = short_hash(name);

    if (name[0] != '.')
        snprintf(alias, STAGE_ALIAS_SIZE, "stage_%04x_%.4s", hash, name);
    else if (strncmp(name, ".rodata", strlen(".rodata")) == 0)
        snprintf(alias, STAGE_ALIAS_SIZE, ".rodata.stg%04x", hash);
    else
        snprintf(alias, STAGE_ALIAS_SIZE, ".data.stage%04x", hash);
    return alias;
}

/* So the pipeline's own maps must not be named like this. */
bool stage_is_alias(const char *map)
{
    const char *hash = map + strlen("stage_");
    return strncmp(map, "stage_", strlen("stage_")) == 0 && strspn(hash, "0123456789abcdef") == 4 &&
           hash[4] == '_';
}

static bool rename_type(struct btf *btf, const char *old, uint32_t kind, const char *name)
{
    const int offset = btf__add_str(btf, name);

    for (uint32_t id = 1; offset >= 0 && id < btf__type_cnt(btf); id++) {
        struct btf_type *type = (struct btf_type *)btf__type_by_id(btf, id);
        if (btf_kind(type) == kind && strcmp(btf__name_by_offset(btf, type->name_off), old) == 0)
            type->name_off = offset;
    }
    return offset >= 0;
}

static bool rename_symbol(struct stage_object *object, Elf64_Sym *symbol)
{
    struct elf_file *file = &object->file;
    const char *old = file->names + symbol->st_name;
    const char *section = file->names + file->sections[symbol->st_shndx].sh_name;
    const uint32_t kind = ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ? BTF_KIND_FUNC : BTF_KIND_VAR;
    char alias[STAGE_ALIAS_SIZE];
    char *name = NULL;

    /* A stage of an earlier version reads the start of today's struct pillion_packet. */
    if (symbol == object->entry)
        name = strdup(EXPANDED_TEXT_OF(PILLION_STAGE_ENTRY));
    else if (strcmp(section, ".maps") == 0)
        name = strdup(stage_alias(old, alias));
    else if (asprintf(&name, "stage__%s", old) < 0)
        return false;

    const bool is_done = name && rename_type(object->btf, old, kind, name) &&
                         elf_file_rename(file, &symbol->st_name, "", name);
    free(name);
    return is_done;
}

static bool rename_section(struct stage_object *object, unsigned index, const char *name)
{
    struct elf_file *file = &object->file;
    Elf64_Word *old = &file->sections[index].sh_name;

    for (unsigned i = 0; i < file->section_count; i++)
        if (file->sections[i].sh_type == SHT_REL && file->sections[i].sh_info == index &&
            !elf_file_rename(file, &file->sections[i].sh_name, ".rel", name))
            return false;
    return rename_type(object->btf, file->names + *old, BTF_KIND_DATASEC, name) &&
           elf_file_rename(file, old, "", name);
}

static bool isolate_section(struct stage_object *object, unsigned index)
{
    Elf64_Shdr *section = &object->file.sections[index];
    const char *name = object->file.names + section->sh_name;
    char alias[STAGE_ALIAS_SIZE];

    /* The linker wants both licences to be spelt alike, and skips what looks like DWARF. */
    if (strcmp(name, "license") == 0)
        return rename_section(object, index, ".debug_license");
    if (!stage_is_data(name))
        return true;
    /* libbpf 1.1 knows only one section of zeros. */
    if (section->sh_type == SHT_NOBITS) {
        section->sh_type = SHT_PROGBITS;
        if (!elf_file_fill(&object->file, section, NULL, section->sh_size))
            return false;
    }
    return rename_section(object, index, stage_alias(name, alias));
}

bool stage_object_isolate(struct stage_object *object)
{
    struct elf_file *file = &object->file;

    for (unsigned i = 0; i < file->symbol_count; i++) {
        Elf64_Sym *symbol = &file->symbols[i];
        if (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL && symbol->st_shndx != SHN_UNDEF &&
            symbol->st_shndx != SHN_ABS && !rename_symbol(object, symbol))
            return false;
    }
    for (unsigned i = 0; i < file->section_count; i++)
        if (!isolate_section(object, i))
            return false;

    uint32_t size;
    const void *types = btf__raw_data(object->btf, &size);
    return types && elf_file_fill(file, elf_file_section(file, ".BTF"), types, size) &&
           elf_file_finish(file);
}
