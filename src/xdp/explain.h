/* SPDX-License-Identifier: MIT */
/* Puts the pipeline's failures into words: the cause, then the cure. Errors are negative. */
#pragma once

#include "xdp/occupant.h"
#include "xdp/pipeline.h"
#include "xdp/quiet.h"

/* An attachment that the kernel or the driver turned down. */
struct refusal {
    enum pipeline_mode mode;
    int error;
    struct kernel_remark remark;
};

__attribute__((format(printf, 2, 3))) void explain_append(char message[PIPELINE_MESSAGE_SIZE],
                                                          const char *format, ...);

void explain_load_failure(int error, const char *verifier_log, char message[PIPELINE_MESSAGE_SIZE]);

void explain_occupant(const char *device, const struct occupant *occupant,
                      char message[PIPELINE_MESSAGE_SIZE]);

void explain_refusal(const struct pipeline_config *config, const struct refusal *refusal,
                     char message[PIPELINE_MESSAGE_SIZE]);

/* Why generic mode is in use, given the refusal of native mode. */
void explain_fallback(const struct pipeline_config *config, const struct refusal *refusal,
                      char message[PIPELINE_MESSAGE_SIZE]);

/* explain_sharing.c */
struct holder;
struct parts;

void explain_rival(const struct pipeline_config *config, const struct holder *rival,
                   char message[PIPELINE_MESSAGE_SIZE]);

/* For the other errors of seat_take. */
void explain_no_seat(const char *device, int error, char message[PIPELINE_MESSAGE_SIZE]);

/* For those of a lender, or of parts_adopt. */
void explain_not_lent(const char *device, const struct occupant *occupant,
                      const struct pipeline_loan *refused, int error, const struct parts *parts,
                      char message[PIPELINE_MESSAGE_SIZE]);

/* For parts that were refused with -EPROTO. */
void explain_unknown(const char *device, const struct parts *parts,
                     char message[PIPELINE_MESSAGE_SIZE]);

/* The running pipeline differs from the one asked for. */
void explain_mismatch(const struct pipeline_config *config, const struct parts *running,
                      char message[PIPELINE_MESSAGE_SIZE]);

/* Whether this thread has it, or CAP_SYS_ADMIN, which bpf(2) takes in its place. */
bool has_capability_or_admin(unsigned capability);
