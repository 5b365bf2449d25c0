/* SPDX-License-Identifier: MIT */
/* libbpf's linker takes only paths, so it is given those of files in memory. */
#include "xdp/stage/object.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct memory_file {
    int descriptor;
    char path[48];
};

static int create(struct memory_file *file, const void *bytes, size_t size)
{
    file->descriptor = memfd_create("pillion-stage", MFD_CLOEXEC);
    if (file->descriptor < 0)
        return -errno;
    snprintf(file->path, sizeof(file->path), "/proc/thread-self/fd/%d", file->descriptor);
    const ssize_t written = write(file->descriptor, bytes, size);
    if (written < 0)
        return -errno;
    return (size_t)written == size ? 0 : -ENOMEM;
}

static void discard(const struct memory_file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
}

static int add(struct bpf_linker *linker, const void *bytes, size_t size)
{
    struct memory_file file;
    int error = create(&file, bytes, size);

    if (!error)
        error = bpf_linker__add_file(linker, file.path, NULL);
    discard(&file);
    return error;
}

static int read_all(const struct memory_file *file, void **bytes, size_t *size)
{
    const off_t end = lseek(file->descriptor, 0, SEEK_END);

    *bytes = end > 0 ? malloc(end) : NULL;
    *size = end;
    return *bytes && pread(file->descriptor, *bytes, end, 0) == end ? 0 : -ENOMEM;
}

int stage_object_link(const struct stage_object *object, const void *pipeline, size_t pipeline_size,
                      void **linked, size_t *linked_size)
{
    struct memory_file result;
    int error = create(&result, "", 0);
    struct bpf_linker *linker = error ? NULL : bpf_linker__new(result.path, NULL);

    if (!error)
        error = linker ? add(linker, pipeline, pipeline_size) : -errno;
    if (!error)
        error = add(linker, object->file.bytes, object->file.size);
    if (!error)
        error = bpf_linker__finalize(linker);
    bpf_linker__free(linker);
    if (!error)
        error = read_all(&result, linked, linked_size);
    discard(&result);
    return error;
}
