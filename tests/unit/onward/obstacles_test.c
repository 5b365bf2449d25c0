/* SPDX-License-Identifier: MIT */
/* The warnings of `scrub` and `spread`, for NICs and VLAN devices that no test can make. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pillion/onward/obstacles.h"
#include "pillion/text.h"

static struct facts nic;
static struct vlans vlans;
static struct scrub_bank pairs;

static int describe_plain_nic(void **state)
{
    (void)state;
    memset(&nic, 0, sizeof(nic));
    nic.device = (struct device){.name = "eth0", .mtu = 1500};
    strcpy(nic.word, "eth0");
    strcpy(nic.driver, "i40e");
    vlans = (struct vlans){0};
    pairs.routes[100] = (struct scrub_route){.clean = 200, .next_hop = {2}};
    return 0;
}

/* That it is the only one; with NULL, that there is none. */
static void assert_finding(json_t *findings, const char *severity, const char *command)
{
    assert_int_equal(json_array_size(findings), severity != NULL);
    if (severity) {
        assert_string_equal(string_in(json_array_get(findings, 0), "severity"), severity);
        assert_string_equal(string_in(json_array_get(findings, 0), "command"), command);
    }
    json_decref(findings);
}

static json_t *scrubbing(void)
{
    json_t *findings = json_array();
    obstacles_to_scrubbing(findings, &nic, &vlans, &pairs);
    return findings;
}

static json_t *spreading(void)
{
    json_t *findings = json_array();
    obstacles_to_spreading(findings, &nic);
    return findings;
}

static void a_vlan_filter_needs_a_device_or_promiscuity(void **state)
{
    (void)state;
    assert_finding(scrubbing(), NULL, NULL);
    nic.offloads.filters_vlans = true;
    vlans.has_device[200] = true;
    assert_finding(scrubbing(), "warning",
                   "ip link add link eth0 name dirty100 up type vlan id 100");
    vlans.has_device[100] = true;
    assert_finding(scrubbing(), NULL, NULL);
    vlans = (struct vlans){.is_promiscuous = true};
    assert_finding(scrubbing(), NULL, NULL);
}

static void an_old_kernel_does_not_tell_of_a_veths_peer(void **state)
{
    (void)state;
    strcpy(nic.driver, "veth");
    assert_finding(scrubbing(), "warning", "ethtool -K PEER gro on");
    nic.occupant.generic = true;
    assert_finding(scrubbing(), NULL, NULL);
}

static void virtio_loses_what_xdp_sends_in_zero_copy_mode(void **state)
{
    (void)state;
    strcpy(nic.driver, "virtio_net");
    nic.tells_features = true;
    assert_finding(scrubbing(), NULL, NULL);
    nic.features |= FEATURE_ZERO_COPY;
    assert_finding(scrubbing(), "warning",
                   "pillion detach --dev eth0; pillion attach --dev eth0 --xdp generic");
    nic.occupant.generic = true;
    assert_finding(scrubbing(), NULL, NULL);
}

static void spreading_must_not_cut_off_vlan_devices(void **state)
{
    (void)state;
    assert_finding(spreading(), NULL, NULL);
    nic.offloads.strips_vlan_tags = true;
    assert_finding(spreading(), "warning", "ethtool -K eth0 rxvlan off");
    nic.has_vlans = true;
    assert_finding(spreading(), "error", "ethtool -K eth0 rxvlan off");
    assert_false(obstacles_log(spreading()));
    nic.occupant.generic = true;
    assert_finding(spreading(), NULL, NULL);
}

static void jumbo_frames_matter_only_with_zero_copy(void **state)
{
    (void)state;
    nic.device.mtu = 9000;
    nic.tells_features = true;
    assert_finding(spreading(), NULL, NULL);
    nic.features = FEATURE_ZERO_COPY;
    assert_finding(spreading(), "warning", "ip link set dev eth0 mtu 1500");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_vlan_filter_needs_a_device_or_promiscuity, describe_plain_nic),
        cmocka_unit_test_setup(an_old_kernel_does_not_tell_of_a_veths_peer, describe_plain_nic),
        cmocka_unit_test_setup(virtio_loses_what_xdp_sends_in_zero_copy_mode, describe_plain_nic),
        cmocka_unit_test_setup(spreading_must_not_cut_off_vlan_devices, describe_plain_nic),
        cmocka_unit_test_setup(jumbo_frames_matter_only_with_zero_copy, describe_plain_nic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
