/* SPDX-License-Identifier: MIT */
#include "xdp/parts.h"

#include "layout.h"
#include "pipeline.skel.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

_Static_assert(offsetof(struct pillion_bpf__rodata, layout_version) == 0,
               "where all versions look");

static const char *const map_names[PART_COUNT] = {
    [PART_STEERING] = "steering", [PART_ENDPOINTS] = "endpoints", [PART_SOCKETS] = "sockets",
    [PART_RELAYS] = "relays",     [PART_COUNTERS] = "counters",
};

void parts_init(struct parts *parts)
{
    *parts = (struct parts){0};
    for (int part = 0; part < PART_COUNT; part++)
        parts->descriptors[part] = -1;
}

void parts_close(struct parts *parts)
{
    for (int part = 0; part < PART_COUNT; part++) {
        if (parts->descriptors[part] >= 0)
            close(parts->descriptors[part]);
        parts->descriptors[part] = -1;
    }
    while (parts->other_count > 0)
        close(parts->others[--parts->other_count].descriptor);
}

static enum part part_named(const char *name)
{
    /* libbpf puts the object's name before this one. */
    const char *section = strchr(name, '.');
    if (section && strcmp(section, ".rodata") == 0)
        return PART_CONSTANTS;
    enum part part = PART_STEERING;
    while (part < PART_COUNT && strcmp(name, map_names[part]) != 0)
        part++;
    return part;
}

int parts_map(const struct parts *parts, const char *name)
{
    const enum part part = part_named(name);
    const int absent = parts->is_restricted ? -EACCES : -ENOENT;
    if (part < PART_COUNT)
        return parts->descriptors[part] >= 0 ? parts->descriptors[part] : absent;
    /* The kernel keeps only the start of a long name. */
    for (unsigned i = 0; i < parts->other_count; i++)
        if (strncmp(parts->others[i].name, name, sizeof(parts->others[i].name) - 1) == 0)
            return parts->others[i].descriptor;
    return absent;
}

unsigned parts_list(const struct parts *parts, int descriptors[PIPELINE_MAX_DESCRIPTORS])
{
    unsigned count = 0;
    for (enum part part = 0; part < PART_COUNT; part++)
        if (parts->descriptors[part] >= 0)
            descriptors[count++] = parts->descriptors[part];
    for (unsigned i = 0; i < parts->other_count; i++)
        descriptors[count++] = parts->others[i].descriptor;
    return count;
}

enum kind {
    KIND_MAP,
    KIND_PROGRAM,
    KIND_LINK,
    KIND_OTHER,
};

/* Each kind has ids of its own, and what get_info answers does not tell the kind. */
static enum kind kind_of(int descriptor)
{
    char path[48];
    char target[32] = "";

    snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", descriptor);
    if (readlink(path, target, sizeof(target) - 1) < 0)
        return KIND_OTHER;
    if (strcmp(target, "anon_inode:bpf-map") == 0)
        return KIND_MAP;
    if (strcmp(target, "anon_inode:bpf-prog") == 0)
        return KIND_PROGRAM;
    /* A link that was created, and one that was opened by its id or a pin. */
    if (strcmp(target, "anon_inode:bpf_link") == 0 || strcmp(target, "anon_inode:bpf-link") == 0)
        return KIND_LINK;
    return KIND_OTHER;
}

static bool get_info(int descriptor, void *info, uint32_t size)
{
    return bpf_obj_get_info_by_fd(descriptor, info, &size) == 0;
}

struct attached {
    int ifindex;
    uint32_t program_id;
    bool is_extension;
    uint32_t map_ids[PIPELINE_MAX_MAPS];
};

static bool is_the_program(int descriptor, struct attached *attached)
{
    struct bpf_prog_info info;
    uint32_t map_ids[PIPELINE_MAX_MAPS] = {0};

    memset(&info, 0, sizeof(info));
    info.nr_map_ids = PIPELINE_MAX_MAPS;
    info.map_ids = (uintptr_t)map_ids;
    if (!get_info(descriptor, &info, sizeof(info)) || strcmp(info.name, "pillion") != 0)
        return false;
    const bool is_extension = info.type == BPF_PROG_TYPE_EXT;
    if (attached->program_id ? info.id != attached->program_id : !is_extension)
        return false;
    attached->program_id = info.id;
    attached->is_extension = is_extension;
    memcpy(attached->map_ids, map_ids, sizeof(map_ids));
    return true;
}

static bool is_its_link(int descriptor, const struct attached *attached)
{
    struct bpf_link_info info;

    memset(&info, 0, sizeof(info));
    return get_info(descriptor, &info, sizeof(info)) && info.type == BPF_LINK_TYPE_XDP &&
           info.prog_id == attached->program_id && info.xdp.ifindex == (uint32_t)attached->ifindex;
}

static int read_constants(struct parts *parts, bool is_extension)
{
    const int map = parts->descriptors[PART_CONSTANTS];
    const uint32_t only = 0;
    struct bpf_map_info info;

    memset(&info, 0, sizeof(info));
    if (!get_info(map, &info, sizeof(info)))
        return -EBADF;
    /* Other versions, and the user's stage, have constants that we do not know. */
    struct pillion_bpf__rodata *constants = calloc(1, info.value_size + sizeof(*constants));
    if (!constants)
        return -ENOMEM;
    int error = bpf_map_lookup_elem(map, &only, constants) == 0 ? 0 : -EBADF;
    parts->layout_version = constants->layout_version;
    parts->multi_buffer = constants->multi_buffer;
    parts->stages = constants->stages;
    if (is_extension)
        parts->placement = constants->needs_a_seat ? PLACED_IN_CHAIN_WHILE_USED : PLACED_IN_CHAIN;
    free(constants);
    return error || parts->layout_version == LAYOUT_VERSION ? error : -EPROTO;
}

