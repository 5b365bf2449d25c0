/* SPDX-License-Identifier: MIT */
#include "httpd/watch.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    DIRECTORY_CHANGES = IN_MOVE_SELF | IN_DELETE_SELF,
    /* Unlinking a file, or renaming another over it, changes its attributes. */
    FILE_CHANGES = DIRECTORY_CHANGES | IN_MODIFY | IN_ATTRIB,
};

_Thread_local volatile sig_atomic_t watch_alarms;

static void raise_alarm(int number)
{
    (void)number;
    watch_alarms = (watch_alarms + 1) % SIG_ATOMIC_MAX;
}

static bool open_for_this_thread(struct watch *watch)
{
    struct sigaction action = {.sa_handler = raise_alarm, .sa_flags = SA_RESTART};
    struct f_owner_ex owner = {F_OWNER_TID, gettid()};
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGIO);
    sigaction(SIGIO, &action, NULL);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);

    watch->descriptor = inotify_init1(IN_CLOEXEC);
    if (watch->descriptor < 0)
        return false;
    watch->is_open = true;
    if (fcntl(watch->descriptor, F_SETOWN_EX, &owner) < 0 ||
        fcntl(watch->descriptor, F_SETFL, O_ASYNC | O_NONBLOCK) < 0)
        watch_free(watch);
    return watch->is_open;
}

/* A mark fires once, so a file that keeps changing does not keep waking an idle server. */
static bool mark(struct watch *watch, const char *path, uint32_t changes)
{
    if (watch->count == WATCH_LIMIT)
        return false;
    int id = inotify_add_watch(watch->descriptor, path, changes | IN_ONESHOT | IN_MASK_ADD);
    for (unsigned i = 0; i < watch->count; i++)
        if (watch->marks[i] == id)
            return true;
    if (id >= 0)
        watch->marks[watch->count++] = id;
    return id >= 0;
}

/* From the top down, so that nothing can move unseen between one mark and the next. */
static bool mark_path(struct watch *watch, char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool is_marked = mark(watch, path, DIRECTORY_CHANGES);
        *slash = '/';
        if (!is_marked)
            return false;
    }
    return mark(watch, path, FILE_CHANGES);
}

static bool is_local(const struct statfs *system)
{
    static const uint32_t types[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, TMPFS_MAGIC};
    for (size_t i = 0; i < sizeof(types) / sizeof(*types); i++)
        if ((uint32_t)system->f_type == types[i])
            return true;
    return false;
}

static bool is_watchable(const char *path, const struct file_version *version)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    int descriptor = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
    if (descriptor < 0)
        return false;
    struct stat status;
    struct statfs system;
    bool is_known = fstat(descriptor, &status) == 0 && fstatfs(descriptor, &system) == 0;
    close(descriptor);
    if (!is_known)
        return false;
    struct file_version current = version_of(&status);
    return is_local(&system) && version_equals(&current, version);
}

bool watch_add(struct watch *watch, char *path, const struct file_version *version)
{
    return (watch->is_open || open_for_this_thread(watch)) && mark_path(watch, path) &&
           is_watchable(path, version);
}

void watch_clear(struct watch *watch)
{
    if (watch->count == 0)
        return;
    while (watch->count > 0)
        inotify_rm_watch(watch->descriptor, watch->marks[--watch->count]);
    /* Only the signal matters, but a full queue would send none. */
    char events[4096];
    while (read(watch->descriptor, events, sizeof(events)) > 0)
        continue;
}

void watch_free(struct watch *watch)
{
    if (watch->is_open)
        close(watch->descriptor);
    *watch = (struct watch){0};
}
