/* SPDX-License-Identifier: MIT */
#include "pillion/text.h"

#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/log.h"

static bool is_printable(char letter)
{
    return letter >= ' ' && letter <= '~';
}

bool text_is_printable(const char *text)
{
    while (is_printable(*text))
        text++;
    return *text == '\0';
}

json_t *text_string(const char *text)
{
    char tame[LONGEST_TEXT];
    size_t length = 0;
    for (; text[length] && length < sizeof(tame); length++)
        tame[length] = is_printable(text[length]) ? text[length] : '?';
    if (text[length])
        memset(tame + length - 3, '.', 3);
    return json_stringn(tame, length);
}

const char *text_address(const struct ip_address *address, char text[INET6_ADDRSTRLEN])
{
    bool v4 = ip_is_v4(address);
    return inet_ntop(v4 ? AF_INET : AF_INET6, &address->words[v4 ? 3 : 0], text, INET6_ADDRSTRLEN);
}

const char *text_endpoint(const char *address, unsigned port, char text[ENDPOINT_TEXT_SIZE])
{
    int length =
        snprintf(text, ENDPOINT_TEXT_SIZE, strchr(address, ':') ? "[%.45s]:" : "%.45s:", address);
    snprintf(text + length, ENDPOINT_TEXT_SIZE - (size_t)length, port ? "%hu" : "*",
             (uint16_t)port);
    return text;
}

const char *text_bytes(json_int_t bytes, char text[AMOUNT_TEXT_SIZE])
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    unsigned unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    snprintf(text, AMOUNT_TEXT_SIZE, "%.*f %s", unit > 0, amount, units[unit]);
    return text;
}

const char *text_duration(json_int_t seconds, char text[AMOUNT_TEXT_SIZE])
{
    json_int_t days = seconds / 86400;
    int rest = (int)(seconds % 86400);
    int length = days ? snprintf(text, AMOUNT_TEXT_SIZE, "%lldd ", days) : 0;
    snprintf(text + length, AMOUNT_TEXT_SIZE - (size_t)length, "%d:%02d:%02d", rest / 3600,
             rest / 60 % 60, rest % 60);
    return text;
}

void text_print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | JSON_REAL_PRECISION(12));
    putchar('\n');
}

void text_out_of_memory(void)
{
    log_line("out of memory: raise its limit, or choose one program with --pid");
    exit(EXIT_FAILURE);
}

static void *allocate_or_exit(size_t size)
{
    void *memory = malloc(size);
    if (!memory)
        text_out_of_memory();
    return memory;
}

void text_exit_without_memory(void)
{
    json_set_alloc_funcs(allocate_or_exit, free);
}

void add_to_number(json_t *object, const char *key, json_int_t amount)
{
    json_int_t sum;
    if (__builtin_add_overflow(number_in(object, key), amount, &sum))
        sum = LLONG_MAX;
    json_object_set_new(object, key, json_integer(sum));
}

void copy_members(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++) {
        json_t *value = json_object_get(from, *keys);
        json_object_set(to, *keys, value ? value : json_null());
    }
}

json_t *text_user(uid_t uid)
{
    const struct passwd *entry = getpwuid(uid);
    return entry ? text_string(entry->pw_name) : json_sprintf("%u", uid);
}

void text_start_line(const char *label)
{
    printf("  %-12s ", label);
}
