/* SPDX-License-Identifier: MIT */
/* Slots as a zero-copy driver sees them, which no testbed's does with metadata. */
#include "io/xsk_rings.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

enum {
    CHUNKS = 8,
    TCP_START = ETHERNET_HEADER + IPV4_HEADER,
    CHECKSUM_REQUEST = 1 << 1,
};

static struct {
    _Alignas(8) uint8_t area[CHUNKS * XSK_SMALL_FRAME];
    struct xdp_desc descriptors[CHUNKS];
    uint64_t completions[CHUNKS];
    uint32_t queued, taken, completed, reaped;
} driver;

static struct xsk_io *open_with_metadata(uint32_t longest_frame)
{
    struct xsk_io *xsk = test_calloc(1, sizeof(*xsk) + sizeof(*xsk->queues));
    memset(&driver, 0, sizeof(driver));
    xsk->area = driver.area;
    xsk->frame_size = XSK_SMALL_FRAME;
    xsk->metadata_size = XSK_METADATA_SIZE;
    xsk->config.frames.for_sending = CHUNKS;
    xsk->uses_slots = true;
    xsk->tx = (struct xsk_ring_prod){.mask = CHUNKS - 1,
                                     .producer = &driver.queued,
                                     .consumer = &driver.taken,
                                     .ring = driver.descriptors};
    xsk->queues[0].completion = (struct xsk_ring_cons){.mask = CHUNKS - 1,
                                                       .producer = &driver.completed,
                                                       .consumer = &driver.reaped,
                                                       .ring = driver.completions};
    xsk_slots_fit(&xsk->io, longest_frame);
    return xsk;
}

/* Returns all requests that stand in front of the frame's descriptors, whatever their options. */
static uint64_t send_one(struct xsk_io *xsk, uint32_t length, uint16_t checksum_start)
{
    struct io_frame frames[IO_BATCH];
    uint64_t requests = 0;
    uint32_t sent = 0;

    assert_true(xsk_slots_lend(xsk, frames) > 0);
    for (uint32_t at = 0; at < length; at++)
        frames[0].data[at] = (uint8_t)(at % 251);
    frames[0].length = length;
    frames[0].checksum_start = checksum_start;
    xsk_slots_queue(xsk, frames, 1);

    while (driver.taken != driver.queued) {
        const struct xdp_desc *piece = &driver.descriptors[driver.taken++ % CHUNKS];
        uint64_t flags;
        memcpy(&flags, driver.area + piece->addr - XSK_METADATA_SIZE, sizeof(flags));
        requests |= flags;
        for (uint32_t at = 0; at < piece->len; at++)
            assert_int_equal(driver.area[piece->addr + at], sent++ % 251);
        driver.completions[driver.completed++ % CHUNKS] = piece->addr;
    }
    assert_int_equal(sent, length);
    return requests;
}

static void a_request_does_not_outlast_its_frame(void **state)
{
    (void)state;
    struct xsk_io *xsk = open_with_metadata(1514);
    assert_int_equal(send_one(xsk, 1514, TCP_START), CHECKSUM_REQUEST);
    assert_int_equal(send_one(xsk, 60, 0), 0);
    test_free(xsk);
}

static void payload_is_never_left_where_requests_stand(void **state)
{
    (void)state;
    struct xsk_io *xsk = open_with_metadata(9014);
    assert_int_equal(send_one(xsk, 1514, TCP_START), CHECKSUM_REQUEST);
    assert_int_equal(send_one(xsk, 9014, 0), 0);
    test_free(xsk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_does_not_outlast_its_frame),
        cmocka_unit_test(payload_is_never_left_where_requests_stand),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
