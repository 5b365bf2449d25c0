/* SPDX-License-Identifier: MIT */
/* Why a program cannot run beside those that are on the interface already. */
#include "xdp/explain.h"
#include "xdp/seat.h"

#include <errno.h>
#include <stdio.h>

enum {
    QUEUES_TEXT_SIZE = 48
};

static void name_queues(const struct holder *holder, char text[QUEUES_TEXT_SIZE])
{
    const uint32_t first = holder->first_queue;

    if (holder->queue_count == 1)
        snprintf(text, QUEUES_TEXT_SIZE, "queue %u", first);
    else if (holder->queue_count > 1)
        snprintf(text, QUEUES_TEXT_SIZE, "queues %u-%u", first, first + holder->queue_count - 1);
    else
        snprintf(text, QUEUES_TEXT_SIZE, "all queues");
}

void explain_rival(const struct pipeline_config *config, const struct holder *rival,
                   char message[PIPELINE_MESSAGE_SIZE])
{
    char queues[QUEUES_TEXT_SIZE];

    name_queues(rival, queues);
    snprintf(message, PIPELINE_MESSAGE_SIZE,
             "queue %u of %s is busy: another Pillion program, '%.*s' (pid %u), holds %s; stop it, "
             "or give each program queues of its own with --queues ('ethtool -l %s' counts them), "
             "or a macvlan device",
             rival->first_queue > config->first_queue ? rival->first_queue : config->first_queue,
             config->device, (int)sizeof(rival->name), rival->name, rival->pid, queues,
             config->device);
}

void explain_no_seat(const char *device, int error, char message[PIPELINE_MESSAGE_SIZE])
{
    if (error == -EUSERS)
        snprintf(message, PIPELINE_MESSAGE_SIZE,
                 "%d Pillion programs share %s, and no more can; stop one, or use a macvlan device",
                 LAYOUT_SEATS, device);
    else if (error == -ETIMEDOUT)
        snprintf(message, PIPELINE_MESSAGE_SIZE,
                 "another Pillion program on %s was suspended while it started or stopped; let it "
                 "continue, or kill it",
                 device);
    else if (error == -ESTALE)
        snprintf(message, PIPELINE_MESSAGE_SIZE,
                 "the XDP program keeps being removed from %s; stop whatever does that", device);
    else if (error == -EPERM || error == -EACCES)
        snprintf(message, PIPELINE_MESSAGE_SIZE,
                 "no permission to open an AF_XDP socket: run as root, or grant CAP_NET_RAW");
    else if (error == -EAFNOSUPPORT)
        snprintf(message, PIPELINE_MESSAGE_SIZE,
                 "this process has no AF_XDP: use a kernel with CONFIG_XDP_SOCKETS, and allow that "
                 "address family");
    else
        explain_load_failure(error, "", message);
}

void explain_unknown(const char *device, const struct parts *parts,
                     char message[PIPELINE_MESSAGE_SIZE])
{
    char what[64] = "a stage that this build does not know";

    if (parts->layout_version != LAYOUT_VERSION)
        snprintf(what, sizeof(what), "maps of layout %u and not %d", parts->layout_version,
                 LAYOUT_VERSION);
    else if (parts->strange_map[0])
        snprintf(what, sizeof(what), "a map '%.15s' that is not as this build knows it",
                 parts->strange_map);
    snprintf(message, PIPELINE_MESSAGE_SIZE,
             "the pipeline on %s has %s, and was left as it is; use the same version of Pillion "
             "that brought it. To change versions, run 'pillion save' of that one, stop its "
             "programs, and run 'pillion detach --dev %s --force' and 'pillion restore'",
             device, what, device);
}

void explain_not_lent(const char *device, const struct occupant *occupant,
                      const struct pipeline_loan *refused, int error, const struct parts *parts,
                      char message[PIPELINE_MESSAGE_SIZE])
{
    if (error == -EPROTO) {
        explain_unknown(device, parts, message);
        return;
    }
    char who[48] = "";
    if (refused->pid > 0)
        snprintf(who, sizeof(who), "'%.*s', pid %d; ", (int)sizeof(refused->lender),
                 refused->lender, refused->pid);
    const int used = snprintf(message, PIPELINE_MESSAGE_SIZE,
                              "another Pillion program is running on %s (%sXDP program id %u, %s "
                              "mode), ",
                              device, who, occupant->id, occupant->generic ? "generic" : "native");
    char *rest = message + used;
    const size_t room = PIPELINE_MESSAGE_SIZE - used;

    if (error == -EACCES)
        snprintf(rest, room,
                 "which shares it only with root and the user who started it; start this one as "
                 "either, or stop it");
    else if (error == -EBADF)
        snprintf(rest, room,
                 "but the descriptors that were offered cannot be shown to be that program's; "
                 "mount /proc if it is missing, run this as root (as a dispatcher requires), or "
                 "stop it");
    else
        snprintf(rest, room,
                 "but does not answer; it may be suspended, or have left a forked child: stop it, "
                 "or use another interface");
}

void explain_mismatch(const struct pipeline_config *config, const struct parts *running,
                      char message[PIPELINE_MESSAGE_SIZE])
{
    const char *theirs = running->mode == PIPELINE_NATIVE ? "native" : "generic";

    if (running->placement != PLACED_ALONE) {
        snprintf(message, PIPELINE_MESSAGE_SIZE,
                 "the pipeline on %s is behind a dispatcher in %s mode, which holds for the whole "
                 "interface; give --xdp %s",
                 config->device, theirs, theirs);
        return;
    }
    if (parts_stay(running)) {
        snprintf(message, PIPELINE_MESSAGE_SIZE,
                 "the pipeline on %s is attached with --xdp %s, and Linux cannot change that in "
                 "place; ask for the same mode, or run 'pillion save' and 'pillion detach', attach "
                 "in the other mode, and run 'pillion restore'",
                 config->device, theirs);
        return;
    }
    snprintf(message, PIPELINE_MESSAGE_SIZE,
             "the Pillion programs on %s run with --xdp %s, which holds for the whole "
             "interface; start this one likewise, or stop them",
             config->device, theirs);
}
