/* SPDX-License-Identifier: MIT */
/* Why the pipeline cannot take or leave a place behind a dispatcher. */
#include "xdp/explain.h"
#include "xdp/chain/chain.h"

#include <errno.h>
#include <string.h>

/* More would leave no room for the cure. */
enum {
    MOST_NAMED = 3
};

static void name_dispatcher(const char *device, const struct occupant *occupant,
                            char message[PIPELINE_MESSAGE_SIZE])
{
    explain_append(message, "%s has the XDP program 'xdp_dispatcher' (id %u, %s mode)", device,
                   occupant->dispatcher_id, occupant->generic ? "generic" : "native");
    for (unsigned i = 0; i < occupant->other_count && i < MOST_NAMED; i++)
        explain_append(message, "%s '%s' (id %u)", i ? "," : ", which runs",
                       occupant->others[i].name, occupant->others[i].id);
    if (occupant->other_count > MOST_NAMED)
        explain_append(message, " and %u more", occupant->other_count - MOST_NAMED);
    explain_append(message, ", and Pillion cannot change that chain: ");
}

static void explain_no_registry(const struct occupant *occupant, int error,
                                char message[PIPELINE_MESSAGE_SIZE])
{
    if (error == -ETIMEDOUT)
        explain_append(message, "another process keeps libxdp's directory in the bpffs locked; let "
                                "it go on ('lslocks' names it)");
    else if (error != -ENOENT)
        explain_append(message,
                       "libxdp's pins cannot be used (%s); run this as root, with /proc "
                       "mounted and the bpffs writable",
                       strerror(-error));
    else if (occupant->dispatcher_id)
        explain_append(message, "its pins are in no bpffs that shows here; set LIBXDP_BPFFS to the "
                                "one that it was loaded with");
    else
        explain_append(message,
                       "it needs a bpffs, at /sys/fs/bpf or LIBXDP_BPFFS; run 'mount -t bpf bpf "
                       "/sys/fs/bpf', or under 'ip netns exec', which hides that, mount one "
                       "elsewhere beforehand and set LIBXDP_BPFFS to it");
}

void chain_explain(const char *device, const struct occupant *occupant,
                   enum chain_obstacle obstacle, int error, char message[PIPELINE_MESSAGE_SIZE])
{
    message[0] = '\0';
    if (occupant->dispatcher_id)
        name_dispatcher(device, occupant, message);
    else
        explain_append(message, "cannot put a dispatcher on %s: ", device);

    switch (obstacle) {
    case CHAIN_OTHER_MODE:
        explain_append(message, "its mode holds for the whole interface; give --xdp %s",
                       occupant->generic ? "generic" : "native");
        break;
    case CHAIN_UNKNOWN_DISPATCHER:
        explain_append(message, "it is not of protocol version 2 or 3, or is bound to the device; "
                                "load its programs unbound with libxdp 1.3 to 1.6");
        break;
    case CHAIN_NO_REGISTRY:
        explain_no_registry(occupant, error, message);
        break;
    case CHAIN_FULL:
        explain_append(message,
                       "all %d slots are taken; free one with 'xdp-loader unload %s --id "
                       "ID'",
                       DISPATCHER_SLOTS, device);
        break;
    case CHAIN_NO_EXTENSIONS:
        explain_append(message,
                       "the kernel attaches no BPF extension (%s); use one with freplace "
                       "and the BPF JIT, as root",
                       strerror(-error));
        break;
    case CHAIN_KEEPS_CHANGING:
        explain_append(message, "someone else keeps changing the interface's programs; try again");
        return;
    }
    if (occupant->dispatcher_id)
        explain_append(message, ", or remove it with 'xdp-loader unload %s --all'", device);
}
