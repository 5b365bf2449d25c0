/* SPDX-License-Identifier: MIT */
/* Kinds of device that not every kernel has, in the messages that rtnl_fill_ifinfo builds. */
#include "host/netlink.h"
#include "host/stacking.h"

#include <linux/if_vlan.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

struct link {
    const char *kind;
    const char *master_kind;
    uint32_t vlan_flags;
    uint32_t receive_queues;
    uint32_t transmit_queues;
};

static struct stacking parse(struct link link)
{
    _Alignas(struct nlmsghdr) char buffer[512] = {0};
    struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
    mnl_nlmsg_put_extra_header(message, sizeof(struct ifinfomsg));
    mnl_attr_put_u32(message, IFLA_NUM_TX_QUEUES, link.transmit_queues);
    mnl_attr_put_u32(message, IFLA_NUM_RX_QUEUES, link.receive_queues);

    struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);
    if (link.kind)
        mnl_attr_put_strz(message, IFLA_INFO_KIND, link.kind);
    struct nlattr *data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
    struct ifla_vlan_flags flags = {link.vlan_flags, UINT32_MAX};
    mnl_attr_put_u16(message, IFLA_VLAN_ID, 7);
    if (link.vlan_flags)
        mnl_attr_put(message, IFLA_VLAN_FLAGS, sizeof(flags), &flags);
    mnl_attr_nest_end(message, data);
    if (link.master_kind)
        mnl_attr_put_strz(message, IFLA_INFO_SLAVE_KIND, link.master_kind);
    mnl_attr_nest_end(message, info);
    return stacking_parse(message);
}

static void a_vlan_device_is_stacked_and_may_keep_its_tags(void **state)
{
    (void)state;
    struct stacking usual = parse((struct link){"vlan", .vlan_flags = VLAN_FLAG_REORDER_HDR});
    assert_string_equal(usual.kind, "vlan");
    assert_false(usual.keeps_vlan_tags);
    assert_true(parse((struct link){.kind = "vlan"}).keeps_vlan_tags);
    assert_true(parse((struct link){"vlan", .vlan_flags = VLAN_FLAG_GVRP}).keeps_vlan_tags);
    assert_false(parse((struct link){.kind = "macvlan"}).keeps_vlan_tags);
}

static void a_bond_has_the_queues_that_can_also_send(void **state)
{
    (void)state;
    assert_int_equal(
        parse((struct link){"bond", .receive_queues = 16, .transmit_queues = 16}).queues, 16);
    assert_int_equal(
        parse((struct link){"bond", .receive_queues = 16, .transmit_queues = 2}).queues, 2);
}

static void a_bond_takes_its_ports_frames_and_a_vrf_does_not(void **state)
{
    (void)state;
    struct stacking port = parse((struct link){.master_kind = "bond"});
    assert_string_equal(port.master_kind, "bond");
    assert_null(port.kind);
    struct stacking member = parse((struct link){"veth", .master_kind = "vrf"});
    assert_null(member.master_kind);
    assert_null(member.kind);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_vlan_device_is_stacked_and_may_keep_its_tags),
        cmocka_unit_test(a_bond_has_the_queues_that_can_also_send),
        cmocka_unit_test(a_bond_takes_its_ports_frames_and_a_vrf_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
