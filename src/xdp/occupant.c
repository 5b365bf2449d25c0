/* SPDX-License-Identifier: MIT */
#include "xdp/occupant.h"

#include "xdp/quiet.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <string.h>
#include <unistd.h>

/* Fills in `info` for the object behind a descriptor, and closes the descriptor. */
static bool take_info(int descriptor, void *info, uint32_t size)
{
    if (descriptor < 0)
        return false;
    const int error = bpf_obj_get_info_by_fd(descriptor, info, &size);
    close(descriptor);
    return error == 0;
}

static uint32_t find_link(int ifindex, uint32_t program_id)
{
    uint32_t id = 0;

    while (bpf_link_get_next_id(id, &id) == 0) {
        struct bpf_link_info link;
        memset(&link, 0, sizeof(link));
        if (take_info(bpf_link_get_fd_by_id(id), &link, sizeof(link)) &&
            link.type == BPF_LINK_TYPE_XDP && link.prog_id == program_id &&
            link.xdp.ifindex == (uint32_t)ifindex)
            return id;
    }
    return 0;
}

static void read_name(uint32_t program_id, char name[BPF_OBJ_NAME_LEN])
{
    struct bpf_prog_info program;

    memset(&program, 0, sizeof(program));
    if (take_info(bpf_prog_get_fd_by_id(program_id), &program, sizeof(program)))
        memcpy(name, program.name, BPF_OBJ_NAME_LEN - 1);
}

/* From the kernel's links, and not from libxdp's pins, which `ip netns exec` hides. */
static void look_behind_dispatcher(struct occupant *occupant)
{
    occupant->dispatcher_id = occupant->id;
    for (uint32_t id = 0; bpf_link_get_next_id(id, &id) == 0;) {
        struct bpf_link_info link;
        memset(&link, 0, sizeof(link));
        if (!take_info(bpf_link_get_fd_by_id(id), &link, sizeof(link)) ||
            link.type != BPF_LINK_TYPE_TRACING ||
            link.tracing.target_obj_id != occupant->dispatcher_id ||
            link.tracing.attach_type == BPF_TRACE_FENTRY ||
            link.tracing.attach_type == BPF_TRACE_FEXIT)
            continue;
        struct chained_program member = {.id = link.prog_id};
        read_name(member.id, member.name);
        if (strcmp(member.name, "pillion") == 0) {
            occupant->id = member.id;
            memcpy(occupant->name, member.name, sizeof(occupant->name));
        } else if (occupant->other_count < DISPATCHER_SLOTS) {
            occupant->others[occupant->other_count++] = member;
        }
    }
}

static int find_attached(int ifindex, struct occupant *occupant)
{
    LIBBPF_OPTS(bpf_xdp_query_opts, query);

    quiet_begin();
    const int error = bpf_xdp_query(ifindex, 0, &query);
    quiet_end();
    if (error)
        return error;

    /* A program offloaded to the NIC can stay: it is in neither mode's way. */
    *occupant = (struct occupant){
        .id = query.skb_prog_id ? query.skb_prog_id : query.drv_prog_id,
        .generic = query.skb_prog_id != 0,
    };
    if (!occupant->id)
        return 0;
    read_name(occupant->id, occupant->name);
    return -EBUSY;
}

int occupant_find(int ifindex, struct occupant *occupant)
{
    int error = find_attached(ifindex, occupant);

    /* A dispatcher that is replaced meanwhile loses its members. */
    while (error == -EBUSY && strcmp(occupant->name, "xdp_dispatcher") == 0) {
        struct occupant after = {0};
        look_behind_dispatcher(occupant);
        error = find_attached(ifindex, &after);
        if (after.id == occupant->dispatcher_id)
            break;
        *occupant = after;
    }
    return error;
}

/*
 * Only a refusal tells. This asks to replace no program with none, which can change nothing: it is
 * EBUSY where there is a link, and otherwise EEXIST (dev_xdp_attach).
 */
bool occupant_has_link(int ifindex, const struct occupant *occupant)
{
    const uint32_t mode = occupant->generic ? XDP_FLAGS_SKB_MODE : XDP_FLAGS_DRV_MODE;

    quiet_begin();
    const int error = bpf_xdp_detach(ifindex, mode | XDP_FLAGS_REPLACE, NULL);
    quiet_end();
    return error == -EBUSY || (error == -EPERM && find_link(ifindex, occupant->id));
}

bool occupant_is_pillion(const struct occupant *occupant)
{
    return strcmp(occupant->name, "pillion") == 0;
}

bool occupant_is_dispatcher(const struct occupant *occupant)
{
    return occupant->dispatcher_id && occupant->id == occupant->dispatcher_id;
}

void occupant_find_link(int ifindex, struct occupant *occupant)
{
    occupant->link_id = find_link(ifindex, occupant->id);
}
