/* SPDX-License-Identifier: MIT */
#include "xdp/chain/chain.h"

#include "xdp/chain/registry.h"
#include "xdp/explain.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <unistd.h>

enum {
    /* Steered frames reach no later program. xdp-filter has 10, and libxdp's default is 50. */
    PIPELINE_PRIORITY = 1000,
    MAX_RACES = 20,
};

struct change {
    const struct pipeline_config *config;
    uint32_t leaving;
    struct parts *joining;
    bool is_trial;
    char *message;
    struct occupant occupant;
    int registry;
    struct dispatcher old;
    struct dispatcher new;
};

static int fail(const struct change *change, enum chain_obstacle obstacle, int error)
{
    chain_explain(change->config->device, &change->occupant, obstacle, error, change->message);
    return error;
}

static int read_old(struct change *change)
{
    const int ifindex = change->config->ifindex;
    const uint32_t id = change->occupant.dispatcher_id;

    int error = id ? dispatcher_open(&change->old, id) : 0;
    if (error)
        return fail(change, CHAIN_UNKNOWN_DISPATCHER, error);
    change->registry = registry_open(ifindex, id);
    error = change->registry < 0 ? change->registry
                                 : registry_read_members(change->registry, ifindex, &change->old);
    return error ? fail(change, CHAIN_NO_REGISTRY, error) : 0;
}

static int append(struct dispatcher *dispatcher, int member, uint32_t priority,
                  uint32_t onward_actions, uint32_t load_flags)
{
    struct dispatcher_slots *slots = &dispatcher->settings.slots;

    if (slots->count == DISPATCHER_SLOTS)
        return -E2BIG;
    const int slot = slots->count++;
    slots->priorities[slot] = priority;
    slots->onward_actions[slot] = onward_actions | 1U << DISPATCHER_NO_VERDICT;
    slots->load_flags[slot] = load_flags;
    slots->multi_buffer &= (load_flags & BPF_F_XDP_HAS_FRAGS) != 0;
    dispatcher->members[slot] = fcntl(member, F_DUPFD_CLOEXEC, 0);
    return dispatcher->members[slot] < 0 ? -errno : 0;
}

static int append_pipeline(struct dispatcher *dispatcher, const struct parts *pipeline)
{
    return append(dispatcher, pipeline->descriptors[PART_PROGRAM], PIPELINE_PRIORITY,
                  1U << XDP_PASS, pipeline->multi_buffer ? BPF_F_XDP_HAS_FRAGS : 0);
}

/* The others keep their order and their terms, and the dispatcher its version. */
static int plan_new(struct change *change)
{
    const struct dispatcher_slots *old = &change->old.settings.slots;
    const struct parts *waiting = change->joining;
    int error = 0;

    change->new.settings.slots.version = old->version;
    change->new.settings.slots.multi_buffer = true;
    for (int slot = 0; slot < old->count && !error; slot++) {
        const int member = change->old.members[slot];
        if (waiting && old->priorities[slot] > PIPELINE_PRIORITY) {
            error = append_pipeline(&change->new, waiting);
            waiting = NULL;
        }
        if (!error && program_id_of(member) != change->leaving)
            error = append(&change->new, member, old->priorities[slot], old->onward_actions[slot],
                           old->load_flags[slot]);
    }
    return waiting && !error ? append_pipeline(&change->new, waiting) : error;
}

static int make_new(struct change *change)
{
    int error = plan_new(change);
    if (error == -E2BIG)
        return fail(change, CHAIN_FULL, error);
    if (!error && change->new.settings.slots.count == 0)
        return 0;
    if (!error)
        error = dispatcher_load(&change->new);
    if (error) {
        explain_load_failure(error, "", change->message);
        return error;
    }
    error = dispatcher_link(&change->new);
    if (error)
        return fail(change, CHAIN_NO_EXTENSIONS, error);
    error = registry_add(change->registry, change->config->ifindex, &change->new);
    return error ? fail(change, CHAIN_NO_REGISTRY, error) : 0;
}

