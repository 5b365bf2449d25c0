/* SPDX-License-Identifier: MIT */
/* What each counter means. */
#ifndef PILLION_GLOSSARY_H
#define PILLION_GLOSSARY_H

#include <stdbool.h>

struct term {
    const char *name;
    const char *description;
    const char *metric; /* where Prometheus's conventions ask for another name */
};

/* Each ends with a term that has no name. Drops and verdicts are not among the first. */
extern const struct term worker_terms[];
extern const struct term socket_terms[];

const char *glossary_describe(const char *name);

bool glossary_is_gauge(const char *name);
/* What follows "drop_", or NULL. */
const char *glossary_drop_reason(const char *name);

#endif
