/* SPDX-License-Identifier: MIT */
/* A program with queues of its own has the NIC put its listeners' frames there. */
#include "host/ntuple.h"
#include "runtime/stack.h"

#include <errno.h>
#include <stdlib.h>

#define COST "frames that arrive on other queues are copied to worker 0, which is slower"

void sharing_start(struct pillion *stack)
{
    const char *name = stack->device.name;
    struct ntuple *ntuple = malloc(sizeof(*ntuple));

    /* Any program clears what dead ones left: their rules would put all of a port on one queue. */
    const int error =
        ntuple ? ntuple_open(ntuple, stack->device.index, "/run/pillion/ntuple") : -ENOMEM;
    /* A shared port is meant to be spread over all queues. */
    const bool needs_rules = stack->plan.is_range && !stack->shares_ports &&
                             stack->queue_count < device_receive_queues(name);
    if (!error && needs_rules) {
        stack->sharing.ntuple = ntuple;
        if (ntuple->list < 0)
            stack_log(stack, PILLION_LOG_WARNING,
                      "cannot list this program's ntuple rules in /run/pillion/ntuple, so those "
                      "that it leaves behind stay: make that directory this user's alone");
        return;
    }
    if (!error)
        ntuple_close(ntuple);
    free(ntuple);
    if (needs_rules)
        stack_log(stack, PILLION_LOG_WARNING,
                  "%s has no ntuple rules to direct this program's ports to its queues, so " COST
                  ". Try `ethtool -K %s ntuple on`, or give each program a macvlan device",
                  name, name);
}

void sharing_stop(struct pillion *stack)
{
    struct ntuple *ntuple = stack->sharing.ntuple;
    if (!ntuple)
        return;
    ntuple_close(ntuple);
    for (unsigned i = 0; i < ntuple->count; i++)
        stack_log(stack, PILLION_LOG_WARNING,
                  "cannot remove the ntuple rule for port %u, which takes CAP_NET_ADMIN: %s "
                  "`ethtool -N %s delete %u`",
                  ntuple->rules[i].port, ntuple->list < 0 ? "run" : "the next start does, or run",
                  stack->device.name, ntuple->rules[i].location);
    free(ntuple);
    stack->sharing.ntuple = NULL;
}

static const char *cure_for(int error)
{
    if (error == -EEXIST)
        return "Another rule directs it elsewhere: `ethtool -n` lists them";
    if (error == -EPERM)
        return "Listen before dropping privileges";
    if (error == -ENOSPC)
        return "Remove some of the rules that `ethtool -n` lists";
    return "The driver must have `ntuple` on (ethtool -K), and take TCP rules by port alone beside "
           "those that `ethtool -n` lists";
}

static bool is_served(const struct pillion *stack, uint16_t ip_version, uint16_t port)
{
    for (int i = 0; i < MAX_LISTENERS; i++) {
        const struct endpoint *endpoint = &stack->listeners[i].endpoint;
        const bool v4 = ip_is_v4(&endpoint->address);
        if (stack->listeners[i].users > 0 && stack->listeners[i].is_steered &&
            endpoint->port == port && (ip_version == 4 ? v4 || ip_is_any(&endpoint->address) : !v4))
            return true;
    }
    return false;
}

void sharing_direct_port(struct pillion *stack, uint16_t port)
{
    struct sharing *sharing = &stack->sharing;

    for (uint16_t ip_version = 4; ip_version <= 6 && sharing->ntuple; ip_version += 2) {
        if (!is_served(stack, ip_version, port)) {
            ntuple_release(sharing->ntuple, ip_version, port);
            continue;
        }
        const int error = ntuple_direct(sharing->ntuple, ip_version, port, stack->first_queue,
                                        stack->queue_count);
        if (error && !sharing->warned_of_rules)
            stack_log(stack, PILLION_LOG_WARNING,
                      "%s takes no ntuple rule for IPv%u port %u (%s), so " COST ". %s",
                      stack->device.name, ip_version, port, strerror(-error), cure_for(error));
        sharing->warned_of_rules |= error != 0;
    }
}
