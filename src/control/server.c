/* SPDX-License-Identifier: MIT */
/* No socket here blocks, and the thread sleeps with no time-out unless it has work left over. */
#include "control/server.h"

#include "control/access.h"
#include "control/name.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

enum {
    POLL_STOP,
    POLL_LISTENER,
    POLL_CLIENTS,
    /* While there is no descriptor or memory for a client, or one that has gone lingers. */
    RETRY_PAUSE_MS = 100,
    /* SO_PASSRIGHTS, from Linux 6.16. Closing a stranger's descriptor could block. */
    OPTION_PASS_RIGHTS = 83,
};

struct control_client {
    int socket; /* -1 while it lingers, because `gone` has not finished */
    uint64_t last_turn;
    bool (*gone)(void *context, void *state);
    void *state;
};

struct control {
    const struct control_verb *verbs;
    void *context;
    pthread_t thread;
    bool running;
    uid_t unmapped_user;
    int stop;
    int listener;
    int spare; /* given up for a client when the process has run out of descriptors */
    uint64_t turn;
    time_t last_retry;
    unsigned client_count;
    struct control_client clients[CONTROL_MAX_CLIENTS];
    _Alignas(max_align_t) char request[CONTROL_MAX_DATA];
    _Alignas(max_align_t) char reply[CONTROL_MAX_DATA];
};

void control_keep(struct control_client *client, bool (*gone)(void *context, void *state),
                  void *state)
{
    client->gone = gone;
    client->state = state;
}

bool control_is_kept(const struct control_client *client)
{
    return client->gone != NULL;
}

static void pass_rights(int socket, int allowed)
{
    setsockopt(socket, SOL_SOCKET, OPTION_PASS_RIGHTS, &allowed, sizeof(allowed));
}

/* A forked child may share the socket, so closing alone would not end it. */
static void hang_up(struct control *control, int socket)
{
    shutdown(socket, SHUT_RDWR);
    if (control->spare < 0 && dup3(control->stop, socket, O_CLOEXEC) >= 0)
        control->spare = socket;
    else
        close(socket);
}

/* The last client takes its place, unless it has to linger. */
static void dismiss(struct control *control, struct control_client *client)
{
    if (client->socket >= 0)
        hang_up(control, client->socket);
    client->socket = -1;
    if (!client->gone || client->gone(control->context, client->state))
        *client = control->clients[--control->client_count];
}

/* Whether there were any. A try can take a while, so it is not made for each request. */
static bool retry_lingering(struct control *control)
{
    bool found = false;
    time_t now = time(NULL);
    for (unsigned i = control->client_count; i-- > 0;) {
        if (control->clients[i].socket >= 0)
            continue;
        found = true;
        if (now != control->last_retry)
            dismiss(control, &control->clients[i]);
    }
    control->last_retry = time(NULL);
    return found;
}

static bool dismiss_stalest(struct control *control)
{
    struct control_client *stalest = NULL;
    for (unsigned i = 0; i < control->client_count; i++) {
        struct control_client *client = &control->clients[i];
        if (!client->gone && (!stalest || client->last_turn < stalest->last_turn))
            stalest = client;
    }
    if (stalest)
        dismiss(control, stalest);
    return stalest != NULL;
}

