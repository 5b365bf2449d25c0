/* SPDX-License-Identifier: MIT */
#include "pillion/doctor/quote.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <nftables/libnftables.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Names become part of a command, and the kernel takes any bytes for one. */
static bool is_plain(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_' && (at == name || !strchr("-./", *at)))
            return false;
    return *name != '\0';
}

static json_t *list_nftables(const char *command)
{
    struct nft_ctx *nft = nft_ctx_new(NFT_CTX_DEFAULT);
    json_t *listing = NULL;
    if (!nft)
        return NULL;
    nft_ctx_output_set_flags(nft, NFT_CTX_OUTPUT_HANDLE | NFT_CTX_OUTPUT_STATELESS);
    if (nft_ctx_buffer_output(nft) == 0 && nft_ctx_buffer_error(nft) == 0 &&
        nft_run_cmd_from_buffer(nft, command) == 0)
        listing = json_string_nocheck(nft_ctx_get_output_buffer(nft));
    nft_ctx_free(nft);
    return listing;
}

static bool quote_nftables(json_t *listings, const struct bypass *bypass, char *text, size_t size)
{
    char command[600];
    char mark[40] = " policy drop;\n";
    snprintf(command, sizeof(command), "list chain %s %s %s", bypass->family, bypass->table,
             bypass->chain);
    if (!json_object_get(listings, command)) {
        json_t *listing = list_nftables(command);
        json_object_set_new(listings, command, listing ? listing : json_null());
    }
    if (bypass->rule)
        snprintf(mark, sizeof(mark), " # handle %" PRIu64 "\n", bypass->rule);

    /* The table's own line has a handle too, from another series. */
    const char *listing = json_string_value(json_object_get(listings, command));
    const char *chain = listing ? strstr(listing, "\tchain ") : NULL;
    const char *end = chain ? strstr(chain, mark) : NULL;
    if (!end)
        return false;
    const char *start = end;
    while (start[-1] != '\t')
        start--;
    snprintf(text, size, "%.*s%s", (int)(end - start), start, bypass->rule ? "" : " policy drop;");
    return true;
}

static pid_t spawn(char *const *arguments, int output)
{
    posix_spawn_file_actions_t actions;
    pid_t child = -1;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return -1;
    if (posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) != 0 ||
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) != 0 ||
        posix_spawn(&child, arguments[0], &actions, NULL, arguments, (char *[]){NULL}) != 0)
        child = -1;
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

/* No library formats these. */
static bool quote_iptables(const struct bypass *bypass, char *text, size_t size)
{
    char program[64];
    char number[24];
    int ends[2];
    if (bypass->rule == 0)
        return snprintf(text, size, "-P %s DROP", bypass->chain) > 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;

    snprintf(program, sizeof(program), "/usr/sbin/%s", bypass_source_name(bypass->source));
    snprintf(number, sizeof(number), "%" PRIu64, bypass->rule);
    pid_t child = spawn((char *[]){program, "-w", "1", "-t", (char *)bypass->table, "-S",
                                   (char *)bypass->chain, number, NULL},
                        ends[1]);
    close(ends[1]);
    ssize_t length = read(ends[0], text, size - 1);
    close(ends[0]);
    if (child > 0)
        waitpid(child, NULL, 0);
    text[length > 0 ? length : 0] = '\0';
    text[strcspn(text, "\n")] = '\0';
    return length > 0;
}

bool quote_rule(json_t *listings, const struct bypass *bypass, char *text, size_t size)
{
    if (bypass->source >= BYPASS_TC_FILTER || !is_plain(bypass->table) || !is_plain(bypass->chain))
        return false;
    return bypass->source == BYPASS_NFTABLES ? quote_nftables(listings, bypass, text, size)
                                             : quote_iptables(bypass, text, size);
}
