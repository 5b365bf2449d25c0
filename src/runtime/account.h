/* SPDX-License-Identifier: MIT */
/* A user's numbers, from the system's user and group databases. */
#pragma once

#include <sys/types.h>

struct account {
    uid_t user;
    gid_t group;
    int group_count;
    gid_t *groups; /* supplementary */
};

/*
 * Takes a name or a number. A number that the database lacks, as in a container, stands for the
 * group too. Gives -ENOENT for an unknown name. Free the account also after a failure.
 */
int account_find(const char *name, struct account *account);
void account_free(struct account *account);
