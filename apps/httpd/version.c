/* SPDX-License-Identifier: MIT */
#include "httpd/version.h"

#include "common/clock.h"

struct file_version version_of(const struct stat *status)
{
    return (struct file_version){
        .device = status->st_dev,
        .inode = status->st_ino,
        .size = (uint64_t)status->st_size,
        .modified = status->st_mtim,
        .changed = status->st_ctim,
    };
}

static bool same_time(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

bool version_has_same_content(const struct file_version *one, const struct file_version *other)
{
    return one->size == other->size && same_time(one->modified, other->modified);
}

bool version_equals(const struct file_version *one, const struct file_version *other)
{
    return one->device == other->device && one->inode == other->inode &&
           version_has_same_content(one, other) && same_time(one->changed, other->changed);
}

bool version_is_settled(const struct file_version *version, int64_t moment)
{
    /* Two ticks of the slowest kernel clock, or of a file system that keeps whole seconds. */
    int64_t margin = version->changed.tv_nsec == 0 ? 2 * SECOND : 20 * MILLISECOND;
    int64_t seconds = moment / SECOND;
    if (version->changed.tv_sec < seconds - 3 || version->changed.tv_sec > seconds + 3)
        return true;
    int64_t age = moment - (version->changed.tv_sec * SECOND + version->changed.tv_nsec);
    return age > margin || age < -margin;
}

static uint64_t mix(uint64_t digest, uint64_t value)
{
    digest = (digest ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return digest ^ (digest >> 32);
}

/* The change time is in it because a copy can keep the size and the modification time. */
void version_write_tag(const struct file_version *version, char tag[VERSION_TAG_SIZE])
{
    uint64_t digest = mix(mix(0, version->inode), version->size);
    digest = mix(mix(digest, version->modified.tv_sec), version->modified.tv_nsec);
    digest = mix(mix(digest, version->changed.tv_sec), version->changed.tv_nsec);

    *tag++ = '"';
    for (int shift = 60; shift >= 0; shift -= 4)
        *tag++ = "0123456789abcdef"[(digest >> shift) % 16];
    *tag++ = '"';
    *tag = '\0';
}
