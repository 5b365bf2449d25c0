/* SPDX-License-Identifier: MIT */
#include "xdp/chain/dispatcher.h"

#include "dispatcher2.skel.h"
#include "dispatcher3.skel.h"
#include "xdp/quiet.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <xdp/prog_dispatcher.h>

void dispatcher_init(struct dispatcher *dispatcher)
{
    *dispatcher = (struct dispatcher){.program = -1};
    dispatcher->settings.slots.magic = DISPATCHER_MAGIC;
    dispatcher->settings.slots.version = XDP_DISPATCHER_VERSION > 2 ? 3 : 2;
    for (int slot = 0; slot < DISPATCHER_SLOTS; slot++)
        dispatcher->members[slot] = dispatcher->links[slot] = -1;
}

static void close_if_open(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

void dispatcher_close(struct dispatcher *dispatcher)
{
    for (int slot = 0; slot < DISPATCHER_SLOTS; slot++) {
        close_if_open(dispatcher->links[slot]);
        close_if_open(dispatcher->members[slot]);
    }
    close_if_open(dispatcher->program);
    dispatcher_init(dispatcher);
}

/* Zeros if the kernel does not answer. */
static struct bpf_prog_info info_of(int program, uint32_t *first_map)
{
    struct bpf_prog_info info;
    uint32_t size = sizeof(info);

    memset(&info, 0, sizeof(info));
    info.nr_map_ids = first_map != NULL;
    info.map_ids = (uintptr_t)first_map;
    if (bpf_obj_get_info_by_fd(program, &info, &size) != 0)
        memset(&info, 0, sizeof(info));
    return info;
}

uint32_t program_id_of(int descriptor)
{
    return info_of(descriptor, NULL).id;
}

static size_t size_of_version(unsigned version)
{
    if (version == 2)
        return sizeof(struct dispatcher_slots);
    return version == 3 ? sizeof(struct dispatcher_settings) : 0;
}

static int read_settings(int map, struct dispatcher_settings *settings)
{
    struct bpf_map_info info;
    uint32_t size = sizeof(info);
    const uint32_t only = 0;

    memset(&info, 0, sizeof(info));
    if (bpf_obj_get_info_by_fd(map, &info, &size) != 0 || info.type != BPF_MAP_TYPE_ARRAY ||
        info.value_size > sizeof(*settings) || bpf_map_lookup_elem(map, &only, settings) != 0)
        return -EPROTO;
    const struct dispatcher_slots *slots = &settings->slots;
    const bool is_known = slots->magic == DISPATCHER_MAGIC && slots->count <= DISPATCHER_SLOTS &&
                          info.value_size == size_of_version(slots->version);
    return is_known && !settings->is_device_bound ? 0 : -EPROTO;
}

int dispatcher_open(struct dispatcher *dispatcher, uint32_t id)
{
    uint32_t map_id = 0;

    dispatcher->id = id;
    dispatcher->program = bpf_prog_get_fd_by_id(id);
    if (dispatcher->program < 0)
        return dispatcher->program == -ENOENT ? -ESTALE : dispatcher->program;
    if (info_of(dispatcher->program, &map_id).nr_map_ids != 1)
        return -EPROTO;
    const int map = bpf_map_get_fd_by_id(map_id);
    if (map < 0)
        return map;
    const int error = read_settings(map, &dispatcher->settings);
    close(map);
    return error;
}

static int load_object(struct dispatcher *dispatcher, struct bpf_object *object)
{
    const struct dispatcher_slots *slots = &dispatcher->settings.slots;
    struct bpf_program *entry = bpf_object__find_program_by_name(object, "xdp_dispatcher");

    bpf_program__set_flags(entry, slots->multi_buffer ? BPF_F_XDP_HAS_FRAGS : 0);
    int error = bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"),
                                           &dispatcher->settings, size_of_version(slots->version));
    if (!error)
        error = bpf_object__load(object);
    if (error)
        return error;
    dispatcher->program = fcntl(bpf_program__fd(entry), F_DUPFD_CLOEXEC, 0);
    if (dispatcher->program < 0)
        return -errno;
    dispatcher->id = program_id_of(dispatcher->program);
    return 0;
}

int dispatcher_load(struct dispatcher *dispatcher)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "xdp_dispatcher");
    size_t size;
    const void *bytes = dispatcher->settings.slots.version == 2 ? dispatcher2_bpf__elf_bytes(&size)
                                                                : dispatcher3_bpf__elf_bytes(&size);

    quiet_begin();
    struct bpf_object *object = bpf_object__open_mem(bytes, size, &options);
    const int error = object ? load_object(dispatcher, object) : -errno;
    bpf_object__close(object);
    quiet_end();
    return error;
}

static int link_slot(struct dispatcher *dispatcher, const struct btf *types, int slot)
{
    char function[16];

    snprintf(function, sizeof(function), "prog%d", slot);
    const int type = btf__find_by_name_kind(types, function, BTF_KIND_FUNC);
    if (type < 0)
        return type;
    LIBBPF_OPTS(bpf_link_create_opts, options, .target_btf_id = (uint32_t)type);
    dispatcher->links[slot] =
        bpf_link_create(dispatcher->members[slot], dispatcher->program, 0, &options);
    return dispatcher->links[slot] < 0 ? dispatcher->links[slot] : 0;
}

int dispatcher_link(struct dispatcher *dispatcher)
{
    quiet_begin();
    struct btf *types = btf__load_from_kernel_by_id(info_of(dispatcher->program, NULL).btf_id);
    int error = types ? 0 : -errno;
    for (int slot = 0; slot < dispatcher->settings.slots.count && !error; slot++)
        error = link_slot(dispatcher, types, slot);
    btf__free(types);
    quiet_end();
    return error;
}
