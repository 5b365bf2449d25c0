/* SPDX-License-Identifier: MIT */
/*
 * An echo service in the usual shape of an mTCP program: a thread and a context for each core.
 *   mtcp-echo CONF NUM_CORES serve PORT CORE...     until SIGINT
 *   mtcp-echo CONF NUM_CORES call PORT CORE ADDRESS [FIRST_SOURCE SOURCES]
 */
#include <arpa/inet.h>
#include <errno.h>
#include <mtcp_api.h>
#include <mtcp_epoll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_THREADS = 16,
    EVENTS = 64,
    CHUNK = 4096,
    CALLS = 4
};

static struct sockaddr_in address = {.sin_family = AF_INET};

static int must(int result, const char *call)
{
    if (result < 0) {
        perror(call);
        exit(1);
    }
    return result;
}

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static mctx_t create_context(const char *core)
{
    mctx_t context = mtcp_create_context(number(core));
    must(context ? 0 : -1, "mtcp_create_context");
    return context;
}

static void watch(mctx_t context, int epoll, int op, int id, uint32_t events)
{
    struct mtcp_epoll_event event = {events, {.sockid = id}};
    must(mtcp_epoll_ctl(context, epoll, op, id, &event), "mtcp_epoll_ctl");
}

/* It takes only the bytes that it could send back, so it needs no buffer. */
static void echo(mctx_t context, int epoll, int id)
{
    char bytes[CHUNK];
    ssize_t size = mtcp_recv(context, id, bytes, sizeof(bytes), MSG_PEEK);
    ssize_t sent = size > 0 ? mtcp_write(context, id, bytes, size) : size;
    if (sent > 0)
        must((int)mtcp_read(context, id, bytes, sent), "mtcp_read");
    if (sent == 0 || (sent < 0 && errno != EAGAIN))
        mtcp_close(context, id);
    else
        watch(context, epoll, MTCP_EPOLL_CTL_MOD, id, sent < size ? MTCP_EPOLLOUT : MTCP_EPOLLIN);
}

static void *serve(void *core)
{
    mctx_t context = create_context(core);
    int epoll = must(mtcp_epoll_create(context, EVENTS), "mtcp_epoll_create");
    int listener = must(mtcp_socket(context, AF_INET, SOCK_STREAM, 0), "mtcp_socket");
    mtcp_setsock_nonblock(context, listener);
    must(mtcp_bind(context, listener, (struct sockaddr *)&address, sizeof(address)), "mtcp_bind");
    must(mtcp_listen(context, listener, 4096), "mtcp_listen");
    watch(context, epoll, MTCP_EPOLL_CTL_ADD, listener, MTCP_EPOLLIN);
    fprintf(stderr, "core %s listens\n", (char *)core);

    struct mtcp_epoll_event events[EVENTS];
    int accepted = 0;
    for (int count; (count = mtcp_epoll_wait(context, epoll, events, EVENTS, -1)) >= 0;) {
        for (int i = 0; i < count; i++) {
            if (events[i].data.sockid != listener) {
                echo(context, epoll, events[i].data.sockid);
                continue;
            }
            for (int id; (id = mtcp_accept(context, listener, NULL, NULL)) >= 0; accepted++)
                watch(context, epoll, MTCP_EPOLL_CTL_ADD, id, MTCP_EPOLLIN);
        }
    }
    printf("core %s accepted %d\n", (char *)core, accepted);
    mtcp_destroy_context(context);
    return NULL;
}

static void serve_on(char **cores, int count)
{
    pthread_t threads[MAX_THREADS];
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, serve, cores[i]);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* Makes a few connections, and closes each as soon as its greeting is written. */
static void call(char **words, int count)
{
    mctx_t context = create_context(words[0]);
    inet_pton(AF_INET, words[1], &address.sin_addr);
    must(mtcp_init_rss(context, count == 4 ? inet_addr(words[2]) : INADDR_ANY,
                       count == 4 ? number(words[3]) : 1, address.sin_addr.s_addr,
                       address.sin_port),
         "mtcp_init_rss");
    for (int i = 0; i < CALLS; i++) {
        int id = must(mtcp_socket(context, AF_INET, SOCK_STREAM, 0), "mtcp_socket");
        must(mtcp_connect(context, id, (struct sockaddr *)&address, sizeof(address)),
             "mtcp_connect");
        must((int)mtcp_write(context, id, "hello", 5), "mtcp_write");
        must(mtcp_close(context, id), "mtcp_close");
    }
    mtcp_destroy_context(context);
}

static void on_interrupt(int signal)
{
    (void)signal;
}

int main(int argc, char **argv)
{
    if (argc < 6 || argc > 5 + MAX_THREADS)
        return 2;
    mtcp_setconf(&(struct mtcp_conf){.num_cores = number(argv[2])});
    if (mtcp_init(argv[1]) < 0)
        return 1;
    mtcp_register_signal(SIGINT, on_interrupt);
    address.sin_port = htons(number(argv[4]));
    if (strcmp(argv[3], "serve") == 0)
        serve_on(argv + 5, argc - 5);
    else
        call(argv + 5, argc - 5);
    mtcp_destroy();
    return 0;
}
