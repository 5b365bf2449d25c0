/* SPDX-License-Identifier: MIT */
/* libbpf's reader would take one more descriptor, and cannot stop after a batch. */
#include "xdp/relay.h"

#include "layout.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t writers_size(void)
{
    return (size_t)getpagesize() + 2 * (size_t)LAYOUT_RELAY_SIZE;
}

int relay_open(struct relay *relay)
{
    const int page = getpagesize();
    const int ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "relay", 0, 0, LAYOUT_RELAY_SIZE, NULL);
    if (ring < 0)
        return ring;

    void *readers = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0);
    uint8_t *writers = readers == MAP_FAILED
                           ? MAP_FAILED
                           : mmap(NULL, writers_size(), PROT_READ, MAP_SHARED, ring, page);
    if (writers == MAP_FAILED) {
        const int error = -errno;
        if (readers != MAP_FAILED)
            munmap(readers, page);
        close(ring);
        return error;
    }
    *relay = (struct relay){ring, readers, (void *)writers, writers + page};
    return 0;
}

void relay_close(struct relay *relay)
{
    if (!relay->read)
        return;
    munmap(relay->read, getpagesize());
    munmap(relay->written, writers_size());
    close(relay->ring);
    *relay = (struct relay){0};
}

static const uint8_t *oldest_record(const struct relay *relay)
{
    return relay->records +
           atomic_load_explicit(relay->read, memory_order_relaxed) % LAYOUT_RELAY_SIZE;
}

static uint32_t size_and_flags(const uint8_t *record)
{
    return atomic_load((const _Atomic uint32_t *)record);
}

const uint8_t *relay_first(const struct relay *relay, uint32_t *length)
{
    const uint8_t *record = oldest_record(relay);
    if (relay_is_empty(relay) || size_and_flags(record) & BPF_RINGBUF_BUSY_BIT)
        return NULL;
    const struct relayed_frame *frame = (const void *)(record + BPF_RINGBUF_HDR_SZ);
    *length = frame->length;
    return frame->bytes;
}

/* Sequentially consistent: the kernel wakes only a reader that it sees to have caught up. */
void relay_pop(const struct relay *relay)
{
    const uint32_t size = BPF_RINGBUF_HDR_SZ + size_and_flags(oldest_record(relay));
    atomic_fetch_add(relay->read, (size + 7) & ~7U);
}
