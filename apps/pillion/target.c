/* SPDX-License-Identifier: MIT */
#include "pillion/target.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "guard/plan.h"
#include "pillion/interface.h"
#include "runtime/joining.h"
#include "xdp/explain.h"
#include "xdp/find.h"
#include "xdp/program.h"

enum {
    PAUSE_US = 20000
};

static int explain_absence(const char *device, char message[PIPELINE_MESSAGE_SIZE])
{
    snprintf(message, PIPELINE_MESSAGE_SIZE,
             "%s has no Pillion pipeline; run 'pillion attach --dev %s' first", device, device);
    return -ENOENT;
}

static int find_once(struct target *target, char message[PIPELINE_MESSAGE_SIZE])
{
    const char *device = target->config.device;
    struct pipeline_loan refused = {0};
    struct occupant occupant;

    int error = occupant_find(target->config.ifindex, &occupant);
    if (error == 0 || (error == -EBUSY && occupant_is_dispatcher(&occupant)))
        return explain_absence(device, message);
    if (error != -EBUSY) {
        snprintf(message, PIPELINE_MESSAGE_SIZE, "cannot ask the kernel about %s: %s", device,
                 strerror(-error));
        return error;
    }
    if (occupant.name[0] && !occupant_is_pillion(&occupant)) {
        occupant_find_link(target->config.ifindex, &occupant);
        explain_occupant(device, &occupant, message);
        return -EBUSY;
    }
    error = find_parts(&target->config, &occupant, &target->parts, &refused);
    if (error == -EOWNERDEAD)
        return explain_absence(device, message);
    if (error == -ENOENT || error == -EACCES) {
        snprintf(message, PIPELINE_MESSAGE_SIZE,
                 "no permission to open the XDP program on %s; run this as root, or for the lists "
                 "and counters have root run 'pillion attach --dev %s --owner %u'",
                 device, device, geteuid());
        return -EACCES;
    }
    if (error == -EBADF && occupant.name[0]) {
        /* It has only the name in common with ours. */
        occupant_find_link(target->config.ifindex, &occupant);
        explain_occupant(device, &occupant, message);
        return -EBUSY;
    }
    if (error == -ESTALE)
        explain_no_seat(device, error, message);
    else if (error)
        explain_not_lent(device, &occupant, &refused, error, &target->parts, message);
    return error;
}

int target_find(struct target *target, const char *device, int ifindex,
                char message[PIPELINE_MESSAGE_SIZE])
{
    target->config = (struct pipeline_config){.device = device,
                                              .ifindex = ifindex,
                                              .borrow = sharing_borrow,
                                              .borrow_context = &target->config.ifindex};
    parts_init(&target->parts);
    int error = find_once(target, message);
    /* Just after a swap, a lender still offers the old program. */
    for (int races = 0; races < TARGET_MAX_RACES && (error == -ESTALE || error == -EBADF);
         races++) {
        usleep(PAUSE_US);
        error = find_once(target, message);
    }
    return error;
}

static bool find(struct target *target, const char *device, int ifindex)
{
    char message[PIPELINE_MESSAGE_SIZE];
    const int error = target_find(target, device, ifindex, message);
    if (error)
        log_line("%s", message);
    return !error;
}

static int announce_swap(const struct target *target, int error, const char *message)
{
    if (!error)
        sharing_spread_news(target->config.ifindex, &target->parts);
    else if (error != -ESTALE)
        log_line("%s", message);
    return error;
}

int target_swap(struct target *target, struct parts *loaded)
{
    char message[PIPELINE_MESSAGE_SIZE];
    const int error = program_swap(&target->parts, loaded, &target->config, message);
    return announce_swap(target, error, message);
}

int target_swap_granting(struct target *target, struct parts *loaded, const struct grants *grants)
{
    char message[PIPELINE_MESSAGE_SIZE];
    const int error =
        program_swap_granting(&target->parts, loaded, grants, &target->config, message);
    return announce_swap(target, error, message);
}

bool target_give_up(const char *device)
{
    log_line("the XDP program on %s keeps being replaced; stop whatever does that", device);
    return false;
}

bool target_is_unrestricted(const struct target *target)
{
    if (target->parts.is_restricted)
        log_line("the owner of %s may only edit its lists and read its counters; run this as root",
                 target->config.device);
    return !target->parts.is_restricted;
}

bool target_set_stages(struct target *target, uint32_t on, uint32_t off)
{
    for (int races = 0; races < TARGET_MAX_RACES; races++) {
        struct recipe recipe = recipe_like(&target->parts);
        char message[PIPELINE_MESSAGE_SIZE];
        struct parts loaded;

        plan_stages(&recipe, on);
        recipe.stages &= ~off;
        if (recipe.stages == target->parts.stages)
            return true;
        if (!target_is_unrestricted(target))
            return false;
        if (load_program(&recipe, &target->parts, &loaded, message) != 0) {
            log_line("%s", message);
            return false;
        }
        const int error = target_swap(target, &loaded);
        if (error != -ESTALE)
            return !error;
        target_close(target);
        if (!find(target, target->config.device, target->config.ifindex))
            return false;
    }
    return target_give_up(target->config.device);
}

bool target_open_lists(struct target *target, const char *device, uint32_t stages)
{
    const int ifindex = interface_index(device);

    parts_init(&target->parts);
    return ifindex && find(target, device, ifindex) && target_set_stages(target, stages, 0);
}

bool target_open(struct target *target, const char *device, uint32_t stages)
{
    return target_open_lists(target, device, stages) && target_is_unrestricted(target);
}

void target_close(struct target *target)
{
    parts_close(&target->parts);
}
