/* SPDX-License-Identifier: MIT */
#include "pillion/block/lockout.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "pillion/block/prefix_text.h"
#include "pillion/text.h"

enum {
    MAX_ANCESTORS = 256,
    MAX_WORDS = 4,
};

struct process {
    char name[32];
    long parent;
    long user;
};

/* A link-local address comes with its interface. */
static bool read_address(const char *word, struct ip_address *address)
{
    return !address_parse(word, strcspn(word, "%"), address);
}

/* SSH_CONNECTION is "client port server port". SSH_CLIENT lacks the server's address. */
static void add_session(struct ssh_sessions *sessions, const char *value)
{
    char words[MAX_WORDS][64];
    struct flow flow = {0};
    const int count = sscanf(value, "%63s %63s %63s %63s", words[0], words[1], words[2], words[3]);

    if (count < MAX_WORDS - 1 || !read_address(words[0], &flow.remote) ||
        (count == MAX_WORDS && !read_address(words[2], &flow.local)))
        return;
    flow.remote_port = (uint16_t)strtoul(words[1], NULL, 10);
    flow.local_port = (uint16_t)strtoul(words[count - 1], NULL, 10);
    for (struct flow *known = sessions->flows; known < sessions->flows + sessions->count; known++) {
        if (ip_equal(&known->remote, &flow.remote) && known->remote_port == flow.remote_port) {
            if (count == MAX_WORDS)
                *known = flow;
            return;
        }
    }
    if (sessions->count < MAX_SSH_SESSIONS)
        sessions->flows[sessions->count++] = flow;
}

static void add_variable(struct ssh_sessions *sessions, const char *variable)
{
    if (strncmp(variable, "SSH_CONNECTION=", strlen("SSH_CONNECTION=")) == 0 ||
        strncmp(variable, "SSH_CLIENT=", strlen("SSH_CLIENT=")) == 0)
        add_session(sessions, strchr(variable, '=') + 1);
}

static FILE *open_of(long pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%ld/%s", pid, name);
    return fopen(path, "re");
}

static void add_environment(struct ssh_sessions *sessions, long pid)
{
    FILE *file = open_of(pid, "environ");
    char *variable = NULL;
    size_t size = 0;

    if (!file)
        return;
    while (getdelim(&variable, &size, '\0', file) > 0)
        add_variable(sessions, variable);
    free(variable);
    fclose(file);
}

static struct process process_of(long pid)
{
    struct process process = {.user = -1};
    FILE *file = open_of(pid, "status");
    char line[256];

    if (!file)
        return process;
    while (process.user < 0 && fgets(line, sizeof(line), file)) {
        if (strncmp(line, "PPid:", strlen("PPid:")) == 0)
            process.parent = strtol(line + strlen("PPid:"), NULL, 10);
        else if (strncmp(line, "Uid:", strlen("Uid:")) == 0)
            process.user = strtol(line + strlen("Uid:"), NULL, 10);
        else
            (void)sscanf(line, "Name: %31[^\n]", process.name);
    }
    fclose(file);
    return process;
}

static bool is_multiplexer(const struct process *process)
{
    return strncmp(process->name, "tmux", strlen("tmux")) == 0 ||
           strcasecmp(process->name, "screen") == 0;
}

/* A multiplexer's shells know only of the session that started them. Its clients know today's. */
static void add_clients(struct ssh_sessions *sessions, long user)
{
    DIR *directory = opendir("/proc");

    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const long pid = strtol(entry->d_name, NULL, 10);
        const struct process process = process_of(pid);
        if (process.user == user && is_multiplexer(&process))
            add_environment(sessions, pid);
    }
    closedir(directory);
}

void lockout_find_sessions(struct ssh_sessions *sessions)
{
    long pid = getppid();

    sessions->count = 0;
    for (char **variable = environ; *variable; variable++)
        add_variable(sessions, *variable);
    /* sudo and su take the variables out, but still have them themselves. */
    for (int depth = 0; depth < MAX_ANCESTORS && pid > 0; depth++) {
        const struct process process = process_of(pid);
        add_environment(sessions, pid);
        if (is_multiplexer(&process))
            add_clients(sessions, process.user);
        pid = process.parent;
    }
}

bool lockout_permits(const struct caution *caution, const struct flow *session, const char *culprit)
{
    char address[INET6_ADDRSTRLEN];

    text_address(&session->remote, address);
    if (caution->force)
        log_line("warning: %s cuts off your own ssh session from %s", culprit, address);
    else
        log_line("%s would cut off your own ssh session from %s; keep that address allowed "
                 "('pillion allow add'), or give --force, best with --confirm 60",
                 culprit, address);
    return caution->force;
}

void lockout_announce_trial(const struct caution *caution, const char *device)
{
    if (caution->trial_ns)
        log_line("this will be rolled back in %g s, unless you run 'pillion confirm --dev %s'",
                 (double)caution->trial_ns / SECOND, device);
}
