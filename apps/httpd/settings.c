/* SPDX-License-Identifier: MIT */
#include "httpd/settings.h"

#include <string.h>

#include "common/clock.h"
#include "common/log.h"

enum {
    DAY = 24 * 60 * 60
};

static bool flag_congestion(const struct flag *flag, const char *value)
{
    bool cubic = strcmp(value, "cubic") == 0;
    if (!cubic && strcmp(value, "newreno") != 0) {
        log_line("--%s takes cubic or newreno, not '%s'", flag->name, value);
        return false;
    }
    *(enum pillion_congestion *)flag->target = cubic ? PILLION_CUBIC : PILLION_NEWRENO;
    return true;
}

void settings_parse(struct settings *settings, int argc, char **argv)
{
    *settings = (struct settings){
        .stack.cores = 1,
        .port = 80,
        .head_timeout = 10 * SECOND,
        .idle_timeout = 60 * SECOND,
        .send_timeout = 60 * SECOND,
        .stop_timeout = 10 * SECOND,
    };
    const struct flag flags[] = {
        STACK_FLAGS(&settings->stack),
        {"root", "DIR", "the directory to serve", flag_text, &settings->root, .required = true},
        {"port", "N", "the TCP port (80)", flag_integer, &settings->port, .minimum = 1,
         .maximum = UINT16_MAX},
        {"max-connections", "N", "for each worker (what half its memory holds)", flag_integer,
         &settings->stack.max_connections, .minimum = 1, .maximum = INT32_MAX},
        {"congestion", "NAME", "cubic or newreno (cubic)", flag_congestion,
         .target = &settings->congestion},
        {"primes", "X", "count the primes below X on every request", flag_integer,
         &settings->primes_below, .maximum = 10000000},
        {"drop-udp", NULL, "drop all UDP on the interface, Linux's too", flag_switch,
         .target = &settings->stack.drop_udp},
        {"worker-cookies", NULL, "send SYN cookies by the routes, never back from XDP", flag_switch,
         .target = &settings->stack.worker_cookies},
        {"head-timeout", "SECONDS", "for a request's head to arrive (10)", flag_seconds,
         &settings->head_timeout, .minimum = 0.01, .maximum = DAY},
        {"idle-timeout", "SECONDS", "between the requests of a connection (60)", flag_seconds,
         &settings->idle_timeout, .minimum = 0.01, .maximum = DAY},
        {"send-timeout", "SECONDS", "for a client that has stopped reading (60)", flag_seconds,
         &settings->send_timeout, .minimum = 0.01, .maximum = DAY},
        {"stop-timeout", "SECONDS", "for responses in flight after SIGTERM (10)", flag_seconds,
         &settings->stop_timeout, .maximum = DAY},
    };
    const struct command command = {
        .name = "pillion-httpd",
        .synopsis = "--dev IF --root DIR [FLAG]...",
        .description = "Serves a directory over HTTP/1.1 from Pillion's TCP stack, on every "
                       "address of the\ninterface. That traffic does not pass netfilter. Defaults "
                       "are in parentheses.",
        .flags = flags,
        .flag_count = sizeof(flags) / sizeof(flags[0]),
    };
    command_parse(&command, argc, argv);
    if (!stack_check_flags(&settings->stack))
        command_exit_usage(command.name);
}
