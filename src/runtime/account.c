/* SPDX-License-Identifier: MIT */
#include "runtime/account.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_ENTRY = 16384
};

/* To setresuid, the largest number means "leave it as it is". */
static bool parse_number(const char *text, uid_t *number)
{
    if (!*text || text[strspn(text, "0123456789")])
        return false;
    unsigned long long value = strtoull(text, NULL, 10);
    *number = (uid_t)value;
    return value < (uid_t)-1;
}

static int read_entry(const struct passwd *entry, struct account *account)
{
    *account = (struct account){
        .user = entry->pw_uid,
        .group = entry->pw_gid,
        .group_count = NGROUPS_MAX,
        .groups = calloc(NGROUPS_MAX, sizeof(gid_t)),
    };
    if (!account->groups)
        return -ENOMEM;
    int found = getgrouplist(entry->pw_name, entry->pw_gid, account->groups, &account->group_count);
    return found < 0 ? -E2BIG : 0;
}

int account_find(const char *name, struct account *account)
{
    char text[LONGEST_ENTRY];
    struct passwd entry;
    struct passwd *found = NULL;
    uid_t number = 0;
    bool is_number = parse_number(name, &number);

    *account = (struct account){.user = number, .group = number};
    int error = is_number ? getpwuid_r(number, &entry, text, sizeof(text), &found)
                          : getpwnam_r(name, &entry, text, sizeof(text), &found);
    if (found)
        return read_entry(found, account);
    /* ENOENT is for a system without /etc/passwd. */
    if (error && error != ENOENT)
        return -error;
    return is_number ? 0 : -ENOENT;
}

void account_free(struct account *account)
{
    free(account->groups);
}
