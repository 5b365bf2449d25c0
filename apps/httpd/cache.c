/* SPDX-License-Identifier: MIT */
#include "httpd/cache.h"

#include <stdalign.h>
#include <sys/mman.h>

enum {
    /* Colliding paths can cost no more than this many comparisons, so the hash needs no key. */
    PROBE_LIMIT = 8,
    /* Setting a watch and removing it costs about as much as this many checks. */
    CHECKS_BEFORE_WATCHING = 16,
};

bool cache_init(struct cache *cache, const char *root)
{
    void *arena =
        mmap(NULL, CACHE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena == MAP_FAILED)
        return false;
    /* A huge page would make 2 MiB resident for the first small file. */
    madvise(arena, CACHE_BYTES, MADV_NOHUGEPAGE);
    cache->root = root;
    cache->arena = arena;
    return true;
}

void cache_free(struct cache *cache)
{
    watch_free(&cache->watch);
    if (cache->arena)
        munmap(cache->arena, CACHE_BYTES);
}

void cache_clear(struct cache *cache)
{
    if (cache->used > 0)
        memset(cache->slots, 0, sizeof(cache->slots));
    cache->used = 0;
    watch_clear(&cache->watch);
}

static size_t hash_of(struct http_text path)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < path.length; i++)
        hash = hash * 33 + (unsigned char)path.data[i];
    return (size_t)((hash * UINT64_C(0x9e3779b97f4a7c15)) >> 40);
}

/* The slot that holds the path or is free for it, or NULL. */
static struct cached_file **slot_for(struct cache *cache, struct http_text path)
{
    size_t hash = hash_of(path);
    for (size_t probe = 0; probe < PROBE_LIMIT; probe++) {
        struct cached_file **slot = &cache->slots[(hash + probe) % CACHE_SLOTS];
        if (!*slot || ((*slot)->path.length == path.length &&
                       memcmp((*slot)->path.data, path.data, path.length) == 0))
            return slot;
    }
    return NULL;
}

/* stat follows links anywhere, but only the very file that was read inside the root can match. */
static bool matches_disk(const struct cached_file *file)
{
    struct stat status;
    if (stat(file->disk_path, &status) != 0)
        return false;
    struct file_version current = version_of(&status);
    return version_equals(&current, &file->version);
}

const struct cached_file *cache_find(struct cache *cache, struct http_text path, uint64_t batch)
{
    struct cached_file **slot = slot_for(cache, path);
    struct cached_file *file = slot ? *slot : NULL;
    if (!file || file->alarms == watch_alarms || file->checked_in == batch)
        return file;
    if (!matches_disk(file))
        return NULL;
    file->checked_in = batch;

    sig_atomic_t alarms = watch_alarms;
    if (++file->checks == CHECKS_BEFORE_WATCHING &&
        watch_add(&cache->watch, file->disk_path, &file->version))
        file->alarms = alarms;
    return file;
}

void cache_add(struct cache *cache, struct http_text path, const struct file_version *version,
               struct http_text response, uint64_t batch)
{
    size_t root_length = strlen(cache->root);
    size_t size = sizeof(struct cached_file) + root_length + 1 + path.length + 1 + response.length;
    size += -size % alignof(struct cached_file);
    struct cached_file **slot = slot_for(cache, path);
    if (!slot || size > CACHE_BYTES - cache->used)
        return;

    struct cached_file *file = (struct cached_file *)(cache->arena + cache->used);
    *file = (struct cached_file){.version = *version, .checked_in = batch, .alarms = -1};
    char *at = mempcpy(file->disk_path, cache->root, root_length);
    *at++ = '/';
    file->path = (struct http_text){at, path.length};
    at = mempcpy(at, path.data, path.length);
    *at++ = '\0';
    file->response = (struct http_text){at, response.length};
    memcpy(at, response.data, response.length);
    cache->used += size;
    *slot = file;
}
