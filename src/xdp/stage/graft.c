/* SPDX-License-Identifier: MIT */
#include "xdp/stage/graft.h"

#include "xdp/stage/object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static uint32_t pieces_in(const struct stage_about *about)
{
    return (about->size + STAGE_PIECE_SIZE - 1) / STAGE_PIECE_SIZE;
}

/* The name is printed and saved by others, so it is made plain text here, once. */
static void set_name(struct stage_about *about, const char *path)
{
    const char *slash = strrchr(path, '/');

    snprintf(about->name, sizeof(about->name), "%s", slash && slash[1] ? slash + 1 : path);
    for (char *at = about->name; *at; at++)
        if ((unsigned char)*at < ' ' || (unsigned char)*at > '~')
            *at = '?';
}

static void describe_new(struct graft *graft, const struct stage_about *old, const void *old_bytes)
{
    const struct stage_source *source = graft->source;
    struct stage_about *about = &graft->about;

    about->size = source->size > STAGE_MAX_SIZE ? STAGE_MAX_SIZE + 1 : source->size;
    about->owner = user_stage_owner_id(source->owner);
    about->owner_pid = about->owner ? getpid() : 0;
    set_name(about, source->name);
    /* What a dead program wrote into its maps must not come back to life. */
    graft->keeps_maps = old_bytes && old->owner == about->owner;
    /* In another file, variables may lie elsewhere or start with other values. */
    graft->keeps_variables = graft->keeps_maps && old->size == source->size &&
                             memcmp(old_bytes, source->bytes, source->size) == 0;
}

static int link_in(struct graft *graft, const void *stage, const void *pipeline, size_t size,
                   char message[PIPELINE_MESSAGE_SIZE])
{
    struct stage_object object;
    int error = stage_object_open(&object, stage, &graft->about, message);

    if (!error && !stage_object_isolate(&object))
        error = -ENOMEM;
    if (!error)
        error = stage_object_link(&object, pipeline, size, &graft->linked, &graft->linked_size);
    stage_object_close(&object);
    return error;
}

int graft_link(struct graft *graft, struct recipe *recipe, const struct parts *running,
               const void *pipeline, size_t size, char message[PIPELINE_MESSAGE_SIZE])
{
    struct stage_about old = {0};
    void *old_bytes = NULL;

    *graft = (struct graft){.source = recipe->new_stage, .running = running};
    if (!(recipe->stages & STAGE_USER))
        return 0;
    int error = running ? user_stage_about(running, &old) : -ENOENT;
    if (!error)
        error = user_stage_bytes(running, &old, &old_bytes);
    if (error && error != -ENOENT)
        return error;

    error = 0;
    if (graft->source) {
        describe_new(graft, &old, old_bytes);
        recipe_add_fresh(recipe, "stage_about", 1);
        recipe_add_fresh(recipe, "stage_object", pieces_in(&graft->about));
        recipe_add_fresh(recipe, "stage_owner", OWNER_SLOTS);
        error = link_in(graft, graft->source->bytes, pipeline, size, message);
    } else if (old_bytes) {
        graft->about = old;
        graft->keeps_maps = graft->keeps_variables = true;
        error = link_in(graft, old_bytes, pipeline, size, message);
    }
    free(old_bytes);
    return error;
}

static bool has_same_shape(const struct bpf_map *map, int running)
{
    struct bpf_map_info info;
    uint32_t size = sizeof(info);
    const uint32_t entries = bpf_map__max_entries(map);

    memset(&info, 0, sizeof(info));
    if (bpf_obj_get_info_by_fd(running, &info, &size) != 0 || info.type != bpf_map__type(map))
        return false;
    /* The kernel adds this flag by itself, and libbpf fills in a count of 0. */
    if (info.type == BPF_MAP_TYPE_DEVMAP || info.type == BPF_MAP_TYPE_DEVMAP_HASH)
        info.map_flags &= ~BPF_F_RDONLY_PROG;
    return info.key_size == bpf_map__key_size(map) && info.value_size == bpf_map__value_size(map) &&
           info.map_flags == bpf_map__map_flags(map) && (!entries || entries == info.max_entries);
}

int graft_keep_maps(const struct graft *graft, struct bpf_object *object)
{
    int error = 0;

    for (unsigned i = 0; graft->keeps_maps && i < graft->about.map_count && !error; i++) {
        const char *name = graft->about.maps[i];
        char alias[STAGE_ALIAS_SIZE];
        struct bpf_map *map = bpf_object__find_map_by_name(object, stage_alias(name, alias));
        const int kept = user_stage_map(graft->running, name);
        if (map && kept >= 0 &&
            (graft->keeps_variables || (!stage_is_data(name) && has_same_shape(map, kept))))
            error = bpf_map__reuse_fd(map, kept);
    }
    return error;
}

static int store_file(int map, const char *bytes, const struct stage_about *about)
{
    int error = 0;

    for (uint32_t i = 0; i < pieces_in(about) && !error; i++) {
        char piece[STAGE_PIECE_SIZE] = {0};
        const size_t start = (size_t)i * STAGE_PIECE_SIZE;
        const size_t left = about->size - start;
        memcpy(piece, bytes + start, left < sizeof(piece) ? left : sizeof(piece));
        error = bpf_map_update_elem(map, &i, piece, BPF_ANY);
    }
    return error;
}

int graft_store(const struct graft *graft, const struct parts *loaded)
{
    if (!graft->source)
        return 0;
    const int about = parts_map(loaded, "stage_about");
    const int file = parts_map(loaded, "stage_object");
    const uint32_t only = 0;

    int error = store_file(file, graft->source->bytes, &graft->about);
    if (!error)
        error = bpf_map_update_elem(about, &only, &graft->about, BPF_ANY);
    for (uint32_t slot = 0; graft->about.owner && slot < OWNER_SLOTS && !error; slot++)
        error = bpf_map_update_elem(parts_map(loaded, "stage_owner"), &slot, &graft->source->owner,
                                    BPF_ANY);
    /* Root links what these hold, so a user who may edit maps must not edit them. */
    if (!error)
        error = bpf_map_freeze(file);
    return error ? error : bpf_map_freeze(about);
}

void graft_close(struct graft *graft)
{
    free(graft->linked);
    graft->linked = NULL;
}
