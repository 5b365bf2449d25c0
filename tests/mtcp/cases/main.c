/* SPDX-License-Identifier: MIT */
#include "fixture.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } groups[] = {
        {"programs", run_program_cases}, {"sockets", run_socket_cases},
        {"epoll", run_epoll_cases},      {"blocking", run_blocking_cases},
        {"pipes", run_pipe_cases},       {"signals", run_signal_cases},
        {"timeouts", run_timeout_cases},
    };
    for (size_t i = 0; argc == 6 && i < sizeof(groups) / sizeof(*groups); i++) {
        if (strcmp(argv[1], groups[i].name) == 0) {
            configuration = argv[2];
            rig.peer_namespace = argv[3];
            rig.own_v4 = argv[4];
            rig.peer_v4 = argv[5];
            return groups[i].run() != 0;
        }
    }
    fprintf(stderr, "usage: mtcp-cases GROUP CONF PEER_NAMESPACE OWN_ADDRESS PEER_ADDRESS\n");
    return 2;
}
