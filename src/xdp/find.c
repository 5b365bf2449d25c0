/* SPDX-License-Identifier: MIT */
#include "xdp/find.h"

#include "xdp/chain/chain.h"
#include "xdp/pins.h"
#include "xdp/shape.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

static int adopt(int ifindex, const struct occupant *occupant, const int *descriptors,
                 unsigned count, struct parts *parts)
{
    const int error = parts_adopt(parts, descriptors, count, ifindex, occupant->id);

    /* Without its link, the pipeline would go with the lender. */
    if (error || parts->descriptors[PART_LINK] >= 0 || !occupant_has_link(ifindex, occupant))
        return error;
    parts_close(parts);
    return -EBADF;
}

/* Anyone can pose as a lender, so one that lends the wrong things does not end the search. */
static int borrow(const struct pipeline_config *config, const struct occupant *occupant,
                  struct parts *parts, struct pipeline_loan *refused)
{
    int error = -ENOENT;

    for (unsigned lender = 0; config->borrow && error != -EPROTO; lender++) {
        struct pipeline_loan loan = {0};
        int result = config->borrow(config->borrow_context, lender, &loan);
        if (result == -ENOENT)
            break;
        if (result >= 0)
            result = adopt(config->ifindex, occupant, loan.descriptors, result, parts);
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
    if (error || occupant.dispatcher_id || !occupant_has_link(ifindex, &occupant))
        return error;

    /* A link has no id while it is made or dies, and is not found by a program that it has lost. */
    occupant_find_link(ifindex, &occupant);
    const int link = occupant.link_id ? bpf_link_get_fd_by_id(occupant.link_id) : -1;
    parts->descriptors[PART_LINK] = link < 0 ? -1 : link;
    return link < 0 ? -ESTALE : 0;
}

int find_parts_by_id(int ifindex, const struct occupant *occupant, struct parts *parts)
{
    parts_init(parts);
    const int error = open_by_id(ifindex, *occupant, parts);
    return error ? error : shape_check_known(parts);
}

static int open_whole(const struct pipeline_config *config, const struct occupant *occupant,
                      struct parts *parts, struct pipeline_loan *refused)
{
    /* Only CAP_SYS_ADMIN learns the name. */
    if (occupant_is_pillion(occupant))
        return open_by_id(config->ifindex, *occupant, parts);
    if (occupant->name[0])
        return -ENOENT;
    const int error = pins_open(ROLE_JOINER, occupant->id, parts);
    if (error != -ENOENT)
        return error;
    return borrow(config, occupant, parts, refused);
}

/* Whatever went wrong during a swap is no verdict on the new program. */
static int conclude(int ifindex, const struct occupant *occupant, struct parts *parts, int error)
{
    struct occupant after = {0};

    if (!error && chain_is_leftover(parts))
        error = -EOWNERDEAD;
    occupant_find(ifindex, &after);
    if (after.id != occupant->id)
        error = -ESTALE;
    if (error)
        parts_close(parts);
    parts->mode = occupant->generic ? PIPELINE_GENERIC : PIPELINE_NATIVE;
    return error;
}

int find_parts(const struct pipeline_config *config, const struct occupant *occupant,
               struct parts *parts, struct pipeline_loan *refused)
{
    parts_init(parts);
    int error = open_whole(config, occupant, parts, refused);
    if (error && error != -EPROTO && !occupant->name[0]) {
        parts_close(parts);
        const int as_owner = pins_open(ROLE_OWNER, occupant->id, parts);
        error = as_owner == -ENOENT ? error : as_owner;
    }
    return conclude(config->ifindex, occupant, parts, error ? error : shape_check_all(parts));
}

int find_parts_to_join(const struct pipeline_config *config, const struct occupant *occupant,
                       struct parts *parts, struct pipeline_loan *refused)
{
    parts_init(parts);
    const int error = open_whole(config, occupant, parts, refused);
    return conclude(config->ifindex, occupant, parts, error ? error : shape_check_known(parts));
}
