/* SPDX-License-Identifier: MIT */
#include "pillion/doctor/findings.h"

#include <stdio.h>
#include <string.h>

#include "pillion/text.h"

static const char *const severity_names[SEVERITIES] = {"ok", "unchecked", "note", "warning",
                                                       "error"};

json_t *findings_add(json_t *findings, enum severity severity, const char *subject)
{
    json_t *finding =
        json_pack("{s:s, s:s, s:n, s:n, s:n, s:n}", "severity", severity_names[severity], "subject",
                  subject, "message", "rule", "cure", "command");
    json_array_append_new(findings, finding);
    return finding;
}

json_t *finding_set(json_t *finding, const char *key, const char *format, ...)
{
    char text[TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    json_object_set_new(finding, key, text_string(text));
    return finding;
}

unsigned findings_count(const json_t *findings, enum severity severity)
{
    unsigned count = 0;
    for (size_t i = 0; i < json_array_size(findings); i++)
        count += strcmp(string_in(json_array_get(findings, i), "severity"),
                        severity_names[severity]) == 0;
    return count;
}

static void print_detail(const json_t *finding, const char *key, const char *label)
{
    if (json_is_string(json_object_get(finding, key)))
        printf("%23s%s%s\n", "", label, string_in(finding, key));
}

void findings_print(const json_t *findings, const char *device)
{
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        printf("%-10s %-11s %s\n", string_in(finding, "severity"), string_in(finding, "subject"),
               string_in(finding, "message"));
        print_detail(finding, "rule", "> ");
        print_detail(finding, "cure", "cure: ");
        print_detail(finding, "command", "# ");
    }
    unsigned errors = findings_count(findings, FATAL);
    unsigned warnings = findings_count(findings, WARNING);
    json_t *name = text_string(device);
    printf("\n%s on %s: %u error%s, %u warning%s, %u unchecked\n",
           errors ? "Pillion cannot run" : "Nothing found stops Pillion", json_string_value(name),
           errors, plural(errors), warnings, plural(warnings), findings_count(findings, UNCHECKED));
    json_decref(name);
}

const char *shell_word(const char *text, char *word, size_t size)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-@";
    const char *quote = text[strspn(text, plain)] ? "'" : "";
    size_t used = snprintf(word, size, "%s", quote);
    for (; *text && used + sizeof("'\\'''") <= size; text++)
        used += snprintf(word + used, size - used, *text == '\'' ? "'\\'%c" : "%c", *text);
    snprintf(word + used, size - used, "%s", quote);
    return word;
}
