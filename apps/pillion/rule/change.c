/* SPDX-License-Identifier: MIT */
#include "pillion/rule/change.h"

#include <errno.h>

#include "common/log.h"
#include "pillion/rule/rule_text.h"
#include "pillion/target.h"
#include "pillion/text.h"

enum {
    /* A slower limit leaves no usable terminal. */
    SLOWEST_SESSION_PPS = 10
};

static bool cuts(const struct rule *threat)
{
    return threat && (threat->action == RULE_DROP || threat->rate < SLOWEST_SESSION_PPS);
}

/* Only a threat that the change brings counts: a session that outlives an old one is elsewhere. */
static bool spares_session(const struct change *change, const struct rule_set *before,
                           const struct rule_set *after, const struct flow *session)
{
    const struct rule *old = rules_threat(before, session);
    const struct rule *threat = rules_threat(after, session);
    char address[INET6_ADDRSTRLEN];
    char text[RULE_TEXT_SIZE];

    if (!threat || cuts(old) || (old && old->id == threat->id))
        return true;
    text_address(&session->remote, address);
    rule_format(threat, text);
    if (cuts(threat) && !change->caution.force) {
        log_line("'%s' would cut off your own ssh session from %s; first run 'pillion rule add "
                 "--dev %s pass --proto tcp --src %s --dport %u --at 1', or give --force, best "
                 "with --confirm 60",
                 text, address, change->device, address, session->local_port);
        return false;
    }
    log_line("warning: '%s' %s your own ssh session from %s", text,
             cuts(threat) ? "cuts off" : "also limits", address);
    return true;
}

static bool spares_sessions(const struct change *change, const struct rule_set *before,
                            const struct rule_set *after)
{
    struct ssh_sessions sessions;

    lockout_find_sessions(&sessions);
    for (unsigned i = 0; i < sessions.count; i++)
        if (!spares_session(change, before, after, &sessions.flows[i]))
            return false;
    return true;
}

static bool edit_and_commit(const struct change *change, const struct parts *parts,
                            struct rule_set *rules)
{
    static struct rule_set before;
    int error = rules_edit(parts, rules);

    if (!error || (error == -EUCLEAN && change->starts_afresh)) {
        before = *rules;
        if (!change->edit(rules, change->context) || !spares_sessions(change, &before, rules))
            return false;
        error = rules_commit(rules, (uint64_t)change->caution.trial_ns);
    }
    if (error)
        log_line("cannot change the rules of %s: %s", change->device, rules_explain(error));
    else
        lockout_announce_trial(&change->caution, change->device);
    return !error;
}

const struct rule_set *change_rules(const struct change *change)
{
    static struct rule_set rules;
    struct target target;
    bool is_done = target_open(&target, change->device, change->adds ? STAGE_RULES : 0);

    if (is_done && target.parts.stages & STAGE_RULES) {
        is_done = edit_and_commit(change, &target.parts, &rules);
        rules_close(&rules);
    } else if (is_done) {
        is_done = change->edit(&rules, change->context);
    }
    target_close(&target);
    return is_done ? &rules : NULL;
}
