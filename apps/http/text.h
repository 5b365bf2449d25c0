/* SPDX-License-Identifier: MIT */
/* Runs of bytes without a terminator, and a bounded writer of them. Nothing depends on a locale. */
#ifndef HTTP_TEXT_H
#define HTTP_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct http_text {
    const char *data;
    size_t length;
};

static inline struct http_text http_text_of(const char *string)
{
    return (struct http_text){string, strlen(string)};
}

static inline struct http_text http_text_between(const char *start, const char *end)
{
    return (struct http_text){start, (size_t)(end - start)};
}

static inline struct http_text http_text_after(struct http_text text, size_t count)
{
    return (struct http_text){text.data + count, text.length - count};
}

static inline struct http_text http_text_at_most(struct http_text text, size_t limit)
{
    return (struct http_text){text.data, text.length < limit ? text.length : limit};
}

static inline bool http_text_equals(struct http_text text, const char *string)
{
    return text.length == strlen(string) && memcmp(text.data, string, text.length) == 0;
}

/* Compares with a lower-case word, ignoring the text's case. */
static inline bool http_text_is(struct http_text text, const char *word)
{
    if (text.length != strlen(word))
        return false;
    for (size_t i = 0; i < text.length; i++) {
        int byte = (unsigned char)text.data[i];
        if ((byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte) != word[i])
            return false;
    }
    return true;
}

/* Drops the lower-case prefix from the text, if it starts with it in any case. */
static inline bool http_text_skip(struct http_text *text, const char *prefix)
{
    if (!http_text_is(http_text_at_most(*text, strlen(prefix)), prefix))
        return false;
    *text = http_text_after(*text, strlen(prefix));
    return true;
}

static inline bool http_is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool http_is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

static inline struct http_text http_text_trim(struct http_text text)
{
    while (text.length > 0 && http_is_blank(text.data[0]))
        text = http_text_after(text, 1);
    while (text.length > 0 && http_is_blank(text.data[text.length - 1]))
        text.length--;
    return text;
}

/* The digit's value, or -1. */
int http_hex_digit(char byte);

/* Digits only, at least one. A value beyond 64 bits becomes UINT64_MAX. */
bool http_text_number(struct http_text text, uint64_t *value);

/* Takes the next element off a list with commas, skipping empty ones (RFC 9110 §5.6.1). */
bool http_list_next(struct http_text *list, struct http_text *element);

/* A write that does not fit is left out and sets overflowed. */
struct http_writer {
    char *data;
    size_t length;
    size_t capacity;
    bool overflowed;
};

static inline void http_write_text(struct http_writer *writer, struct http_text text)
{
    if (text.length > writer->capacity - writer->length) {
        writer->overflowed = true;
        return;
    }
    memcpy(writer->data + writer->length, text.data, text.length);
    writer->length += text.length;
}

static inline void http_write(struct http_writer *writer, const char *string)
{
    http_write_text(writer, http_text_of(string));
}

static inline struct http_text http_written(const struct http_writer *writer)
{
    return (struct http_text){writer->data, writer->length};
}

void http_write_number(struct http_writer *writer, uint64_t value);

#endif
