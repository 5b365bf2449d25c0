/* SPDX-License-Identifier: MIT */
/* The interface's kind, state, addresses and MTU, and whose XDP program is on it. */
#include "io/xsk.h"
#include "pillion/doctor/checks.h"
#include "tcp/tcp.h"

enum {
    STANDARD_MTU = 1500,
    LARGEST_USED_MTU = XSK_LARGE_FRAME - XSK_HEADROOM - ETHERNET_HEADER,
};

static void check_state(json_t *findings, const struct facts *facts)
{
    const struct stacking *stacking = &facts->stacking;
    char master[WORD_SIZE];

    if (stacking->master_kind)
        with_command(
            with_cure(found(findings, FATAL, "link",
                            "it is a port of the %s %s, which has the addresses and routes",
                            stacking->master_kind, stacking->master),
                      "use %s instead", stacking->master),
            "pillion doctor --dev %s", shell_word(stacking->master, master, sizeof(master)));
    if (stacking->keeps_vlan_tags)
        with_command(found(findings, FATAL, "link", "it leaves the VLAN tag in its frames"),
                     "ip link set %s type vlan reorder_hdr on", facts->word);

    if (!facts->device.is_up)
        with_command(found(findings, FATAL, "link", "it is down"), "ip link set %s up",
                     facts->word);
    else if (!facts->device.has_carrier)
        with_cure(found(findings, WARNING, "link", "it has no carrier"),
                  "check its cable or its peer");
    else
        found(findings, FINE, "link", "up, with a carrier");
}

static void check_addresses(json_t *findings, const struct facts *facts)
{
    unsigned counts[2] = {0};
    for (unsigned i = 0; i < facts->addresses.count; i++) {
        const struct ip_address *address = &facts->addresses.addresses[i];
        bool is_link_local = address->bytes[0] == 0xfe && (address->bytes[1] & 0xc0) == 0x80;
        counts[!ip_is_v4(address)] += !is_link_local;
    }
    if (facts->addresses.truncated)
        with_cure(found(findings, WARNING, "addresses",
                        "it has more than %d, and Linux's own TCP serves the rest",
                        DEVICE_MAX_ADDRESSES),
                  "spread them over several interfaces");
    else if (counts[0] + counts[1] == 0)
        with_command(found(findings, WARNING, "addresses",
                           "it has none that a client beyond the link could reach"),
                     "ip address add ADDRESS/PREFIX dev %s", facts->word);
    else
        found(findings, FINE, "addresses", "%u for IPv4, %u for IPv6", counts[0], counts[1]);
}

static void check_mtu(json_t *findings, const struct facts *facts)
{
    /* What one page holds, less the room that drivers keep before and after a frame. */
    enum {
        USUAL_SINGLE_BUFFER_MTU = 3046
    };
    uint32_t mtu = facts->device.mtu;
    bool is_native = (facts->features & FEATURES_OF_NATIVE) == FEATURES_OF_NATIVE;
    json_t *finding = NULL;

    if (mtu < TCP_MIN_MTU)
        finding = found(findings, FATAL, "mtu", "%u is below %d", mtu, TCP_MIN_MTU);
    else if (mtu > USUAL_SINGLE_BUFFER_MTU && is_native &&
             !(facts->features & FEATURE_MULTI_BUFFER))
        finding = found(findings, WARNING, "mtu",
                        "at %u, %s may refuse native XDP, since it has no multi-buffer support",
                        mtu, facts->driver);
    else if (mtu > LARGEST_USED_MTU)
        found(findings, FINE, "mtu", "%u, of which TCP uses %d", mtu, LARGEST_USED_MTU);
    else
        found(findings, FINE, "mtu", "%u", mtu);
    if (finding)
        with_command(finding, "ip link set %s mtu %d", facts->word, STANDARD_MTU);
}

static void check_occupant(json_t *findings, const struct facts *facts)
{
    const struct occupant *occupant = &facts->occupant;
    const char *mode = occupant->generic ? "generic" : "native";
    /* Its name takes CAP_SYS_ADMIN. Without that, a program of ours is taken to have brought it. */
    bool is_ours =
        occupant->name[0] ? occupant_is_pillion(occupant) : json_array_size(facts->programs) > 0;

    if (occupant->id == 0 && facts->upper_with_xdp[0]) {
        with_cure(found(findings, FATAL, "xdp",
                        "%s, which is stacked on it, has an XDP program, and Linux attaches none "
                        "below that",
                        facts->upper_with_xdp),
                  "start the program on this interface first, or give it a macvlan device too");
    } else if (occupant->id == 0) {
        found(findings, FINE, "xdp", "no program is attached");
    } else if (facts->unknown_pipeline[0]) {
        const char *cure = strstr(facts->unknown_pipeline, "; ");
        with_cure(found(findings, FATAL, "xdp", "%.*s", (int)(cure - facts->unknown_pipeline),
                        facts->unknown_pipeline),
                  "%s", cure + 2);
    } else if (occupant->dispatcher_id) {
        found(findings, FINE, "xdp", "libxdp's dispatcher (id %u, %s mode) is attached, and %s",
              occupant->dispatcher_id, mode,
              is_ours ? "Pillion's pipeline is behind it" : "Pillion chains behind its programs");
    } else if (facts->pipeline_stays) {
        found(findings, FINE, "xdp",
              "Pillion's pipeline is attached in %s mode, and stays; programs join it", mode);
    } else if (!is_ours && !occupant->name[0]) {
        with_cure(found(findings, UNCHECKED, "xdp",
                        "a program is attached (id %u, %s mode): that of 'pillion attach', or "
                        "someone else's, which Pillion never replaces",
                        occupant->id, mode),
                  "run this as root to learn which");
    } else if (is_ours) {
        found(findings, FINE, "xdp", "Pillion's program is attached, in %s mode", mode);
    } else {
        json_t *finding =
            found(findings, FATAL, "xdp",
                  "someone else's program%s%s (id %u, %s mode) is attached, and Pillion never "
                  "replaces one",
                  occupant->name[0] ? " " : "", occupant->name, occupant->id, mode);
        with_cure(finding, "stop what attached it, or remove it");
        if (occupant->link_id)
            with_command(finding, "bpftool link detach id %u", occupant->link_id);
        else
            with_command(finding, "ip link set dev %s %s off", facts->word,
                         occupant->generic ? "xdpgeneric" : "xdpdrv");
    }
}

void check_link(json_t *findings, const struct facts *facts)
{
    if (!facts->device.is_ethernet) {
        with_cure(found(findings, FATAL, "link", "it is not an Ethernet interface"),
                  "use a NIC or one end of a veth pair, or run the program with --io kernel");
        return;
    }
    check_state(findings, facts);
    check_addresses(findings, facts);
    check_mtu(findings, facts);
    check_occupant(findings, facts);
}
