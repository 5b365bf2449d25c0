/* SPDX-License-Identifier: MIT */
/* An editor's side of a stage that has two banks. Errors are negative errno values. */
#pragma once

#include "edition_layout.h"
#include "xdp/parts.h"

struct edition {
    _Atomic uint64_t *word;
    int lock_map; /* the parts' */
    int token[2]; /* a pair of sockets, of which one is in the lock while we edit */
};

/* `stage` is "list" or "rule". -ENOENT if the stage is off. Close it also after a failure. */
int edition_open(struct edition *edition, const struct parts *parts, const char *stage);
void edition_close(struct edition *edition);

/*
 * Waits for other editors. Until edition_unlock or edition_close, none writes to either bank, so
 * readers take it too. -ETIMEDOUT if a suspended command holds it.
 */
int edition_lock(struct edition *edition);
void edition_unlock(struct edition *edition);

/* The bank that XDP reads now. */
unsigned edition_bank(const struct edition *edition);
/* Until a change that awaits confirmation is rolled back, or 0 if there is none. */
uint64_t edition_trial_left_ns(const struct edition *edition);

/* The rest need the lock. */

/* Gives the bank to write, once no frame reads it any more. -EBUSY while a change is on trial. */
int edition_begin(struct edition *edition);
/* Puts that bank in force. Unless `trial_ns` is 0, XDP itself goes back to the other after it. */
void edition_commit(struct edition *edition, uint64_t trial_ns);
/* Keeps the change on trial, or rolls it back now. -ENOENT if there is none, -ETIME if too late. */
int edition_end_trial(struct edition *edition, bool keep);

/* Returns once every frame that XDP had begun is finished. It takes some milliseconds. */
void edition_await_frames(void);

/* The cause and cure of an error from these calls. */
const char *edition_explain(int error);
