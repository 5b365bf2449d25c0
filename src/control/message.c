/* SPDX-License-Identifier: MIT */
#include "control/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(CONTROL_MAX_DESCRIPTORS * sizeof(int))];
};

int control_send(int socket, const char *verb, int status, const struct control_message *message)
{
    static const struct control_message empty;
    struct control_header header = {.version = CONTROL_VERSION, .status = status};
    union rights rights = {0};

    message = message ? message : &empty;
    if (strlen(verb) >= CONTROL_VERB_SIZE || message->size > CONTROL_MAX_DATA ||
        message->descriptor_count > CONTROL_MAX_DESCRIPTORS)
        return -EMSGSIZE;
    memcpy(header.verb, verb, strlen(verb) + 1);

    struct iovec parts[] = {{&header, sizeof(header)}, {message->data, message->size}};
    struct msghdr whole = {.msg_iov = parts, .msg_iovlen = 2};
    size_t rights_size = message->descriptor_count * sizeof(int);
    if (rights_size > 0) {
        rights.header.cmsg_len = CMSG_LEN(rights_size);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&rights.header), message->descriptors, rights_size);
        whole.msg_control = &rights;
        whole.msg_controllen = CMSG_SPACE(rights_size);
    }
    if (sendmsg(socket, &whole, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
        return 0;
    return errno == ECONNRESET ? -EPIPE : -errno;
}

static int fault_in(const struct control_header *header, size_t length, int flags)
{
    if (length == 0)
        return -EPIPE;
    if (length < sizeof(*header) || header->verb[CONTROL_VERB_SIZE - 1] != '\0')
        return -EBADMSG;
    return flags & MSG_CTRUNC ? -EMFILE : 0;
}

int control_receive(int socket, struct control_header *header, struct control_message *message)
{
    union rights rights;
    struct iovec parts[] = {{header, sizeof(*header)}, {message->data, message->size}};
    struct msghdr whole = {
        .msg_iov = parts,
        .msg_iovlen = 2,
        .msg_control = &rights,
        .msg_controllen = CMSG_LEN(sizeof(message->descriptors)),
    };

    message->descriptor_count = 0;
    ssize_t length = recvmsg(socket, &whole, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0)
        return errno == ECONNRESET ? -EPIPE : -errno;
    const struct cmsghdr *passed = CMSG_FIRSTHDR(&whole);
    if (passed && passed->cmsg_level == SOL_SOCKET && passed->cmsg_type == SCM_RIGHTS) {
        message->descriptor_count = (passed->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(message->descriptors, CMSG_DATA(passed), message->descriptor_count * sizeof(int));
    }

    int error = fault_in(header, (size_t)length, whole.msg_flags);
    if (error)
        control_close_descriptors(message);
    else
        message->size = (size_t)length - sizeof(*header);
    return error;
}

void control_close_descriptors(struct control_message *message)
{
    for (unsigned i = 0; i < message->descriptor_count; i++)
        if (message->descriptors[i] >= 0)
            close(message->descriptors[i]);
    message->descriptor_count = 0;
}
