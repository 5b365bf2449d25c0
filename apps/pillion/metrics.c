/* SPDX-License-Identifier: MIT */
/* pillion metrics: the counters for Prometheus. */
#include <stdlib.h>

#include "pillion/census.h"
#include "pillion/commands.h"
#include "pillion/exposition.h"
#include "pillion/whole_file.h"

struct page {
    const struct snapshot *snapshot;
    const char *device;
};

static void write_page(FILE *out, const void *content)
{
    const struct page *page = content;
    exposition_write(out, page->snapshot, page->device);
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
        written =
            whole_file_replace(path, 0644, write_page, &(struct page){&snapshot, selection.device});
    else
        exposition_write(stdout, &snapshot, selection.device);
    snapshot_free(&snapshot);
    return written && snapshot.is_complete ? EXIT_SUCCESS : EXIT_FAILURE;
}
