/* SPDX-License-Identifier: MIT */
/*
 * A program without privileges that blocks sources for tests/netns/test_blocking.py. It answers the
 * lines "block ADDRESS SECONDS COUNT" and "unblock ADDRESS" with the first error, or 0.
 */
#include <arpa/inet.h>
#include <pillion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned number(void)
{
    const char *word = strtok(NULL, " \n");
    return word ? (unsigned)strtoul(word, NULL, 10) : 0;
}

static int obey(struct pillion *stack, char *line)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    const char *verb = strtok(line, " ");
    const char *text = strtok(NULL, " \n");
    const struct sockaddr *address = NULL;

    if (inet_pton(AF_INET, text, &v4.sin_addr) == 1)
        address = (const struct sockaddr *)&v4;
    else if (inet_pton(AF_INET6, text, &v6.sin6_addr) == 1)
        address = (const struct sockaddr *)&v6;
    if (strcmp(verb, "unblock") == 0)
        return pillion_unblock(stack, address);

    const unsigned seconds = number();
    int error = 0;
    for (unsigned count = number(); count > 0 && !error; count--) {
        error = pillion_block(stack, address, seconds);
        v4.sin_addr.s_addr = htonl(ntohl(v4.sin_addr.s_addr) + 1);
    }
    return error;
}

int main(int count, char **arguments)
{
    const struct pillion_options options = {.size = sizeof(options),
                                            .device = arguments[count - 1]};
    struct pillion *stack;
    char line[128];

    if (pillion_open(&options, &stack) != 0)
        return 1;
    const int error = pillion_drop_privileges(stack, "nobody");
    while (!error && fgets(line, sizeof(line), stdin)) {
        printf("%d\n", -obey(stack, line));
        fflush(stdout);
    }
    pillion_stop(stack, 0);
    return error != 0;
}