/* Linux takes -1 for "none", both as what is expected and as what comes. */
static struct refusal replace(struct change *change, enum pipeline_mode mode)
{
    LIBBPF_OPTS(bpf_xdp_attach_opts, options, .old_prog_fd = change->old.program);
    const uint32_t flags = mode == PIPELINE_NATIVE ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;

    quiet_begin();
    const int error = bpf_xdp_attach(change->config->ifindex, change->new.program,
                                     flags | XDP_FLAGS_REPLACE, &options);
    if (!error && change->joining)
        change->joining->mode = mode;
    return (struct refusal){.mode = mode, .error = error, .remark = quiet_end()};
}

static int put_in_place(struct change *change, enum pipeline_mode mode)
{
    struct refusal refusal = replace(change, mode == PIPELINE_AUTO ? PIPELINE_NATIVE : mode);

    if (refusal.error && mode == PIPELINE_AUTO) {
        explain_fallback(change->config, &refusal, change->message);
        refusal = replace(change, PIPELINE_GENERIC);
    }
    if (refusal.error)
        explain_refusal(change->config, &refusal, change->message);
    const struct dispatcher *unused = refusal.error ? &change->new : &change->old;
    if (unused->id)
        registry_remove(change->registry, change->config->ifindex, unused);
    return refusal.error;
}

static int try_change(struct change *change)
{
    const struct occupant *occupant = &change->occupant;
    enum pipeline_mode mode = change->config->mode;

    if (occupant->id != (change->leaving ? change->leaving : occupant->dispatcher_id))
        return fail(change, CHAIN_KEEPS_CHANGING, -ESTALE);
    if (occupant->id) {
        const enum pipeline_mode theirs = occupant->generic ? PIPELINE_GENERIC : PIPELINE_NATIVE;
        if (!change->leaving && mode != PIPELINE_AUTO && mode != theirs)
            return fail(change, CHAIN_OTHER_MODE, -EBUSY);
        mode = theirs;
    }
    int error = read_old(change);
    if (error || change->is_trial)
        return error;
    error = make_new(change);
    return error ? error : put_in_place(change, mode);
}

static int carry_out(struct change change, char message[PIPELINE_MESSAGE_SIZE])
{
    const struct pipeline_config *config = change.config;

    change.message = message;
    occupant_find(config->ifindex, &change.occupant);
    for (int races = 0; races < MAX_RACES; races++) {
        message[0] = '\0';
        change.registry = -1;
        dispatcher_init(&change.old);
        dispatcher_init(&change.new);
        const int error = try_change(&change);
        dispatcher_close(&change.new);
        dispatcher_close(&change.old);
        if (change.registry >= 0)
            close(change.registry);
        if (!error)
            return 0;

        /* What went wrong while someone else changed the dispatcher is no verdict. */
        const uint32_t before = change.occupant.dispatcher_id;
        occupant_find(config->ifindex, &change.occupant);
        if (change.occupant.dispatcher_id == before)
            return error;
    }
    return fail(&change, CHAIN_KEEPS_CHANGING, -EBUSY);
}

int chain_change(const struct pipeline_config *config, uint32_t leaving, struct parts *joining,
                 char message[PIPELINE_MESSAGE_SIZE])
{
    return carry_out((struct change){.config = config, .leaving = leaving, .joining = joining},
                     message);
}

int chain_check(const struct pipeline_config *config, char message[PIPELINE_MESSAGE_SIZE])
{
    return carry_out((struct change){.config = config, .is_trial = true}, message);
}

bool chain_takes_pieces(int ifindex)
{
    struct occupant occupant = {0};
    struct dispatcher dispatcher;

    occupant_find(ifindex, &occupant);
    /* Generic XDP joins the pieces for a program that needs it. */
    if (!occupant.dispatcher_id || occupant.generic)
        return true;
    dispatcher_init(&dispatcher);
    const bool takes_pieces = dispatcher_open(&dispatcher, occupant.dispatcher_id) == 0 &&
                              dispatcher.settings.slots.multi_buffer;
    dispatcher_close(&dispatcher);
    return takes_pieces;
}
