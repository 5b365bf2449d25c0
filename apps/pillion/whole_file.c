/* SPDX-License-Identifier: MIT */
#include "pillion/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"

/* Takes the descriptor over. */
static bool fill(int descriptor, mode_t mode, whole_file_writer *write, const void *content)
{
    FILE *out = fdopen(descriptor, "w");
    if (!out) {
        close(descriptor);
        return false;
    }
    write(out, content);
    bool written =
        fflush(out) == 0 && !ferror(out) && fchmod(descriptor, mode) == 0 && fsync(descriptor) == 0;
    return fclose(out) == 0 && written;
}

/* Or else a power cut could bring the old file back. Not every directory can be read. */
static void sync_directory_of(char *path)
{
    const int directory = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (directory >= 0) {
        fsync(directory);
        close(directory);
    }
}

/* The temporary name has another ending, so a reader of *.prom never takes it for the file. */
bool whole_file_replace(const char *path, mode_t mode, whole_file_writer *write,
                        const void *content)
{
    char temporary[PATH_MAX];
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        log_line("the file would be replaced, and '%s' is not a regular file; name another", path);
        return false;
    }
    errno = ENAMETOOLONG;
    bool fits = snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path) < PATH_MAX;
    int descriptor = fits ? mkostemp(temporary, O_CLOEXEC) : -1;
    if (descriptor >= 0 && fill(descriptor, mode, write, content) && rename(temporary, path) == 0) {
        sync_directory_of(temporary);
        return true;
    }
    log_line("cannot write '%s': %s; name a file in a directory that exists, has room, and that "
             "this user may write to",
             path, strerror(errno));
    if (descriptor >= 0)
        unlink(temporary);
    return false;
}
