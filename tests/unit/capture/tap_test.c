/* SPDX-License-Identifier: MIT */
/* A program's side of a capture, with a reader that is slow, wrong or unsafe to share with. */
#include "capture/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    LENGTH = 1001
};

struct request {
    uint32_t snap_length;
    uint32_t count;
    struct sock_filter instruction;
};

static const struct request everything = {CAPTURE_MAX_SNAP_LENGTH, 1, {BPF_RET, 0, 0, UINT32_MAX}};

static int open_with(struct request request, size_t size, off_t bytes, int seals, unsigned taps,
                     struct capture **capture)
{
    int memory = memfd_create("test", MFD_ALLOW_SEALING);
    assert_int_equal(ftruncate(memory, bytes), 0);
    assert_int_equal(fcntl(memory, F_ADD_SEALS, seals), 0);
    int error = capture_open(&request, size, memory, taps, capture);
    close(memory);
    return error;
}

static struct capture *open_two_taps(void)
{
    struct capture *capture;
    assert_int_equal(
        open_with(everything, sizeof(everything), 2 * CAPTURE_MIN_RING, F_SEAL_SHRINK, 2, &capture),
        0);
    return capture;
}

static void receive(struct tap *tap, uint8_t mark)
{
    uint8_t frame[LENGTH];
    for (unsigned i = 0; i < LENGTH; i++)
        frame[i] = (uint8_t)(mark + i);
    const struct piece pieces[] = {{frame, 100}, {frame + 100, LENGTH - 100}};
    tap_received(tap, pieces, (uint8_t[]){2}, 1);
}

static struct capture_record take(struct tap *tap, uint8_t mark)
{
    struct capture_record record;
    uint8_t frame[LENGTH];
    assert_true(tap->ring->read < tap->ring->written);
    capture_ring_get(tap->ring, tap->capacity, tap->ring->read, &record, sizeof(record));
    assert_int_equal(record.kept, LENGTH);
    capture_ring_get(tap->ring, tap->capacity, tap->ring->read + sizeof(record), frame, LENGTH);
    for (unsigned i = 0; i < LENGTH; i++)
        assert_int_equal(frame[i], (uint8_t)(mark + i));
    tap->ring->read += sizeof(record) + LENGTH;
    return record;
}

static void a_full_ring_loses_the_newest_and_counts_them(void **state)
{
    (void)state;
    struct capture *capture = open_two_taps();
    struct tap *tap = capture->taps;
    unsigned room = tap->capacity / (sizeof(struct capture_record) + LENGTH);
    for (unsigned i = 0; i < room + 5; i++)
        receive(tap, i);
    assert_int_equal(tap->ring->lost, 5);
    for (unsigned i = 0; i < room; i++)
        assert_int_equal(take(tap, i).lost_before, 0);
    for (unsigned i = 0; i < 20 * room; i++) {
        receive(tap, i);
        assert_int_equal(take(tap, i).lost_before, i == 0 ? 5 : 0);
    }
    assert_int_equal(tap->ring->seen, 21 * room + 5);
    capture_close(capture);
}

static void nonsense_in_one_ring_reaches_no_other(void **state)
{
    (void)state;
    struct capture *capture = open_two_taps();
    receive(&capture->taps[1], 7);
    for (uint64_t i = 0; i < 3000; i++) {
        memset(capture->taps[0].ring, (int)i, sizeof(struct capture_ring));
        if (i % 3 == 0)
            capture->taps[0].ring->read = capture->taps[0].written + i % 7 - 3;
        receive(&capture->taps[0], i);
    }
    take(&capture->taps[1], 7);
    capture_close(capture);
}

static void unsafe_requests_are_refused(void **state)
{
    const size_t size = sizeof(everything);
    const off_t bytes = CAPTURE_MIN_RING;
    const struct sock_filter pass = everything.instruction;
    const struct request faults[] = {
        {0, 1, pass},  {CAPTURE_MAX_SNAP_LENGTH + 1, 1, pass},
        {64, 0, pass}, {64, UINT32_MAX, pass},
        {64, 2, pass}, {64, 1, {BPF_JMP | BPF_JA, 0, 0, UINT32_MAX}},
    };
    struct capture *capture;
    (void)state;
    for (size_t i = 0; i < sizeof(faults) / sizeof(*faults); i++)
        assert_int_equal(open_with(faults[i], size, bytes, F_SEAL_SHRINK, 1, &capture), -EINVAL);
    for (size_t cut = 0; cut < size; cut++)
        assert_int_equal(open_with(everything, cut, bytes, F_SEAL_SHRINK, 1, &capture), -EINVAL);
    assert_int_equal(open_with(everything, size, bytes, F_SEAL_GROW, 1, &capture), -EINVAL);
    assert_int_equal(open_with(everything, size, bytes, F_SEAL_SHRINK, 2, &capture), -ENOBUFS);
    assert_int_equal(
        open_with(everything, size, CAPTURE_MAX_MEMORY + 1, F_SEAL_SHRINK, 1, &capture), -EINVAL);
    assert_int_equal(capture_open(&everything, size, STDIN_FILENO, 1, &capture), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_ring_loses_the_newest_and_counts_them),
        cmocka_unit_test(nonsense_in_one_ring_reaches_no_other),
        cmocka_unit_test(unsafe_requests_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
