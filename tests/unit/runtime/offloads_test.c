/* SPDX-License-Identifier: MIT */
/* The choice of offloads, also for drivers that no testbed has. */
#include "runtime/offload_choice.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static const struct offload_facts capable_nic = {
    .offers = {.zero_copy_pieces = 3, .takes_checksum_requests = true, .tx_checksums_are_on = true},
    .kernel_has_metadata = true,
    .pipeline_takes_pieces = true,
    .frame_size = XSK_LARGE_FRAME,
    .has_metadata = true,
    .zero_copy = true,
    .multi_buffer = true,
};

static enum checksummer who_may_sum(const struct offload_facts *facts)
{
    if (facts->wanted == PILLION_CHECKSUM_OFF || !facts->kernel_has_metadata ||
        !facts->has_metadata || facts->has_packet_sender)
        return CHECKSUMS_BY_PILLION;
    if (facts->wanted == PILLION_CHECKSUM_KERNEL)
        return facts->zero_copy || facts->offers.copies_by_reference ? CHECKSUMS_BY_PILLION
                                                                     : CHECKSUMS_BY_KERNEL;
    return facts->zero_copy && facts->offers.takes_checksum_requests &&
                   facts->offers.tx_checksums_are_on
               ? CHECKSUMS_BY_NIC
               : CHECKSUMS_BY_PILLION;
}

static void a_checksum_is_left_only_to_one_who_will_finish_it(void **state)
{
    (void)state;
    for (unsigned bits = 0; bits < 1 << 9; bits++) {
        struct offload_facts facts = capable_nic;
        facts.wanted = bits & 3;
        facts.kernel_has_metadata = bits >> 2 & 1;
        facts.has_metadata = bits >> 3 & 1;
        facts.has_packet_sender = bits >> 4 & 1;
        facts.zero_copy = bits >> 5 & 1;
        facts.offers.takes_checksum_requests = bits >> 6 & 1;
        facts.offers.tx_checksums_are_on = bits >> 7 & 1;
        facts.offers.copies_by_reference = bits >> 8 & 1;

        struct offload_choice choice = offloads_choose(&facts);
        assert_int_equal(choice.checksummer, who_may_sum(&facts));
        assert_int_equal(!choice.why_no_checksum_offload,
                         choice.checksummer != CHECKSUMS_BY_PILLION);
        assert_true(choice.why_no_checksum_offload || offloads_want_metadata(&facts));
    }
}

static void the_mtu_keeps_to_the_descriptors_that_a_frame_may_have(void **state)
{
    (void)state;
    struct offload_facts facts = capable_nic;
    assert_int_equal(offloads_choose(&facts).largest_mtu, 3 * 3840 - 14);
    assert_int_equal(offloads_choose(&facts).longest_piece, 4064);
    facts.offers.zero_copy_pieces = 8;
    assert_int_equal(offloads_choose(&facts).largest_mtu, 16370);

    facts.multi_buffer = false;
    assert_int_equal(offloads_choose(&facts).largest_mtu, 3826);
    assert_non_null(strstr(offloads_choose(&facts).why_no_multi_buffer, "zero-copy"));
    facts.single_buffer_mtu = 3494;
    assert_int_equal(offloads_choose(&facts).largest_mtu, 3494);
    facts.multi_buffer = true;
    assert_int_equal(offloads_choose(&facts).largest_mtu, 16370);

    facts = capable_nic;
    facts.zero_copy = false;
    facts.frame_size = XSK_SMALL_FRAME;
    assert_int_equal(offloads_choose(&facts).largest_mtu, 16370);
    facts.pipeline_takes_pieces = false;
    assert_int_equal(offloads_choose(&facts).largest_mtu, 1778);
    assert_non_null(offloads_choose(&facts).why_no_multi_buffer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_checksum_is_left_only_to_one_who_will_finish_it),
        cmocka_unit_test(the_mtu_keeps_to_the_descriptors_that_a_frame_may_have),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
