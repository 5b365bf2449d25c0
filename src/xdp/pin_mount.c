/* SPDX-License-Identifier: MIT */
#include "xdp/pin_mount.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    MAX_PLACES = 16,
    PROC_PATH_SIZE = 64,
};

/* A mount namespace, and the directory of the pins as it shows there. */
struct place {
    int namespace;
    int directory;
};

struct publication {
    struct place places[MAX_PLACES]; /* ours first, then those of our ancestors */
    unsigned count;
    int mount;
    const char *name;
    int error;
};

static int make_directory(const char *path)
{
    struct stat status;

    if ((mkdir(path, 0755) != 0 && errno != EEXIST) || lstat(path, &status) != 0)
        return -errno;
    if (!S_ISDIR(status.st_mode) || status.st_uid != 0 || status.st_mode & (S_IWGRP | S_IWOTH))
        return -EEXIST;
    /* Whoever made it may have had a strict umask. */
    return (status.st_mode & 0755) == 0755 || chmod(path, 0755) == 0 ? 0 : -errno;
}

int pin_mount_prepare(void)
{
    const int error = make_directory(RUN_DIRECTORY);
    return error ? error : make_directory(PINS_DIRECTORY);
}

int pin_mount_create(void)
{
    const int context = fsopen("bpf", FSOPEN_CLOEXEC);
    if (context < 0)
        return -errno;
    int mount = -1;
    if (fsconfig(context, FSCONFIG_SET_STRING, "mode", "0700", 0) == 0 &&
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        mount = fsmount(context, FSMOUNT_CLOEXEC,
                        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    const int result = mount < 0 ? -errno : mount;
    close(context);
    return result;
}

static bool is_same_file(int one, int other)
{
    struct stat a, b;
    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static void close_place(struct place place)
{
    if (place.namespace >= 0)
        close(place.namespace);
    if (place.directory >= 0)
        close(place.directory);
}

static int open_in(const char *process, const char *path, int flags)
{
    char whole[PROC_PATH_SIZE];
    snprintf(whole, sizeof(whole), "/proc/%s/%s", process, path);
    return open(whole, flags | O_CLOEXEC);
}

/* Replaces the pid with that of its parent, or of init if it has none here. */
static bool go_to_parent(char process[16])
{
    char status[512] = "";
    const int file = open_in(process, "status", O_RDONLY);
    if (file < 0)
        return false;
    const bool is_read = read(file, status, sizeof(status) - 1) > 0;
    close(file);
    const char *line = is_read ? strstr(status, "\nPPid:") : NULL;
    const bool is_init = strcmp(process, "1") == 0;
    if (is_init || !line || sscanf(line, " PPid: %15[0-9]", process) != 1)
        return false;
    /* The parent is outside the container, as after `docker exec`. */
    if (strcmp(process, "0") == 0)
        process[0] = '1';
    return true;
}

/*
 * `ip netns exec` and systemd give a command a mount namespace that ends with it. The search ends
 * at a process that has another /run, so it never leaves a container.
 */
static void find_places(struct publication *job)
{
    char process[16] = "thread-self";

    do {
        const struct place place = {open_in(process, "ns/mnt", O_RDONLY),
                                    open_in(process, "root" PINS_DIRECTORY, O_PATH)};
        if (place.namespace < 0 || place.directory < 0 ||
            (job->count > 0 && !is_same_file(place.directory, job->places[0].directory))) {
            close_place(place);
            return;
        }
        if (job->count > 0 && is_same_file(place.namespace, job->places[job->count - 1].namespace))
            close_place(place);
        else
            job->places[job->count++] = place;
    } while (job->count < MAX_PLACES && go_to_parent(process));
}

static bool shows_bpffs(int directory, const char *name)
{
    struct statfs kind;
    const int inside = openat(directory, name, O_PATH | O_CLOEXEC);
    if (inside < 0)
        return false;
    const bool is_bpffs = fstatfs(inside, &kind) == 0 && kind.f_type == BPF_FS_MAGIC;
    close(inside);
    return is_bpffs;
}

/* From the outermost inwards, since a mount may reach the inner ones by itself. */
static int mount_everywhere(struct publication *job)
{
    int tree = fcntl(job->mount, F_DUPFD_CLOEXEC, 0);
    int error = tree < 0 || (job->count > 1 && unshare(CLONE_FS) != 0) ? -errno : 0;

    for (unsigned i = job->count; i-- > 0 && !error;) {
        const struct place *place = &job->places[i];
        if (shows_bpffs(place->directory, job->name))
            continue;
        if ((job->count > 1 && setns(place->namespace, CLONE_NEWNS) != 0) ||
            move_mount(tree, "", place->directory, job->name, MOVE_MOUNT_F_EMPTY_PATH) != 0) {
            error = -errno;
            break;
        }
        close(tree);
        tree = open_tree(place->directory, job->name, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        error = tree < 0 ? -errno : 0;
    }
    if (tree >= 0)
        close(tree);
    return error;
}

static void *travel(void *job)
{
    ((struct publication *)job)->error = mount_everywhere(job);
    return NULL;
}

/* Entering a mount namespace also changes the root and the working directory. */
static int mount_from_a_thread(struct publication *job)
{
    pthread_t thread;
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&thread, NULL, travel, job);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return -error;
    pthread_join(thread, NULL);
    return job->error;
}

int pin_mount_publish(int mount, uid_t user, const char *name)
{
    /* Opening a pin ignores this. It keeps the user from chmod, and from making pins here. */
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    struct publication job = {.mount = mount, .name = name};

    if (fchownat(mount, "", user, 0, AT_EMPTY_PATH) != 0 ||
        mount_setattr(mount, "", AT_EMPTY_PATH, &read_only, sizeof(read_only)) != 0)
        return -errno;
    find_places(&job);
    if (job.count == 0)
        return -ENOENT;
    const int error =
        mkdirat(job.places[0].directory, name, 0700) == 0 ? mount_from_a_thread(&job) : -errno;
    while (job.count > 0)
        close_place(job.places[--job.count]);
    return error;
}

void pin_mount_remove(const char *name)
{
    char path[sizeof(PINS_DIRECTORY) + NAME_MAX + 1];

    snprintf(path, sizeof(path), PINS_DIRECTORY "/%s", name);
    umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW);
    /* With the mount point, the kernel takes away what other namespaces have mounted on it. */
    if (rmdir(path) == 0 && rmdir(PINS_DIRECTORY) == 0)
        rmdir(RUN_DIRECTORY);
}
