/* SPDX-License-Identifier: MIT */
#include "http/text.h"

int http_hex_digit(char byte)
{
    if (http_is_digit(byte))
        return byte - '0';
    if (byte >= 'a' && byte <= 'f')
        return byte - 'a' + 10;
    if (byte >= 'A' && byte <= 'F')
        return byte - 'A' + 10;
    return -1;
}

bool http_text_number(struct http_text text, uint64_t *value)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (!http_is_digit(text.data[i]))
            return false;
        if (__builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, text.data[i] - '0', &sum))
            sum = UINT64_MAX;
    }
    *value = sum;
    return text.length > 0;
}

bool http_list_next(struct http_text *list, struct http_text *element)
{
    while (list->length > 0) {
        const char *comma = memchr(list->data, ',', list->length);
        size_t length = comma ? (size_t)(comma - list->data) : list->length;
        *element = http_text_trim(http_text_at_most(*list, length));
        *list = http_text_after(*list, comma ? length + 1 : length);
        if (element->length > 0)
            return true;
    }
    return false;
}

void http_write_number(struct http_writer *writer, uint64_t value)
{
    char digits[20];
    char *first = digits + sizeof(digits);
    do {
        *--first = (char)('0' + value % 10);
        value /= 10;
    } while (value > 0);
    http_write_text(writer, http_text_between(first, digits + sizeof(digits)));
}
