/* SPDX-License-Identifier: MIT */
/* Which rules are whose. Programs take turns by a lock on the directory of their lists. */
#include "host/ntuple_driver.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TURN_TRIES = 1000,
    TURN_PAUSE_US = 1000,
};

/* A list says which rules to delete, so nobody else may be able to write one. */
static int open_directory(const char *path)
{
    char parent[PATH_MAX];
    struct stat status;

    (void)snprintf(parent, sizeof(parent), "%s", path);
    mkdir(dirname(parent), 0755);
    mkdir(path, 0700);
    const int directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0)
        return -1;
    if (fstat(directory, &status) == 0 && status.st_uid == geteuid() &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)))
        return directory;
    close(directory);
    return -1;
}

/* A suspended program must not hold up the others for good. */
static void await_turn(const struct ntuple *ntuple)
{
    for (int tries = 0; tries < TURN_TRIES; tries++) {
        if (flock(ntuple->directory, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return;
        usleep(TURN_PAUSE_US);
    }
}

static void end_turn(const struct ntuple *ntuple)
{
    flock(ntuple->directory, LOCK_UN);
}

static void clear_if_abandoned(const struct ntuple *ntuple, const char *name)
{
    const int list = openat(ntuple->directory, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (list < 0)
        return;
    if (flock(list, LOCK_EX | LOCK_NB) == 0) {
        struct ntuple_rule rule;
        bool is_cleared = true;
        while (read(list, &rule, sizeof(rule)) == sizeof(rule))
            is_cleared &= ntuple_driver_delete(ntuple, &rule) == 0;
        if (is_cleared)
            unlinkat(ntuple->directory, name, 0);
    }
    close(list);
}

static void clear_abandoned(const struct ntuple *ntuple)
{
    struct dirent **entries;
    const int count = scandirat(ntuple->directory, ".", &entries, NULL, NULL);

    for (int i = 0; i < count; i++) {
        if (strncmp(entries[i]->d_name, ntuple->prefix, strlen(ntuple->prefix)) == 0)
            clear_if_abandoned(ntuple, entries[i]->d_name);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

/* Now, since a program that has changed its user can no longer make a file there. */
static void start_list(struct ntuple *ntuple)
{
    unsigned long long random = 0;

    if (getentropy(&random, sizeof(random)) < 0)
        return;
    (void)snprintf(ntuple->list_name, sizeof(ntuple->list_name), "%s%llx", ntuple->prefix, random);
    ntuple->list =
        openat(ntuple->directory, ntuple->list_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    flock(ntuple->list, LOCK_EX | LOCK_NB);
}

static bool write_list(const struct ntuple *ntuple)
{
    const ssize_t size = (ssize_t)(ntuple->count * sizeof(*ntuple->rules));
    return pwrite(ntuple->list, ntuple->rules, size, 0) == size &&
           ftruncate(ntuple->list, size) == 0;
}

int ntuple_open(struct ntuple *ntuple, int ifindex, const char *directory)
{
    unsigned long long namespace = 0;
    socklen_t size = sizeof(namespace);

    *ntuple = (struct ntuple){.ifindex = ifindex, .directory = -1, .list = -1};
    ntuple->socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (ntuple->socket < 0)
        return -errno;
    if (!ntuple_driver_has_rules(ntuple)) {
        close(ntuple->socket);
        return -EOPNOTSUPP;
    }

    /* Unlike a namespace's inode number, its cookie is never used again. */
    if (getsockopt(ntuple->socket, SOL_SOCKET, SO_NETNS_COOKIE, &namespace, &size) == 0)
        ntuple->directory = open_directory(directory);
    (void)snprintf(ntuple->prefix, sizeof(ntuple->prefix), "%llu-%d-", namespace, ifindex);
    if (ntuple->directory >= 0) {
        await_turn(ntuple);
        clear_abandoned(ntuple);
        start_list(ntuple);
        end_turn(ntuple);
    }
    return 0;
}

static int add(struct ntuple *ntuple, struct ntuple_rule rule)
{
    if (ntuple->count == NTUPLE_MAX_RULES)
        return -ENOSPC;

    /* Listed first, so that being killed in between leaves no rule that is on no list. */
    ntuple->rules[ntuple->count++] = rule;
    write_list(ntuple);
    const int error = ntuple_driver_insert(ntuple, &ntuple->rules[ntuple->count - 1]);
    if (error)
        ntuple->count--;
    write_list(ntuple);
    return error;
}

int ntuple_direct(struct ntuple *ntuple, uint16_t ip_version, uint16_t port, uint32_t first_queue,
                  uint32_t queue_count)
{
    struct ntuple_rule rule = {
        .queue = first_queue + port % queue_count, .port = port, .ip_version = ip_version};

    await_turn(ntuple);
    /* The port's last holder may have died since we started. */
    clear_abandoned(ntuple);
    int result = ntuple_driver_find(ntuple, &rule);
    if (result == 1)
        result = rule.queue - first_queue < queue_count ? 0 : -EEXIST;
    else if (result == 0)
        result = add(ntuple, rule);
    end_turn(ntuple);
    return result;
}

static void remove_rule(struct ntuple *ntuple, unsigned index)
{
    await_turn(ntuple);
    if (ntuple_driver_delete(ntuple, &ntuple->rules[index]) == 0) {
        ntuple->rules[index] = ntuple->rules[--ntuple->count];
        write_list(ntuple);
    }
    end_turn(ntuple);
}

void ntuple_release(struct ntuple *ntuple, uint16_t ip_version, uint16_t port)
{
    for (unsigned i = ntuple->count; i-- > 0;)
        if (ntuple->rules[i].port == port && ntuple->rules[i].ip_version == ip_version)
            remove_rule(ntuple, i);
}

void ntuple_close(struct ntuple *ntuple)
{
    for (unsigned i = ntuple->count; i-- > 0;)
        remove_rule(ntuple, i);
    if (ntuple->list >= 0 && ntuple->count == 0)
        unlinkat(ntuple->directory, ntuple->list_name, 0);
    if (ntuple->list >= 0)
        close(ntuple->list);
    if (ntuple->directory >= 0)
        close(ntuple->directory);
    close(ntuple->socket);
}
