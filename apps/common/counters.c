/* SPDX-License-Identifier: MIT */
#include "common/counters.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"

static bool fail(const char *path)
{
    log_line("cannot write the counters to '%s': %s; give --counters a file in a directory that "
             "exists and that this user may write to",
             path, strerror(errno));
    return false;
}

/* Beside the file, since a rename cannot cross file systems. */
static int create_temporary(const char *path, char name[PATH_MAX])
{
    if (snprintf(name, PATH_MAX, "%s.XXXXXX", path) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return mkostemp(name, O_CLOEXEC);
}

/* In a sticky directory such as /tmp, anyone may create a file, but not replace another's. */
static bool is_out_of_reach(const char *path, const struct stat *file)
{
    char copy[PATH_MAX];
    struct stat directory;
    uid_t self = geteuid();
    snprintf(copy, sizeof(copy), "%s", path);
    return self != 0 && self != file->st_uid && stat(dirname(copy), &directory) == 0 &&
           directory.st_mode & S_ISVTX && self != directory.st_uid;
}

bool counters_check_path(const char *path)
{
    if (!path)
        return true;
    /* The rename would put a file in the place of /dev/null or /dev/stdout. */
    struct stat status;
    bool exists = lstat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode)) {
        log_line("--counters replaces its file, and '%s' is not a regular file; name another",
                 path);
        return false;
    }
    if (exists && is_out_of_reach(path, &status)) {
        log_line("--counters replaces its file, and '%s' is another user's; remove it", path);
        return false;
    }
    char name[PATH_MAX];
    int descriptor = create_temporary(path, name);
    if (descriptor < 0)
        return fail(path);
    close(descriptor);
    unlink(name);
    return true;
}

static bool replace_file(const char *path, const char *text, size_t length)
{
    char name[PATH_MAX];
    int descriptor = create_temporary(path, name);
    if (descriptor < 0)
        return fail(path);
    errno = ENOSPC; /* what a short write means */
    bool written = write(descriptor, text, length) == (ssize_t)length;
    fchmod(descriptor, 0644);
    if (close(descriptor) == 0 && written && rename(name, path) == 0)
        return true;
    fail(path);
    unlink(name);
    return false;
}

/* The caller frees the text. Names hold nothing that JSON would escape. */
static char *format_json(const struct pillion_counter *counters, int count, size_t *length)
{
    char *text = NULL;
    FILE *out = open_memstream(&text, length);
    if (!out)
        return NULL;
    fputs("{\"version\":1,\"counters\":{", out);
    for (int i = 0; i < count; i++)
        fprintf(out, "%s\"%s\":%" PRIu64, i ? "," : "", counters[i].name, counters[i].value);
    fputs("}}\n", out);
    bool failed = ferror(out);
    if (fclose(out) != 0 || failed) {
        free(text);
        return NULL;
    }
    return text;
}

static char *collect_json(struct pillion *stack, const struct pillion_counter *own, int own_count,
                          size_t *length)
{
    int count = pillion_counters(stack, NULL, 0);
    struct pillion_counter *all = calloc((size_t)count + (size_t)own_count, sizeof(*all));
    if (!all)
        return NULL;
    pillion_counters(stack, all, count);
    memcpy(all + count, own, (size_t)own_count * sizeof(*own));
    char *text = format_json(all, count + own_count, length);
    free(all);
    return text;
}

bool counters_write(const char *path, struct pillion *stack, const struct pillion_counter *own,
                    int own_count)
{
    size_t length;
    char *text = collect_json(stack, own, own_count, &length);
    if (!text) {
        log_line("cannot report the counters: out of memory");
        return false;
    }
    bool written = path ? replace_file(path, text, length) : fputs(text, stderr) >= 0;
    free(text);
    return written;
}
