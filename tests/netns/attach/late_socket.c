/* SPDX-License-Identifier: MIT */
/* Preloaded, it suspends a starting program that has its seat, just before others can reach it. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int listen(int fd, int n)
{
    int domain = 0;
    socklen_t size = sizeof(domain);

    if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_UNIX)
        (void)raise(SIGSTOP);
    return (int)syscall(SYS_listen, fd, n);
}
