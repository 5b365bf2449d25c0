/* SPDX-License-Identifier: MIT */
/* The messages for failures that neither a veth nor a sound kernel can produce. */
#include "xdp/explain.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static char message[PIPELINE_MESSAGE_SIZE];

#define assert_says(text) assert_non_null(strstr(message, text))
#define assert_omits(text) assert_null(strstr(message, text))

static void refuse_native(uint32_t mtu, int error, struct kernel_remark remark)
{
    const struct pipeline_config config = {.device = "eth7", .mtu = mtu};
    const struct refusal refusal = {.mode = PIPELINE_NATIVE, .error = error, .remark = remark};
    explain_refusal(&config, &refusal, message);
}

static void verifier_refusal_quotes_its_complaint(void **state)
{
    (void)state;
    explain_load_failure(-EACCES,
                         "0: (61) r2 = *(u32 *)(r1 +4)\n"
                         "invalid access to packet, off=12 size=2\n"
                         "processed 2 insns (limit 1000000)\n",
                         message);
    assert_says("verifier refused it (invalid access to packet, off=12 size=2); ");
}

static void long_complaint_leaves_room_for_the_cure(void **state)
{
    (void)state;
    char log[4 * PIPELINE_MESSAGE_SIZE] = {0};
    memset(log, 'x', sizeof(log) - 1);
    explain_load_failure(-EINVAL, log, message);
    assert_says("xxx); ");
    /* Either cure, for a process with or without CAP_PERFMON, ends in a quoted command. */
    assert_int_equal(message[strlen(message) - 1], '\'');
}

static void remark_about_the_mtu_gets_the_mtu_cure(void **state)
{
    (void)state;
    refuse_native(9000, -EOPNOTSUPP, (struct kernel_remark){.text = "MTU too large to enable XDP"});
    assert_says("MTU too large to enable XDP");
    assert_says("lower the MTU from 9000");
    assert_says("ip link set dev eth7 mtu 1500");

    const struct kernel_remark of_igb = {.text =
                                             "The RX buffer size is too small for the frame size"};
    refuse_native(9000, -EINVAL, of_igb);
    assert_says("lower the MTU from 9000");
}

static void a_known_limit_is_named_if_it_is_the_cause(void **state)
{
    (void)state;
    struct pipeline_config config = {.device = "eth7", .mtu = 9000, .single_buffer_mtu = 3046};
    const struct refusal refusal = {.mode = PIPELINE_NATIVE, .error = -ERANGE};
    explain_refusal(&config, &refusal, message);
    assert_says("from 9000 to 3046");
    config.mtu = 3000;
    explain_refusal(&config, &refusal, message);
    assert_omits("3046");
}

static void bare_einval_blames_only_a_jumbo_mtu(void **state)
{
    (void)state;
    refuse_native(9000, -EINVAL, (struct kernel_remark){.text = ""});
    assert_says("lower the MTU from 9000");
    refuse_native(1500, -EINVAL, (struct kernel_remark){.text = ""});
    assert_omits("MTU");
    assert_says("dmesg");
}

static void other_remark_outweighs_a_jumbo_mtu(void **state)
{
    (void)state;
    refuse_native(9000, -EINVAL, (struct kernel_remark){.text = "LRO is on"});
    assert_says("LRO is on");
    assert_omits("MTU");
}

static void dispatcher_is_removed_with_its_own_tool(void **state)
{
    (void)state;
    explain_occupant("eth7", &(struct occupant){.id = 41, .name = "xdp_dispatcher"}, message);
    assert_says("'xdp_dispatcher' (id 41, native mode)");
    assert_says("xdp-loader unload eth7 --all");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(verifier_refusal_quotes_its_complaint),
        cmocka_unit_test(long_complaint_leaves_room_for_the_cure),
        cmocka_unit_test(remark_about_the_mtu_gets_the_mtu_cure),
        cmocka_unit_test(a_known_limit_is_named_if_it_is_the_cause),
        cmocka_unit_test(bare_einval_blames_only_a_jumbo_mtu),
        cmocka_unit_test(other_remark_outweighs_a_jumbo_mtu),
        cmocka_unit_test(dispatcher_is_removed_with_its_own_tool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
