/* SPDX-License-Identifier: MIT */
#include "common/user.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "common/counters.h"
#include "common/log.h"

bool user_check(const struct stack_settings *settings)
{
    const char *name = settings->user;
    if (!name || !name[strspn(name, "0123456789")] || getpwnam(name))
        return true;
    log_line("no user is named '%s'; give --user one that `getent passwd` lists, or a number",
             name);
    return false;
}

bool user_drop_privileges(struct pillion *stack, const struct stack_settings *settings)
{
    if (!settings->user && geteuid() == 0)
        return true;
    int result = pillion_drop_privileges(stack, settings->user);
    if (result < 0) {
        stack_report_failure("drop privileges", result);
        return false;
    }
    return counters_check_path(settings->counters_path);
}
