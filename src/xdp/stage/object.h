/* SPDX-License-Identifier: MIT */
/* Checks the user's BPF object, and links it with the pipeline's. Call these while quiet. */
#pragma once

#include "stage_layout.h"
#include "xdp/pipeline.h"
#include "xdp/stage/elf_file.h"

struct btf;

struct stage_object {
    struct elf_file file;
    struct btf *btf;
    Elf64_Sym *entry;
    struct stage_about *about;
    char *message;
};

/*
 * check.c. Fills in the version and the maps of `about`. If it is no stage, -ENOEXEC or -EFBIG
 * with the cause and cure in `message`. Close it also after a failure.
 */
int stage_object_open(struct stage_object *object, const void *bytes, struct stage_about *about,
                      char message[PIPELINE_MESSAGE_SIZE]);
void stage_object_close(struct stage_object *object);

/* Whether libbpf makes a map of the section with that name. */
bool stage_is_data(const char *section);

/* types.c. Whether all that the types and .BTF.ext refer to is there. */
bool stage_has_sound_types(const struct btf *btf, const void *extension, size_t size);

/* stack_use.c. Of the deepest chain of calls, or -ENOMEM. Counting stops above STAGE_MAX_STACK. */
int stage_stack_use(const struct elf_file *file, const Elf64_Sym *entry);

/* isolate.c. Renames all that the linker could mix up with the pipeline's. False without memory. */
bool stage_object_isolate(struct stage_object *object);

enum {
    STAGE_ALIAS_SIZE = 16
};

/* What the map, or section of data, that the user calls `name` is called from then on. */
const char *stage_alias(const char *name, char alias[STAGE_ALIAS_SIZE]);
bool stage_is_alias(const char *map);

/* link.c. The caller frees `*linked`. */
int stage_object_link(const struct stage_object *object, const void *pipeline, size_t pipeline_size,
                      void **linked, size_t *linked_size);