/* False if a client waits that cannot be taken now. */
static bool take_client(struct control *control)
{
    int socket = accept4(control->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0 && errno == EMFILE && control->spare >= 0) {
        close(control->spare);
        control->spare = -1;
        socket = accept4(control->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    }
    if (socket < 0)
        return errno == EAGAIN;

    int status = 0;
    if (!control_admits(socket, control->unmapped_user))
        status = -EACCES;
    else if (control->client_count == CONTROL_MAX_CLIENTS && !dismiss_stalest(control))
        status = -EUSERS;
    else
        pass_rights(socket, true);
    if (control_send(socket, "", status, NULL) < 0 || status < 0)
        hang_up(control, socket);
    else
        control->clients[control->client_count++] =
            (struct control_client){.socket = socket, .last_turn = control->turn++};
    return true;
}

static int answer(struct control *control, struct control_client *client,
                  const struct control_header *header, struct control_message *request,
                  struct control_message *reply)
{
    /* The program may have changed its user since it admitted the client. */
    if (!control_admits(client->socket, control->unmapped_user))
        return -EACCES;
    if (header->version != CONTROL_VERSION)
        return -EPROTONOSUPPORT;
    for (const struct control_verb *verb = control->verbs; verb->name; verb++)
        if (strcmp(verb->name, header->verb) == 0)
            return verb->answer(control->context, client, request, reply);
    return -EOPNOTSUPP;
}

/* One request at a time, so that clients take turns. One that reads no replies is dismissed. */
static void serve(struct control *control, struct control_client *client)
{
    struct control_header header;
    struct control_message request = {.data = control->request, .size = CONTROL_MAX_DATA};
    struct control_message reply = {.data = control->reply};

    client->last_turn = control->turn++;
    int error = control_receive(client->socket, &header, &request);
    if (error == -EAGAIN)
        return;
    if (!error || error == -EMFILE) {
        int status = error ? error : answer(control, client, &header, &request, &reply);
        error = control_send(client->socket, header.verb, status, &reply);
        control_close_descriptors(&request);
    }
    if (error)
        dismiss(control, client);
}

static bool is_stopping(const struct control *control)
{
    return poll(&(struct pollfd){.fd = control->stop, .events = POLLIN}, 1, 0) > 0;
}

static void *run(void *argument)
{
    struct control *control = argument;
    struct pollfd polls[POLL_CLIENTS + CONTROL_MAX_CLIENTS];
    bool accepting = true;

    while (!is_stopping(control)) {
        bool has_work_left = retry_lingering(control) || !accepting;
        unsigned count = control->client_count;
        polls[POLL_STOP] = (struct pollfd){control->stop, POLLIN, 0};
        polls[POLL_LISTENER] = (struct pollfd){accepting ? control->listener : -1, POLLIN, 0};
        for (unsigned i = 0; i < count; i++)
            polls[POLL_CLIENTS + i] = (struct pollfd){control->clients[i].socket, POLLIN, 0};
        int ready = poll(polls, POLL_CLIENTS + count, has_work_left ? RETRY_PAUSE_MS : -1);
        if (ready < 0 && errno != EINTR)
            usleep(RETRY_PAUSE_MS * 1000);
        /* A silent client has the descriptor that another waits for. */
        if (ready == 0 && !accepting)
            dismiss_stalest(control);

        /* Backwards, since a dismissal moves the last client. */
        for (unsigned i = count; i-- > 0;)
            if (polls[POLL_CLIENTS + i].revents && !is_stopping(control))
                serve(control, &control->clients[i]);
        accepting = !polls[POLL_LISTENER].revents || take_client(control);
    }
    return NULL;
}

static int open_descriptors(struct control *control, int ifindex)
{
    struct control_name name = {.ifindex = ifindex, .pid = getpid()};
    struct sockaddr_un address;

    if (getentropy(&name.random, sizeof(name.random)) < 0 ||
        (control->stop = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (control->spare = fcntl(control->stop, F_DUPFD_CLOEXEC, 0)) < 0 ||
        (control->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0)
        return -errno;
    pass_rights(control->listener, false);
    socklen_t length = control_name_address(&name, &address);
    if (bind(control->listener, (struct sockaddr *)&address, length) < 0 ||
        listen(control->listener, SOMAXCONN) < 0)
        return -errno;
    return 0;
}

int control_resume(struct control *control)
{
    /* Signals are the application's. */
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&control->thread, NULL, run, control);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    control->running = error == 0;
    if (control->running)
        pthread_setname_np(control->thread, "pillion-control");
    return -error;
}

void control_pause(struct control *control)
{
    eventfd_t count;
    if (!control || !control->running)
        return;
    eventfd_write(control->stop, 1);
    pthread_join(control->thread, NULL);
    eventfd_read(control->stop, &count);
    control->running = false;
}

void control_close(struct control *control)
{
    if (!control)
        return;
    control_pause(control);
    while (control->client_count > 0)
        dismiss(control, &control->clients[0]);
    if (control->listener >= 0)
        hang_up(control, control->listener);
    if (control->spare >= 0)
        close(control->spare);
    if (control->stop >= 0)
        close(control->stop);
    free(control);
}

int control_open(int ifindex, const struct control_verb *verbs, void *context,
                 struct control **control)
{
    struct control *made = calloc(1, sizeof(*made));
    if (!made)
        return -ENOMEM;
    made->verbs = verbs;
    made->context = context;
    made->unmapped_user = control_unmapped_user();
    made->stop = made->listener = made->spare = -1;

    int error = open_descriptors(made, ifindex);
    if (!error)
        error = control_resume(made);
    if (error)
        control_close(made);
    else
        *control = made;
    return error;
}

uid_t control_user(const struct control_client *client)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(client->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    return peer.uid;
}
