/* SPDX-License-Identifier: MIT */
#include "xdp/pins.h"

#include "xdp/pin_mount.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    NAME_SIZE = 40,
    PATH_SIZE = sizeof(PINS_DIRECTORY) + NAME_SIZE + NAME_MAX + 1,
    /* The files stay root's. Only the user can enter their directory. */
    READABLE = 0644,
    WRITABLE = 0666,
    MAX_RACES = 20,
};

static const char *const role_names[ROLE_COUNT] = {"owner", "joiner"};

/* A mount. Its name tells all this, also to a mount namespace that it has not reached. */
struct grant {
    uint32_t program_id;
    enum role role;
    uid_t user;
};

static const char *name_of(struct grant grant, char name[NAME_SIZE])
{
    snprintf(name, NAME_SIZE, "%u.%s.%u", grant.program_id, role_names[grant.role], grant.user);
    return name;
}

static bool next_grant(DIR *directory, struct grant *grant)
{
    char name[NAME_SIZE];

    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        const char *last_dot = strrchr(entry->d_name, '.');
        grant->program_id = (uint32_t)strtoul(entry->d_name, NULL, 10);
        grant->user = last_dot ? (uid_t)strtoul(last_dot + 1, NULL, 10) : 0;
        for (grant->role = 0; grant->role < ROLE_COUNT; grant->role++)
            if (strcmp(entry->d_name, name_of(*grant, name)) == 0)
                return true;
    }
    if (directory)
        closedir(directory);
    return false;
}

/* NULL also if anyone but root could have put something there. */
static DIR *open_grants(void)
{
    DIR *directory = opendir(PINS_DIRECTORY);
    struct stat status;

    if (!directory || (fstat(dirfd(directory), &status) == 0 && status.st_uid == 0 &&
                       !(status.st_mode & (S_IWGRP | S_IWOTH))))
        return directory;
    closedir(directory);
    return NULL;
}

struct grants pins_grants(uint32_t program_id)
{
    struct grants grants = {0};
    struct grant grant;

    for (DIR *directory = open_grants(); next_grant(directory, &grant);)
        if (grant.program_id == program_id)
            grants.users[grant.role] = grant.user;
    return grants;
}

void pins_remove(uint32_t program_id)
{
    char name[NAME_SIZE];
    struct grant grant;

    for (DIR *directory = open_grants(); next_grant(directory, &grant);)
        if (grant.program_id == program_id)
            pin_mount_remove(name_of(grant, name));
}

void pins_sweep(void)
{
    char name[NAME_SIZE];
    struct grant grant;

    for (DIR *directory = open_grants(); next_grant(directory, &grant);) {
        const int program = bpf_prog_get_fd_by_id(grant.program_id);
        if (program >= 0)
            close(program);
        else if (program == -ENOENT)
            pin_mount_remove(name_of(grant, name));
    }
}

static int pin(int mount, int map, unsigned number, mode_t mode)
{
    char path[PATH_SIZE];

    snprintf(path, sizeof(path), "/proc/thread-self/fd/%d/%u", mount, number);
    return bpf_obj_pin(map, path) == 0 && chmod(path, mode) == 0 ? 0 : -errno;
}

static bool is_of_the_lists(const char *map)
{
    return strncmp(map, "list_", strlen("list_")) == 0 || strcmp(map, "bans") == 0 ||
           strcmp(map, "ban_summary") == 0;
}

static int pin_maps(int mount, const struct parts *parts, enum role role)
{
    const bool wants_all = role == ROLE_JOINER;
    int error = 0;

    for (enum part part = PART_CONSTANTS; part < PART_COUNT && !error; part++)
        if (wants_all || part == PART_CONSTANTS || part == PART_COUNTERS)
            error = pin(mount, parts->descriptors[part], part, wants_all ? WRITABLE : READABLE);
    for (unsigned i = 0; i < parts->other_count && !error; i++)
        if (wants_all || is_of_the_lists(parts->others[i].name))
            error = pin(mount, parts->others[i].descriptor, PART_COUNT + i, WRITABLE);
    return error;
}

static int make_once(const struct parts *parts, struct grant grant)
{
    char name[NAME_SIZE];
    const int mount = pin_mount_create();
    if (mount < 0)
        return mount;

    int error = pin_mount_prepare();
    if (!error)
        error = pin_maps(mount, parts, grant.role);
    if (!error)
        error = pin_mount_publish(mount, grant.user, name_of(grant, name));
    close(mount);
    return error;
}

/* Whoever removes another interface's last pins takes the directory away. */
static int make(const struct parts *parts, struct grant grant)
{
    int error = -ENOENT;

    for (int races = 0; races < MAX_RACES && error == -ENOENT; races++)
        error = make_once(parts, grant);
    return error;
}

static const char *cure_for(int error)
{
    switch (error) {
    case -EPERM:
    case -EACCES:
        return "run this as root, with CAP_SYS_ADMIN and CAP_SYS_CHROOT, and free to mount";
    case -EEXIST:
        return RUN_DIRECTORY " and that directory must be root's, and writable by no one else";
    case -EROFS:
        return "run this where /run can be written";
    default:
        return "see that /proc and /run are mounted";
    }
}

int pins_make(const struct parts *parts, const struct grants *grants,
              char message[PIPELINE_MESSAGE_SIZE])
{
    /* Where /run outlasts a reboot, the id may have had a life before. */
    pins_remove(parts->program_id);
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        const struct grant grant = {parts->program_id, role, grants->users[role]};
        const int error = grant.user ? make(parts, grant) : 0;
        if (!error)
            continue;
        pins_remove(parts->program_id);
        snprintf(message, PIPELINE_MESSAGE_SIZE,
                 "cannot pin the pipeline's maps for user %u in " PINS_DIRECTORY ": %s; %s",
                 grant.user, strerror(-error), cure_for(error));
        return error;
    }
    return 0;
}

static int open_pin(const char *mount, const char *name)
{
    LIBBPF_OPTS(bpf_obj_get_opts, to_read, .file_flags = BPF_F_RDONLY);
    char path[PATH_SIZE];

    snprintf(path, sizeof(path), PINS_DIRECTORY "/%s/%s", mount, name);
    const int map = bpf_obj_get(path);
    return map == -EACCES ? bpf_obj_get_opts(path, &to_read) : map;
}

int pins_open(enum role role, uint32_t program_id, struct parts *parts)
{
    char name[NAME_SIZE], path[PATH_SIZE];
    int maps[PIPELINE_MAX_MAPS];
    struct statfs kind;
    unsigned count = 0;

    snprintf(path, sizeof(path), PINS_DIRECTORY "/%s",
             name_of((struct grant){program_id, role, geteuid()}, name));
    DIR *directory = opendir(path);
    if (!directory)
        return -ENOENT;
    int error = fstatfs(dirfd(directory), &kind) == 0 && kind.f_type == BPF_FS_MAGIC ? 0 : -ENOENT;
    for (const struct dirent *entry;
         !error && count < PIPELINE_MAX_MAPS && (entry = readdir(directory));) {
        /* The kernel's own files there have a dot. */
        if (strchr(entry->d_name, '.'))
            continue;
        maps[count] = open_pin(name, entry->d_name);
        error = maps[count] < 0 ? maps[count] : 0;
        count += !error;
    }
    closedir(directory);
    if (!error)
        return parts_from_pins(parts, program_id, maps, count, role == ROLE_OWNER);
    while (count > 0)
        close(maps[--count]);
    return error;
}
