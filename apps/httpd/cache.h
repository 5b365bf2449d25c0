/* SPDX-License-Identifier: MIT */
/*
 * One worker's whole responses for small files. They hold the date, so all are dropped together
 * each second. That leaves nothing to evict or free, and bounds how long a change can hide that
 * moves no timestamp, such as a write through mmap.
 */
#ifndef HTTPD_CACHE_H
#define HTTPD_CACHE_H

#include "http/text.h"
#include "httpd/watch.h"

enum {
    CACHE_FILE_LIMIT = 16 * 1024,
    CACHE_BYTES = 4 * 1024 * 1024,
    CACHE_SLOTS = 8192,
};

struct cached_file {
    struct file_version version;
    uint64_t checked_in; /* the batch in which it was last compared with the disk */
    sig_atomic_t alarms; /* their number before it was watched, or -1 */
    unsigned checks;
    struct http_text response; /* the head, its empty line and the content */
    struct http_text path;
    char disk_path[];
};

struct cache {
    const char *root;
    char *arena;
    size_t used;
    struct watch watch;
    struct cached_file *slots[CACHE_SLOTS];
};

/* The cache must be all zero. Memory is reserved, and becomes resident only as it is used. */
bool cache_init(struct cache *cache, const char *root);
void cache_free(struct cache *cache);
void cache_clear(struct cache *cache);

/*
 * The file, if the disk still has that version. The disk is asked once in each batch, until the
 * file has proved popular enough to be watched. One thread must make all calls of this and
 * cache_clear.
 */
const struct cached_file *cache_find(struct cache *cache, struct http_text path, uint64_t batch);

/* Copies the response of a file that was read in this batch, if there is room. */
void cache_add(struct cache *cache, struct http_text path, const struct file_version *version,
               struct http_text response, uint64_t batch);

#endif
