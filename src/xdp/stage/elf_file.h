/* SPDX-License-Identifier: MIT */
/* Reads a BPF object, and edits its names and sections. What changes is added at its end. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

struct elf_file {
    char *bytes;
    size_t size;
    Elf64_Shdr *sections;
    unsigned section_count;
    Elf64_Sym *symbols;
    unsigned symbol_count;
    char *names; /* of both */
    size_t names_size;
    unsigned symbol_section;
    unsigned name_section;
};

/*
 * Works on a copy. Afterwards all names, contents, symbols and relocations are within bounds.
 * -ENOEXEC if it is no ELF file for this machine's BPF, and -EBADMSG if it is damaged. Close it
 * also after a failure.
 */
int elf_file_open(struct elf_file *file, const void *bytes, size_t size);
void elf_file_close(struct elf_file *file);

/* The first with that name, or NULL. */
Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name);

Elf64_Rel elf_file_relocation(const struct elf_file *file, const Elf64_Shdr *section, size_t index);

/* These give false without memory. `name` is a section's or a symbol's field. */
bool elf_file_rename(struct elf_file *file, Elf64_Word *name, const char *prefix, const char *rest);
/* Gives the section new contents, which are zeros if `bytes` is NULL. */
bool elf_file_fill(struct elf_file *file, Elf64_Shdr *section, const void *bytes, size_t size);
/* Brings `bytes` and `size` up to date with the changes. */
bool elf_file_finish(struct elf_file *file);
