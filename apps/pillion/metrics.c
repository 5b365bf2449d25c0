/* SPDX-License-Identifier: MIT */
/* pillion metrics: the counters for Prometheus. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "pillion/census.h"
#include "pillion/commands.h"
#include "pillion/exposition.h"
#include "pillion/snapshot.h"

/* Takes the descriptor over. */
static bool fill(int descriptor, const struct snapshot *snapshot, const char *device)
{
    FILE *out = fdopen(descriptor, "w");
    if (!out) {
        close(descriptor);
        return false;
    }
    exposition_write(out, snapshot, device);
    bool written = fflush(out) == 0 && !ferror(out) && fchmod(descriptor, 0644) == 0;
    return fclose(out) == 0 && written;
}

/* The temporary name does not end in .prom, so node_exporter never reads half a file. */
static bool replace_file(const char *path, const struct snapshot *snapshot, const char *device)
{
    char temporary[PATH_MAX];
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        log_line("--output replaces its file, and '%s' is not a regular file; name another", path);
        return false;
    }
    errno = ENAMETOOLONG;
    bool fits = snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path) < PATH_MAX;
    int descriptor = fits ? mkostemp(temporary, O_CLOEXEC) : -1;
    if (descriptor >= 0 && fill(descriptor, snapshot, device) && rename(temporary, path) == 0)
        return true;
    log_line("cannot write '%s': %s; give --output a file in a directory that exists and that this "
             "user may write to",
             path, strerror(errno));
    if (descriptor >= 0)
        unlink(temporary);
    return false;
}

int metrics_main(int argc, char **argv)
{
    struct selection selection;
    const char *path = NULL;
    const struct flag flags[] = {
        SELECTION_FLAGS(&selection),
        {"output", "FILE", "replace this file atomically, instead of printing", flag_text, &path,
         .letter = 'o'},
    };
    const struct command command = {
        .name = "pillion metrics",
        .synopsis = "--dev IF [--output FILE]",
        .description = "Prints the counters in Prometheus's text format, as node_exporter's "
                       "textfile\ncollector reads it.",
        .flags = flags,
        .flag_count = sizeof(flags) / sizeof(*flags),
    };
    /* A file that outlived its interface would go on showing health. */
    if (!selection_parse(&selection, &command, argc, argv) && !path)
        return EXIT_FAILURE;

    selection.census = census_take;
    struct snapshot snapshot = snapshot_take(&selection);
    bool written = true;
    if (path)
        written = replace_file(path, &snapshot, selection.device);
    else
        exposition_write(stdout, &snapshot, selection.device);
    snapshot_free(&snapshot);
    return written && snapshot.is_complete ? EXIT_SUCCESS : EXIT_FAILURE;
}
