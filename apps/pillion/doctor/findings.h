/* SPDX-License-Identifier: MIT */
/* Findings are JSON objects in an array. Their text is printable ASCII, whatever it quotes. */
#ifndef PILLION_DOCTOR_FINDINGS_H
#define PILLION_DOCTOR_FINDINGS_H

#include <jansson.h>
#include <stdbool.h>

enum severity {
    FINE,
    UNCHECKED,
    NOTE,
    WARNING,
    FATAL, /* Pillion cannot run */
    SEVERITIES
};

/* These all return the finding. */
json_t *findings_add(json_t *findings, enum severity severity, const char *subject);
__attribute__((format(printf, 3, 4))) json_t *finding_set(json_t *finding, const char *key,
                                                          const char *format, ...);

#define found(findings, severity, subject, ...) \
    finding_set(findings_add(findings, severity, subject), "message", __VA_ARGS__)
#define with_cure(finding, ...) finding_set(finding, "cure", __VA_ARGS__)
#define with_command(finding, ...) finding_set(finding, "command", __VA_ARGS__)

unsigned findings_count(const json_t *findings, enum severity severity);
void findings_print(const json_t *findings, const char *device);

/* Quotes it if a shell would not take it as one plain word. `size` must be 4 times its own, and 3.
 */
const char *shell_word(const char *text, char *word, size_t size);

static inline const char *plural(unsigned long long count)
{
    return count == 1 ? "" : "s";
}

#endif
