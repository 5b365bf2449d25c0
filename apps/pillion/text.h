/* SPDX-License-Identifier: MIT */
/* Names, numbers and JSON as the commands print them. */
#ifndef PILLION_TEXT_H
#define PILLION_TEXT_H

#include <arpa/inet.h>
#include <jansson.h>
#include <stdbool.h>

#include "wire/address.h"

enum {
    JSON_VERSION = 1,
    ENDPOINT_TEXT_SIZE = INET6_ADDRSTRLEN + 8,
    AMOUNT_TEXT_SIZE = 32,
};

bool text_is_printable(const char *text);
enum {
    LONGEST_TEXT = 1023,
    TEXT_SIZE = LONGEST_TEXT + 2, /* for a buffer in which a longer text still shows as longer */
};

/* A JSON string, with a "?" for each byte that is not printable ASCII, and "..." if it is cut. */
json_t *text_string(const char *text);

/* Each returns `text`. An IPv6 endpoint has brackets, and port 0 is a "*". */
const char *text_address(const struct ip_address *address, char text[INET6_ADDRSTRLEN]);
const char *text_endpoint(const char *address, unsigned port, char text[ENDPOINT_TEXT_SIZE]);
const char *text_bytes(json_int_t bytes, char text[AMOUNT_TEXT_SIZE]);
const char *text_duration(json_int_t seconds, char text[AMOUNT_TEXT_SIZE]);

/* A JSON string of the name, or else of the number. */
json_t *text_user(uid_t uid);

/* Prints the label of a line of `pillion status`. */
void text_start_line(const char *label);

/* On one line of standard output. */
void text_print_json(const json_t *value);

/* Has the program end with a message, rather than each call into jansson fail. */
void text_exit_without_memory(void);
_Noreturn void text_out_of_memory(void);

/* 0, "?" or false for a member that is missing or of another type. */
static inline json_int_t number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline const char *string_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "?";
}

static inline bool flag_in(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

/* Stops at the largest number. A missing member counts as 0. */
void add_to_number(json_t *object, const char *key, json_int_t amount);

/* Copies the members of a list that ends with NULL. A missing one becomes null. */
void copy_members(json_t *to, const json_t *from, const char *const *keys);

#endif
