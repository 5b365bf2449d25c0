/* SPDX-License-Identifier: MIT */
/* Runs one group of the API's tests. test_api.py starts it on the device under test. */
#include "rig.h"

#include <stdio.h>

static int run_streams_from_peer(void)
{
    return run_stream_tests(false);
}

static int run_streams_over_loopback(void)
{
    return run_stream_tests(true);
}

static const struct {
    const char *name;
    int (*run)(void);
} groups[] = {
    {"churn", run_churn_tests},
    {"elsewhere", run_elsewhere_tests},
    {"events", run_event_tests},
    {"kernel-sleep", run_kernel_sleep_tests},
    {"kernel-streams", run_streams_over_loopback},
    {"lifetime", run_lifetime_tests},
    {"listeners", run_listener_tests},
    {"multitude", run_multitude_tests},
    {"options", run_option_tests},
    {"outgoing", run_outgoing_tests},
    {"port-space", run_port_space_tests},
    {"ports", run_port_tests},
    {"round-trips", run_round_trips},
    {"sets", run_set_tests},
    {"shared-listeners", run_shared_listener_tests},
    {"streams", run_streams_from_peer},
    {"timeouts", run_timeout_tests},
};

int main(int argc, char **argv)
{
    if (argc != 10) {
        fputs("usage: api-test GROUP DEVICE native|generic|kernel PEER_NAMESPACE PEER_DEVICE\n"
              "                V4 V6 PEER_V4 PEER_V6\n",
              stderr);
        return 2;
    }
    rig = (struct rig){
        .device = argv[2],
        .xdp_mode = strcmp(argv[3], "native") == 0 ? PILLION_XDP_NATIVE : PILLION_XDP_GENERIC,
        .on_kernel = strcmp(argv[3], "kernel") == 0,
        .peer_namespace = argv[4],
        .peer_device = argv[5],
        .own_v4 = argv[6],
        .own_v6 = argv[7],
        .peer_v4 = argv[8],
        .peer_v6 = argv[9],
    };
    for (size_t i = 0; i < sizeof(groups) / sizeof(*groups); i++)
        if (strcmp(argv[1], groups[i].name) == 0)
            return groups[i].run();
    fprintf(stderr, "no group is named %s\n", argv[1]);
    return 2;
}
