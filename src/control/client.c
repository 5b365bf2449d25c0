/* SPDX-License-Identifier: MIT */
#include "control/client.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_ERRNO = 4095,
    FULL_BACKLOG_PAUSE_US = 10000,
};

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static FILE *open_process_file(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    return fopen(path, "re");
}

static void read_name(struct control_program *program)
{
    char name[CONTROL_PROGRAM_NAME_SIZE];
    FILE *file = open_process_file(program->pid, "comm");
    if (!file)
        return;
    size_t length = fread(name, 1, sizeof(name), file);
    fclose(file);
    /* The last byte is a line feed. */
    for (size_t i = 0; i + 1 < length; i++)
        program->name[i] = name[i] >= ' ' && name[i] <= '~' ? name[i] : '?';
}

static void read_user(struct control_program *program)
{
    char line[256];
    FILE *file = open_process_file(program->pid, "status");
    if (!file)
        return;
    while (fgets(line, sizeof(line), file)) {
        char *effective = strncmp(line, "Uid:\t", 5) == 0 ? strchr(line + 5, '\t') : NULL;
        if (effective)
            program->user = (uid_t)strtoul(effective, NULL, 10);
    }
    fclose(file);
}

/* Connects without waiting, which is enough for the kernel to say who listens. */
static int dial(struct control_program *program)
{
    struct sockaddr_un address;
    socklen_t length = control_name_address(&program->socket_name, &address);
    struct ucred peer;
    socklen_t size = sizeof(peer);

    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0)
        return -errno;
    if (connect(connection, (struct sockaddr *)&address, length) < 0 ||
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
        int error = errno == ECONNREFUSED ? -EPIPE : -errno;
        close(connection);
        return error;
    }
    *program = (struct control_program){program->socket_name, peer.pid, peer.uid, peer.uid, ""};
    read_name(program);
    read_user(program);
    return connection;
}

/* A line of /proc/net/unix. The fourth column marks listeners, and the last is the name. */
static bool read_listener(char *line, struct control_name *name)
{
    char flags[16];
    line[strcspn(line, "\n")] = '\0';
    const char *text = strstr(line, " @");
    return text && sscanf(line, "%*s %*s %*s %15s", flags) == 1 && strcmp(flags, "00010000") == 0 &&
           control_name_parse(text + 2, name);
}

static int order(int64_t one, int64_t other)
{
    return (one > other) - (one < other);
}

static int compare(const void *left, const void *right)
{
    const struct control_program *one = left;
    const struct control_program *other = right;
    int result = order(one->starter, other->starter);
    result = result ? result : order(one->pid, other->pid);
    return result ? result
                  : memcmp(&one->socket_name, &other->socket_name, sizeof(one->socket_name));
}

/* The list can name a socket twice: it changes while it is read, and a name can hold line feeds. */
static int sort_and_thin(struct control_program *programs, int count)
{
    int kept = 0;
    if (count > 0)
        qsort(programs, (size_t)count, sizeof(*programs), compare);
    for (int i = 0; i < count; i++)
        if (kept == 0 || compare(&programs[kept - 1], &programs[i]) != 0)
            programs[kept++] = programs[i];
    return kept;
}

/* Returns the new count. */
static int add_program(struct control_program **programs, int count, struct control_name name)
{
    struct control_program program = {name, 0, CONTROL_UNKNOWN_USER, CONTROL_UNKNOWN_USER, ""};
    int connection = dial(&program);
    if (connection >= 0)
        close(connection);
    else if (connection != -EAGAIN)
        return connection == -EPIPE ? count : connection;

    struct control_program *more = reallocarray(*programs, (size_t)count + 1, sizeof(*more));
    if (!more)
        return -ENOMEM;
    more[count] = program;
    *programs = more;
    return count + 1;
}

int control_list_names(int (*take)(void *context, struct control_name name), void *context)
{
    char line[256];
    struct control_name name;
    int error = 0;

    FILE *sockets = fopen("/proc/thread-self/net/unix", "re");
    if (!sockets)
        return -errno;
    while (!error && fgets(line, sizeof(line), sockets))
        if (read_listener(line, &name))
            error = take(context, name);
    fclose(sockets);
    return error;
}

struct search {
    int ifindex;
    int count;
    struct control_program **programs;
};

static int add_if_wanted(void *context, struct control_name name)
{
    struct search *search = context;
    if (search->ifindex == CONTROL_ANY_INTERFACE || name.ifindex == search->ifindex)
        search->count = add_program(search->programs, search->count, name);
    return search->count < 0 ? search->count : 0;
}

int control_find(int ifindex, struct control_program **programs)
{
    struct search search = {ifindex, 0, programs};
    *programs = NULL;
    int error = control_list_names(add_if_wanted, &search);
    if (!error)
        return sort_and_thin(*programs, search.count);
    free(*programs);
    *programs = NULL;
    return error;
}

static int status_of(const struct control_header *header, const char *verb)
{
    if (header->version != CONTROL_VERSION)
        return -EPROTONOSUPPORT;
    if (strcmp(header->verb, verb) != 0 || header->status > 0 || header->status < -MAX_ERRNO)
        return -EBADMSG;
    return header->status;
}

static int await(int connection, const char *verb, struct control_message *reply, int64_t deadline)
{
    struct control_message unwanted = {0};
    struct control_message *message = reply ? reply : &unwanted;
    struct control_header header;
    int error;

    while ((error = control_receive(connection, &header, message)) == -EAGAIN) {
        int64_t left = deadline - now_ms();
        if (left <= 0)
            return -ETIMEDOUT;
        poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, (int)left);
    }
    if (!error)
        error = status_of(&header, verb);
    if (error || !reply)
        control_close_descriptors(message);
    return error;
}

int control_connect(struct control_program *program, int timeout_ms)
{
    int64_t deadline = now_ms() + timeout_ms;
    int connection;

    while ((connection = dial(program)) == -EAGAIN) {
        if (now_ms() >= deadline)
            return -ETIMEDOUT;
        usleep(FULL_BACKLOG_PAUSE_US);
    }
    if (connection < 0)
        return connection;
    int error = await(connection, "", NULL, deadline);
    if (error)
        close(connection);
    return error ? error : connection;
}

int control_ask(int connection, const char *verb, const struct control_message *request,
                struct control_message *reply, int timeout_ms)
{
    if (reply)
        reply->descriptor_count = 0;
    int error = control_send(connection, verb, 0, request);
    if (error)
        return error == -EAGAIN ? -ETIMEDOUT : error;
    return await(connection, verb, reply, now_ms() + timeout_ms);
}

const char *control_explain(int error)
{
    switch (-error) {
    case EACCES:
        return "it answers only root and its own user: run this as one of them";
    case EPIPE:
        return "it has ended, or has hung up: try again";
    case ETIMEDOUT:
        return "it does not answer: if it is stopped, continue it (kill -CONT)";
    case EUSERS:
        return "it has too many clients: end a capture, and try again";
    case EPROTONOSUPPORT:
    case EOPNOTSUPP:
        return "it is of another release: use the `pillion` command that came with it";
    case EBADMSG:
        return "its answer makes no sense: see whether it is really a Pillion program";
    default:
        return strerror(-error);
    }
}
