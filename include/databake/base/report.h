/*
 * A report carries messages and progress counters from the library to the command line, which owns it and decides what
 * is shown. A NULL report discards everything. Any thread may call.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "databake/base/error.h"

enum report_level {
	REPORT_WARNING, /* always shown */
	REPORT_NOTICE,  /* hidden by --quiet */
	REPORT_DETAIL,  /* shown by --verbose */
};

struct report {
	/* `line` is raw bytes, without a newline; the receiver escapes it. */
	void (*say)(struct report *self, enum report_level level, const char *line);
	_Atomic(const char *) phase;              /* a literal such as "listing"; NULL shows no progress */
	_Atomic uint64_t files;                   /* found so far */
	_Atomic uint64_t done_bytes, total_bytes; /* of the phase; a total of 0 is unknown */
	_Atomic uint64_t fetched_bytes;           /* of source content */
	_Atomic uint64_t uploaded_bytes;          /* of blobs that a store took in */
};

void report_say(struct report *report, enum report_level level, const char *format, ...) PRINTF_LIKE(3, 4);
#define report_warning(report, ...) report_say(report, REPORT_WARNING, __VA_ARGS__)
#define report_notice(report, ...) report_say(report, REPORT_NOTICE, __VA_ARGS__)
#define report_detail(report, ...) report_say(report, REPORT_DETAIL, __VA_ARGS__)

void report_phase(struct report *report, const char *phase, uint64_t total_bytes);
#define REPORT_ADD(report, counter, amount)                                                                            \
	((report) ? (void)atomic_fetch_add_explicit(&(report)->counter, amount, memory_order_relaxed) : (void)0)
