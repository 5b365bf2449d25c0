/* SPDX-License-Identifier: MIT */
#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "common/log.h"
#include "pillion/attach/attach.h"
#include "pillion/attach/suitability.h"
#include "pillion/interface.h"
#include "xdp/chain/chain.h"
#include "xdp/explain.h"
#include "xdp/holders.h"
#include "xdp/program.h"

enum {
    HOLDERS_TEXT_SIZE = LAYOUT_SEATS * PROGRAM_TITLE_SIZE
};

/* The steps below return -ESTALE if another command was quicker, and log any other error. */
struct removal {
    struct target target;
    int program; /* its descriptor */
    bool force;
    bool was_tried;
};

static int refuse_link(const char *device)
{
    log_line("the pipeline on %s belongs to the programs that run there; stop them, and it goes "
             "too. 'pillion status --dev %s' names them",
             device, device);
    return -EBUSY;
}

static int take_out_of_chain(const struct pipeline_config *config, const struct occupant *occupant)
{
    char message[PIPELINE_MESSAGE_SIZE];

    if (!occupant->other_count)
        suitability_warn_of_restart(
            config->device, occupant->generic ? PIPELINE_GENERIC : PIPELINE_NATIVE, "detaching");
    const int error = chain_change(config, occupant->id, NULL, message);
    if (error && error != -ESTALE)
        log_line("%s", message);
    return error;
}

static int take_off(const struct removal *removal)
{
    const struct pipeline_config *config = &removal->target.config;
    const struct parts *parts = &removal->target.parts;
    struct occupant occupant = {0};

    occupant_find(config->ifindex, &occupant);
    if (occupant.dispatcher_id)
        return occupant.id == parts->program_id ? take_out_of_chain(config, &occupant) : -ESTALE;
    suitability_warn_of_restart(config->device, parts->mode, "detaching");
    const int error = program_remove(config->ifindex, parts->mode, removal->program);
    if (!error) {
        pins_remove(parts->program_id);
        return 0;
    }
    if (error == -EBUSY)
        return refuse_link(config->device);

    occupant_find(config->ifindex, &occupant);
    if (occupant.id != parts->program_id)
        return -ESTALE;
    log_line("cannot detach from %s: %s; %s", config->device, strerror(-error),
             error == -EEXIST ? "Linux wants the XDP programs of devices above it removed first"
                              : "run this as root");
    return error;
}

static int take_off_unless_in_use(void *context, const struct holder *holders, unsigned count)
{
    struct removal *removal = context;
    const char *device = removal->target.config.device;
    char names[HOLDERS_TEXT_SIZE] = "";

    removal->was_tried = true;
    for (unsigned i = 0; i < count; i++)
        snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s%.*s (pid %u)",
                 i ? ", " : "", LAYOUT_NAME_SIZE, holders[i].name, holders[i].pid);
    if (count > 0 && !removal->force) {
        log_line("the pipeline on %s is in use by %s; stop that first, or give --force, which cuts "
                 "the connections",
                 device, names);
        return -EBUSY;
    }
    const int error = take_off(removal);
    if (!error && count > 0)
        log_line("warning: the pipeline was in use by %s; restart that, since Linux's own TCP now "
                 "carries its clients",
                 names);
    return error;
}

/* Its seats cannot be read. */
static int take_off_unknown(struct removal *removal)
{
    removal->program = bpf_prog_get_fd_by_id(removal->target.parts.program_id);
    if (removal->program == -ENOENT)
        return -ESTALE;
    if (removal->program < 0) {
        log_line("no permission to open the XDP program on %s; run this as root",
                 removal->target.config.device);
        return -EACCES;
    }
    const int error = take_off(removal);
    close(removal->program);
    return error;
}

static int take_off_leftover(const struct pipeline_config *config)
{
    char message[PIPELINE_MESSAGE_SIZE];
    struct occupant occupant = {0};

    occupant_find(config->ifindex, &occupant);
    if (!occupant_is_pillion(&occupant)) {
        log_line("%s has no pipeline, so there is nothing to detach", config->device);
        return -ENOENT;
    }
    const int error = chain_remove_leftover(config, &occupant, message);
    if (error && error != -ESTALE)
        log_line("%s", message);
    return error;
}

static int detach_once(struct removal *removal, const char *device, int ifindex)
{
    const struct parts *parts = &removal->target.parts;
    char message[PIPELINE_MESSAGE_SIZE];

    int error = target_find(&removal->target, device, ifindex, message);
    if (error == -EPROTO && removal->force)
        return take_off_unknown(removal);
    if (error == -ENOENT)
        return take_off_leftover(&removal->target.config);
    if (error) {
        log_line("%s", message);
        return -EBUSY;
    }
    if (!parts_stay(parts))
        return refuse_link(device);
    removal->program = parts->descriptors[PART_PROGRAM];
    if (removal->program < 0) {
        log_line("this user has only some maps of the pipeline on %s; run this as root", device);
        return -EACCES;
    }

    removal->was_tried = false;
    error = seat_visit(parts, take_off_unless_in_use, removal);
    if (removal->was_tried)
        return error;
    if (removal->force)
        return take_off(removal);
    explain_no_seat(device, error, message);
    log_line("cannot tell which programs use the pipeline: %s, or give --force", message);
    return error;
}

bool detach_pipeline(const char *device, bool force)
{
    struct removal removal = {.force = force};
    const int ifindex = interface_index(device);

    pins_sweep();
    if (!ifindex)
        return false;
    for (int races = 0; races < TARGET_MAX_RACES; races++) {
        const int error = detach_once(&removal, device, ifindex);
        target_close(&removal.target);
        if (error != -ESTALE)
            return !error;
    }
    return target_give_up(device);
}
