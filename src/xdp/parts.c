/* SPDX-License-Identifier: MIT */
#include "xdp/parts.h"

#include "layout.h"
#include "pipeline.skel.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum {
    MAX_MAPS = 64, /* that the kernel lets one program use */
    MAX_CONSTANTS_SIZE = 4096,
};

_Static_assert(offsetof(struct pillion_bpf__rodata, layout_version) == 0,
               "where all versions look");
_Static_assert((int)PART_COUNT <= (int)PIPELINE_MAX_DESCRIPTORS, "all parts can be lent");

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
    uint32_t map_ids[MAX_MAPS];
};

static bool is_the_program(int descriptor, struct attached *attached)
{
    struct bpf_prog_info info;
    uint32_t map_ids[MAX_MAPS] = {0};

    memset(&info, 0, sizeof(info));
    info.nr_map_ids = MAX_MAPS;
    info.map_ids = (uintptr_t)map_ids;
    if (!get_info(descriptor, &info, sizeof(info)) || info.id != attached->program_id ||
        strcmp(info.name, "pillion") != 0)
        return false;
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

static enum part which_of_its_maps(int descriptor, const struct attached *attached)
{
    struct bpf_map_info info;
    bool is_used = false;

    memset(&info, 0, sizeof(info));
    if (!get_info(descriptor, &info, sizeof(info)))
        return PART_COUNT;
    for (int i = 0; i < MAX_MAPS; i++)
        is_used |= attached->map_ids[i] == info.id;
    if (!is_used)
        return PART_COUNT;
    /* libbpf puts the object's name before this one. */
    if (strstr(info.name, ".rodata"))
        return info.value_size <= MAX_CONSTANTS_SIZE ? PART_CONSTANTS : PART_COUNT;
    enum part part = PART_STEERING;
    while (part < PART_COUNT && strcmp(info.name, map_names[part]) != 0)
        part++;
    return part;
}

static int read_constants(struct parts *parts)
{
    const uint32_t only = 0;
    union {
        struct pillion_bpf__rodata known;
        char any[MAX_CONSTANTS_SIZE];
    } constants = {0};

    if (bpf_map_lookup_elem(parts->descriptors[PART_CONSTANTS], &only, &constants) != 0)
        return -EBADF;
    parts->layout_version = constants.known.layout_version;
    if (parts->layout_version != LAYOUT_VERSION)
        return -EPROTO;
    parts->drops_udp = constants.known.drop_udp;
    parts->multi_buffer = constants.known.multi_buffer;
    return 0;
}

static void keep(struct parts *parts, enum part part, int descriptor)
{
    if (part < PART_COUNT && parts->descriptors[part] < 0)
        parts->descriptors[part] = descriptor;
    else
        close(descriptor);
}

int parts_adopt(struct parts *parts, const int *descriptors, unsigned count, int ifindex,
                uint32_t program_id)
{
    struct attached attached = {.ifindex = ifindex, .program_id = program_id};
    int program = -1;
    bool has_stray_link = false;

    parts_init(parts);
    parts->program_id = program_id;
    for (unsigned i = 0; i < count && program < 0; i++)
        if (kind_of(descriptors[i]) == KIND_PROGRAM && is_the_program(descriptors[i], &attached))
            program = descriptors[i];
    for (unsigned i = 0; i < count; i++) {
        const enum kind kind = kind_of(descriptors[i]);
        enum part part = descriptors[i] == program ? PART_PROGRAM : PART_COUNT;
        if (kind == KIND_MAP)
            part = which_of_its_maps(descriptors[i], &attached);
        else if (kind == KIND_LINK && is_its_link(descriptors[i], &attached))
            part = PART_LINK;
        else if (kind == KIND_LINK)
            has_stray_link = true;
        keep(parts, part, descriptors[i]);
    }

    int error = has_stray_link ? -EBADF : read_constants(parts);
    for (int part = PART_PROGRAM; part < PART_COUNT && !error; part++)
        if (parts->descriptors[part] < 0)
            error = -EBADF;
    if (error)
        parts_close(parts);
    return error;
}
