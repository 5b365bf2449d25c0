/* SPDX-License-Identifier: MIT */
#include "http/syntax.h"

#define VISIBLE (HTTP_VALUE | HTTP_QUERY | HTTP_PATH)
#define DELIMITER (VISIBLE | HTTP_HOST | HTTP_PLAIN)
#define WORD (DELIMITER | HTTP_TOKEN)

const uint8_t http_classes[256] = {
    ['\t'] = HTTP_VALUE,
    [' '] = HTTP_VALUE,
    ['!'] = WORD,
    ['"'] = VISIBLE,
    ['#'] = HTTP_VALUE | HTTP_TOKEN,
    ['$'] = WORD,
    ['%'] = VISIBLE | HTTP_TOKEN | HTTP_HOST,
    ['&'] = WORD,
    ['\''] = WORD,
    ['('] = DELIMITER,
    [')'] = DELIMITER,
    ['*'] = WORD,
    ['+'] = WORD,
    [','] = DELIMITER,
    ['-'] = WORD,
    ['.'] = WORD,
    ['/'] = VISIBLE | HTTP_PLAIN,
    ['0' ... '9'] = WORD,
    [':'] = DELIMITER,
    [';'] = DELIMITER,
    ['<'] = VISIBLE,
    ['='] = DELIMITER,
    ['>'] = VISIBLE,
    ['?'] = HTTP_VALUE | HTTP_QUERY,
    ['@'] = VISIBLE | HTTP_PLAIN,
    ['A' ... 'Z'] = WORD,
    ['['] = VISIBLE | HTTP_HOST,
    ['\\'] = VISIBLE,
    [']'] = VISIBLE | HTTP_HOST,
    ['^'] = VISIBLE | HTTP_TOKEN,
    ['_'] = WORD,
    ['`'] = VISIBLE | HTTP_TOKEN,
    ['a' ... 'z'] = WORD,
    ['{'] = VISIBLE,
    ['|'] = VISIBLE | HTTP_TOKEN,
    ['}'] = VISIBLE,
    ['~'] = WORD,
    [0x80 ... 0xff] = VISIBLE,
};
