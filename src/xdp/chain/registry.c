/* SPDX-License-Identifier: MIT */
#include "xdp/chain/registry.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define USUAL_BPFFS "/sys/fs/bpf"

enum {
    PATH_SIZE = 96,
    PAUSE_US = 10000,
    PAUSES_FOR_THE_LOCK = 500,
};

struct path {
    char text[PATH_SIZE];
};

static struct path directory_of(int ifindex, uint32_t id)
{
    struct path path;
    snprintf(path.text, sizeof(path.text), "dispatch-%d-%u", ifindex, id);
    return path;
}

/* Before Linux 6.5, bpf(2) takes no directory's descriptor. */
static struct path pin_of(int registry, int ifindex, uint32_t id, int slot, const char *kind)
{
    struct path path;
    snprintf(path.text, sizeof(path.text), "/proc/thread-self/fd/%d/dispatch-%d-%u/prog%d-%s",
             registry, ifindex, id, slot, kind);
    return path;
}

static int open_in(const char *bpffs, int ifindex, uint32_t id)
{
    const int top = open(bpffs, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct statfs kind;
    int registry = -1;

    if (top < 0)
        return -ENOENT;
    if (fstatfs(top, &kind) == 0 && kind.f_type == BPF_FS_MAGIC) {
        if (!id)
            mkdirat(top, "xdp", S_IRWXU);
        registry = openat(top, "xdp", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    close(top);
    if (registry < 0)
        return -ENOENT;
    if (!id || faccessat(registry, directory_of(ifindex, id).text, F_OK, AT_EACCESS) == 0)
        return registry;
    close(registry);
    return -ENOENT;
}

static int search_mounts(int ifindex, uint32_t id)
{
    FILE *mounts = setmntent("/proc/thread-self/mounts", "re");
    char line[PATH_MAX];
    struct mntent mount;
    int registry = -ENOENT;

    if (!mounts)
        return registry;
    while (registry < 0 && getmntent_r(mounts, &mount, line, sizeof(line)))
        if (strcmp(mount.mnt_type, "bpf") == 0)
            registry = open_in(mount.mnt_dir, ifindex, id);
    endmntent(mounts);
    return registry;
}

/* A program's id is the whole machine's, so pins that are filed under it are right wherever. */
static int find(int ifindex, uint32_t id)
{
    const char *chosen = secure_getenv("LIBXDP_BPFFS");
    int registry = open_in(chosen ? chosen : USUAL_BPFFS, ifindex, id);

    if (registry < 0 && id)
        registry = search_mounts(ifindex, id);
    /* `ip netns exec` mounts another /sys. */
    if (registry < 0 && id)
        registry = open_in("/proc/1/root" USUAL_BPFFS, ifindex, id);
    return registry;
}

int registry_open(int ifindex, uint32_t dispatcher_id)
{
    const int registry = find(ifindex, dispatcher_id);
    if (registry < 0)
        return registry;

    for (int pauses = 0; pauses < PAUSES_FOR_THE_LOCK; pauses++) {
        if (flock(registry, LOCK_EX | LOCK_NB) == 0)
            return registry;
        usleep(PAUSE_US);
    }
    close(registry);
    return -ETIMEDOUT;
}

int registry_read_members(int registry, int ifindex, struct dispatcher *dispatcher)
{
    for (int slot = 0; slot < dispatcher->settings.slots.count; slot++) {
        dispatcher->members[slot] =
            bpf_obj_get(pin_of(registry, ifindex, dispatcher->id, slot, "prog").text);
        if (dispatcher->members[slot] < 0)
            return dispatcher->members[slot];
    }
    return 0;
}

int registry_add(int registry, int ifindex, const struct dispatcher *dispatcher)
{
    const uint32_t id = dispatcher->id;
    int error = mkdirat(registry, directory_of(ifindex, id).text, S_IRWXU) == 0 ? 0 : -errno;

    for (int slot = 0; slot < dispatcher->settings.slots.count && !error; slot++) {
        error =
            bpf_obj_pin(dispatcher->links[slot], pin_of(registry, ifindex, id, slot, "link").text);
        if (!error)
            error = bpf_obj_pin(dispatcher->members[slot],
                                pin_of(registry, ifindex, id, slot, "prog").text);
    }
    if (error)
        registry_remove(registry, ifindex, dispatcher);
    return error;
}

void registry_remove(int registry, int ifindex, const struct dispatcher *dispatcher)
{
    for (int slot = 0; slot < dispatcher->settings.slots.count; slot++) {
        unlink(pin_of(registry, ifindex, dispatcher->id, slot, "link").text);
        unlink(pin_of(registry, ifindex, dispatcher->id, slot, "prog").text);
    }
    unlinkat(registry, directory_of(ifindex, dispatcher->id).text, AT_REMOVEDIR);
}
