/* SPDX-License-Identifier: MIT */
#include "xdp/shape.h"

#include "xdp/load.h"
#include "xdp/quiet.h"
#include "xdp/stage/object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

/* The maps of the optional stages are sized when they are made. */
static bool is_as_built(const struct bpf_map *built, const struct bpf_map_info *running,
                        bool has_fixed_size)
{
    return running->type == bpf_map__type(built) && running->key_size == bpf_map__key_size(built) &&
           running->value_size == bpf_map__value_size(built) &&
           (!has_fixed_size || running->max_entries == bpf_map__max_entries(built));
}

static bool fits(const struct bpf_object *object, struct parts *parts, int map, bool has_fixed_size,
                 bool may_be_unknown)
{
    struct bpf_map_info info;
    uint32_t size = sizeof(info);

    memset(&info, 0, sizeof(info));
    /* Neither a section, whose name has a dot, nor a map of the user's stage is ours to know. */
    if (bpf_obj_get_info_by_fd(map, &info, &size) != 0 || strchr(info.name, '.') ||
        stage_is_alias(info.name))
        return true;
    const struct bpf_map *built = bpf_object__next_map(object, NULL);
    while (built && strncmp(bpf_map__name(built), info.name, sizeof(info.name) - 1) != 0)
        built = bpf_object__next_map(object, built);
    if (built ? is_as_built(built, &info, has_fixed_size) : may_be_unknown)
        return true;
    memcpy(parts->strange_map, info.name, sizeof(parts->strange_map));
    return false;
}

static int check_maps(struct parts *parts, bool may_be_unknown)
{
    size_t size;
    const void *bytes = load_embedded_object(&size);

    quiet_begin();
    struct bpf_object *object = bpf_object__open_mem(bytes, size, NULL);
    quiet_end();
    if (!object)
        return -ENOMEM;

    bool all_fit = true;
    for (enum part part = PART_STEERING; part < PART_COUNT && all_fit; part++)
        if (parts->descriptors[part] >= 0)
            all_fit = fits(object, parts, parts->descriptors[part], true, false);
    for (unsigned i = 0; i < parts->other_count && all_fit; i++)
        all_fit = fits(object, parts, parts->others[i].descriptor, false, may_be_unknown);
    bpf_object__close(object);
    return all_fit ? 0 : -EPROTO;
}

int shape_check_known(struct parts *parts)
{
    return check_maps(parts, true);
}

int shape_check_all(struct parts *parts)
{
    uint32_t unknown = parts->stages;

#define X(stage, bit, maps) unknown &= ~STAGE_##stage;
    PIPELINE_STAGES(X)
#undef X
    return unknown ? -EPROTO : check_maps(parts, false);
}