static bool keep(struct parts *parts, enum part part, int descriptor)
{
    if (parts->descriptors[part] >= 0)
        return false;
    parts->descriptors[part] = descriptor;
    return true;
}

/* Strikes it off the program's list, so that none is kept twice. */
static bool keep_map(struct parts *parts, int descriptor, struct attached *attached)
{
    struct bpf_map_info info;
    int place = 0;

    memset(&info, 0, sizeof(info));
    if (!get_info(descriptor, &info, sizeof(info)))
        return false;
    while (place < PIPELINE_MAX_MAPS && attached->map_ids[place] != info.id)
        place++;
    if (place == PIPELINE_MAX_MAPS)
        return false;
    attached->map_ids[place] = 0;

    const enum part part = part_named(info.name);
    if (part < PART_COUNT)
        return keep(parts, part, descriptor);
    struct named_map *other = &parts->others[parts->other_count++];
    *other = (struct named_map){.id = info.id, .descriptor = descriptor};
    memcpy(other->name, info.name, sizeof(other->name));
    return true;
}

static bool is_whole(const struct parts *parts, const struct attached *attached)
{
    for (int part = PART_PROGRAM; part < PART_COUNT; part++)
        if (parts->descriptors[part] < 0)
            return false;
    for (int i = 0; i < PIPELINE_MAX_MAPS; i++)
        if (attached->map_ids[i])
            return false;
    return true;
}

static int finish(struct parts *parts, const struct attached *attached, bool is_sound)
{
    int error = is_sound ? read_constants(parts, attached->is_extension) : -EBADF;
    if (!error && !is_whole(parts, attached))
        error = -EBADF;
    if (error)
        parts_close(parts);
    return error;
}

int parts_from_own(struct parts *parts, int program, const int *maps, unsigned count)
{
    struct bpf_prog_info info;

    memset(&info, 0, sizeof(info));
    get_info(program, &info, sizeof(info));
    struct attached attached = {.program_id = info.id};
    parts_init(parts);
    parts->program_id = info.id;
    parts->descriptors[PART_PROGRAM] = program;
    const bool is_known = is_the_program(program, &attached);
    for (unsigned i = 0; i < count; i++)
        if (!keep_map(parts, maps[i], &attached))
            close(maps[i]);
    return finish(parts, &attached, is_known);
}

int parts_adopt(struct parts *parts, const int *descriptors, unsigned count, int ifindex,
                uint32_t program_id)
{
    struct attached attached = {.ifindex = ifindex, .program_id = program_id};
    int program = -1;
    bool has_stray_link = false;

    parts_init(parts);
    for (unsigned i = 0; i < count && program < 0; i++)
        if (kind_of(descriptors[i]) == KIND_PROGRAM && is_the_program(descriptors[i], &attached))
            program = descriptors[i];
    parts->program_id = attached.program_id;
    for (unsigned i = 0; i < count; i++) {
        const enum kind kind = kind_of(descriptors[i]);
        bool is_kept = descriptors[i] == program && keep(parts, PART_PROGRAM, program);
        if (kind == KIND_MAP)
            is_kept = keep_map(parts, descriptors[i], &attached);
        else if (kind == KIND_LINK && is_its_link(descriptors[i], &attached))
            is_kept = keep(parts, PART_LINK, descriptors[i]);
        else if (kind == KIND_LINK)
            has_stray_link = true;
        if (!is_kept)
            close(descriptors[i]);
    }

    return finish(parts, &attached, !has_stray_link);
}

static uint32_t map_id(int descriptor)
{
    struct bpf_map_info info;

    memset(&info, 0, sizeof(info));
    return get_info(descriptor, &info, sizeof(info)) ? info.id : 0;
}

int parts_from_pins(struct parts *parts, uint32_t program_id, const int *maps, unsigned count,
                    bool is_restricted)
{
    parts_init(parts);
    parts->program_id = program_id;
    parts->is_restricted = is_restricted;
    for (unsigned i = 0; i < count; i++)
        if (!keep_map(parts, maps[i], &(struct attached){.map_ids = {map_id(maps[i])}}))
            close(maps[i]);
    const int error = read_constants(parts, false);
    if (error)
        parts_close(parts);
    return error;
}

static void exchange(int *a, int *b)
{
    const int first = *a;
    *a = *b;
    *b = first;
}

bool parts_has_sockets_map(const struct parts *parts, int descriptor)
{
    return kind_of(descriptor) == KIND_MAP &&
           map_id(descriptor) == map_id(parts->descriptors[PART_SOCKETS]);
}

int parts_renew(struct parts *parts, struct parts *newer)
{
    if (map_id(parts->descriptors[PART_SOCKETS]) != map_id(newer->descriptors[PART_SOCKETS])) {
        parts_close(newer);
        return -EBADF;
    }
    exchange(&parts->descriptors[PART_PROGRAM], &newer->descriptors[PART_PROGRAM]);
    exchange(&parts->descriptors[PART_CONSTANTS], &newer->descriptors[PART_CONSTANTS]);
    for (unsigned i = 0; i < parts->other_count; i++) {
        for (unsigned j = 0; j < newer->other_count; j++)
            if (newer->others[j].id == parts->others[i].id)
                exchange(&newer->others[j].descriptor, &parts->others[i].descriptor);
        close(parts->others[i].descriptor);
    }
    memcpy(parts->others, newer->others, sizeof(parts->others));
    parts->other_count = newer->other_count;
    newer->other_count = 0;
    parts->program_id = newer->program_id;
    parts->stages = newer->stages;
    parts_close(newer);
    return 0;
}
