/* SPDX-License-Identifier: MIT */
/* What keeps operators from shutting themselves out: --force, and --confirm. */
#ifndef PILLION_BLOCK_LOCKOUT_H
#define PILLION_BLOCK_LOCKOUT_H

#include "common/flags.h"
#include "wire/address.h"

enum {
    MAX_SSH_SESSIONS = 64
};

/* `remote` is the operator's end. Where only SSH_CLIENT tells of one, `local` is all zeros. */
struct ssh_sessions {
    unsigned count;
    struct flow flows[MAX_SSH_SESSIONS];
};

/* Those that this command was typed in, also through sudo, su, tmux and screen. */
void lockout_find_sessions(struct ssh_sessions *sessions);

struct caution {
    bool force;
    int64_t trial_ns; /* for edition_commit; 0 without --confirm */
};

/* Rows for a command's table of flags. */
// clang-format off
#define CAUTION_FLAGS(caution)                                                                     \
    {"force", NULL, "go on although it may shut you out", flag_switch,                             \
     .target = &(caution)->force},                                                                 \
    {"confirm", "SECONDS", "roll it back unless 'pillion confirm' follows in time", flag_seconds,  \
     &(caution)->trial_ns, .minimum = 0.1, .maximum = 86400}
// clang-format on

/* Logs that `culprit`, such as "this rule", would cut the session off. True with --force. */
bool lockout_permits(const struct caution *caution, const struct flow *session,
                     const char *culprit);

/* After a change: if it is on trial, logs how to keep it. */
void lockout_announce_trial(const struct caution *caution, const char *device);

#endif
