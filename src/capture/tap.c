/* SPDX-License-Identifier: MIT */
#include "capture/tap.h"

#include "capture/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

static int copy_request(struct capture *capture, const void *data, size_t size)
{
    if (size < sizeof(*capture->request))
        return -EINVAL;
    struct capture_request *request = capture->request = malloc(size);
    if (!request)
        return -ENOMEM;
    memcpy(request, data, size);
    size_t count = request->instruction_count;
    bool is_valid = request->snap_length > 0 && request->snap_length <= CAPTURE_MAX_SNAP_LENGTH &&
                    count <= CAPTURE_MAX_INSTRUCTIONS &&
                    size >= sizeof(*request) + count * sizeof(*request->instructions) &&
                    filter_is_safe(request->instructions, count);
    return is_valid ? 0 : -EINVAL;
}

/* Memory that can shrink, or lose huge pages, would let its owner send us SIGBUS. */
static int map_memory(struct capture *capture, int memory, unsigned count)
{
    struct stat status;
    struct statfs system;
    int seals = fcntl(memory, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(memory, &system) < 0 ||
        system.f_type != TMPFS_MAGIC || fstat(memory, &status) < 0 ||
        status.st_size > CAPTURE_MAX_MEMORY)
        return -EINVAL;
    size_t size = (size_t)status.st_size;
    if (capture_ring_size(size, count) < CAPTURE_MIN_RING)
        return -ENOBUFS;
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, memory, 0);
    if (mapped == MAP_FAILED)
        return errno == EAGAIN ? -ENOMEM : -errno;
    capture->memory = mapped;
    capture->memory_size = size;
    return 0;
}

int capture_open(const void *request, size_t size, int memory, unsigned count,
                 struct capture **capture)
{
    struct capture *made =
        aligned_alloc(_Alignof(struct capture), sizeof(*made) + count * sizeof(*made->taps));
    if (!made)
        return -ENOMEM;
    *made = (struct capture){0};
    int error = copy_request(made, request, size);
    if (!error)
        error = map_memory(made, memory, count);
    if (error) {
        capture_close(made);
        return error;
    }
    size_t ring_size = capture_ring_size(made->memory_size, count);
    for (unsigned i = 0; i < count; i++)
        made->taps[i] = (struct tap){
            .request = made->request,
            .ring = (struct capture_ring *)((char *)made->memory + i * ring_size),
            .capacity = ring_size - sizeof(struct capture_ring),
        };
    *capture = made;
    return 0;
}

void capture_close(struct capture *capture)
{
    if (capture->memory)
        munmap(capture->memory, capture->memory_size);
    free(capture->request);
    free(capture);
}

/* Whatever the reader claims, it can only spoil its own frames. */
static bool has_room(struct tap *tap, size_t size)
{
    if (tap->written - tap->read <= tap->capacity - size)
        return true;
    tap->read = atomic_load_explicit(&tap->ring->read, memory_order_acquire);
    return tap->written - tap->read <= tap->capacity - size;
}

static void put(struct tap *tap, const void *data, size_t size)
{
    capture_ring_put(tap->ring, tap->capacity, tap->written, data, size);
    tap->written += size;
}

static void write_frame(struct tap *tap, struct capture_record record, const struct piece *pieces,
                        unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        record.length += pieces[i].length;
    tap->seen++;
    record.kept = min_u32(filter_run(tap->request->instructions, pieces, record.length),
                          min_u32(record.length, tap->request->snap_length));
    if (record.kept == 0)
        return;
    size_t size = sizeof(record) + record.kept;
    if (size > tap->capacity || !has_room(tap, size)) {
        tap->lost++;
        return;
    }
    record.lost_before = tap->lost - tap->lost_and_told;
    tap->lost_and_told = tap->lost;
    put(tap, &record, sizeof(record));
    for (uint32_t i = 0, left = record.kept; i < count && left > 0; i++) {
        uint32_t part = min_u32(left, pieces[i].length);
        put(tap, pieces[i].data, part);
        left -= part;
    }
}

static struct capture_record begin_batch(struct tap *tap, bool is_outgoing)
{
    atomic_store(&tap->ring->is_writing, true);
    return (struct capture_record){.time = capture_clock(), .is_outgoing = is_outgoing};
}

static void end_batch(struct tap *tap)
{
    atomic_store_explicit(&tap->ring->seen, tap->seen, memory_order_relaxed);
    atomic_store_explicit(&tap->ring->lost, tap->lost, memory_order_relaxed);
    atomic_store_explicit(&tap->ring->written, tap->written, memory_order_release);
    atomic_store_explicit(&tap->ring->is_writing, false, memory_order_release);
}

/* Never inlined, so that the fast path's code stays as small as it is without them. */
__attribute__((noinline)) void tap_received(struct tap *taps, const struct piece *pieces,
                                            const uint8_t *piece_counts, unsigned count)
{
    for (struct tap *tap = taps; tap; tap = tap->next) {
        struct capture_record record = begin_batch(tap, false);
        const struct piece *first = pieces;
        for (unsigned i = 0; i < count; first += piece_counts[i++])
            write_frame(tap, record, first, piece_counts[i]);
        end_batch(tap);
    }
}

__attribute__((noinline)) void tap_sending(struct tap *taps, const struct io_frame *frames,
                                           unsigned count)
{
    for (struct tap *tap = taps; tap && count > 0; tap = tap->next) {
        struct capture_record record = begin_batch(tap, true);
        for (unsigned i = 0; i < count; i++)
            if (frames[i].length > 0)
                write_frame(tap, record, &(struct piece){frames[i].data, frames[i].length}, 1);
        end_batch(tap);
    }
}

void tap_sending_unaddressed(struct tap *taps, const uint8_t *frame)
{
    static const uint8_t no_addresses[2 * MAC_SIZE];
    const uint8_t *ethertype = frame + sizeof(no_addresses);
    const uint8_t *ip = frame + ETHERNET_HEADER;
    uint32_t length =
        load_be16(ethertype) == ETHERTYPE_V4 ? load_be16(ip + 2) : IPV6_HEADER + load_be16(ip + 4);
    const struct piece pieces[] = {{no_addresses, sizeof(no_addresses)}, {ethertype, 2 + length}};

    for (struct tap *tap = taps; tap; tap = tap->next) {
        write_frame(tap, begin_batch(tap, true), pieces, 2);
        end_batch(tap);
    }
}
