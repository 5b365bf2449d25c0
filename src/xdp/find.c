/* SPDX-License-Identifier: MIT */
#include "xdp/find.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Anyone can pose as a lender, so one that lends the wrong things does not end the search. */
static int borrow(const struct pipeline_config *config, uint32_t program_id, struct parts *parts,
                  struct pipeline_loan *refused)
{
    int error = -ENOENT;

    for (unsigned lender = 0; config->borrow && error != -EPROTO; lender++) {
        struct pipeline_loan loan = {0};
        int result = config->borrow(config->borrow_context, lender, &loan);
        if (result == -ENOENT)
            break;
        if (result >= 0)
            result = parts_adopt(parts, loan.descriptors, result, config->ifindex, program_id);
        if (result == 0)
            return 0;
        if (error == -ENOENT || result == -EPROTO) {
            error = result;
            *refused = loan;
        }
    }
    return error;
}

/* -ESTALE if the program goes meanwhile. */
static int open_by_id(int ifindex, struct occupant occupant, struct parts *parts)
{
    uint32_t ids[PIPELINE_MAX_MAPS];
    int maps[PIPELINE_MAX_MAPS];
    struct bpf_prog_info info;
    uint32_t size = sizeof(info);
    unsigned count = 0;

    const int program = bpf_prog_get_fd_by_id(occupant.id);
    if (program < 0)
        return program == -ENOENT ? -ESTALE : program;
    memset(&info, 0, sizeof(info));
    info.nr_map_ids = PIPELINE_MAX_MAPS;
    info.map_ids = (uintptr_t)ids;
    if (bpf_obj_get_info_by_fd(program, &info, &size) != 0)
        info.nr_map_ids = 0;
    for (unsigned i = 0; i < info.nr_map_ids && i < PIPELINE_MAX_MAPS; i++) {
        maps[count] = bpf_map_get_fd_by_id(ids[i]);
        count += maps[count] >= 0;
    }
    const int error = parts_from_own(parts, program, maps, count);
    if (error)
        return error;

    occupant_find_link(ifindex, &occupant);
    const int link = occupant.link_id ? bpf_link_get_fd_by_id(occupant.link_id) : -1;
    if (link >= 0)
        parts->descriptors[PART_LINK] = link;
    /* A link is not found by a program that it has just lost, and would pass for netlink. */
    struct occupant after = {0};
    occupant_find(ifindex, &after);
    if (after.id == occupant.id && (link >= 0 || !occupant.link_id))
        return 0;
    parts_close(parts);
    return -ESTALE;
}

int find_parts(const struct pipeline_config *config, const struct occupant *occupant,
               struct parts *parts, struct pipeline_loan *refused)
{
    /* Only CAP_SYS_ADMIN learns the name. */
    const int error = occupant_is_pillion(occupant) ? open_by_id(config->ifindex, *occupant, parts)
                                                    : borrow(config, occupant->id, parts, refused);
    parts->mode = occupant->generic ? PIPELINE_GENERIC : PIPELINE_NATIVE;
    return error;
}
