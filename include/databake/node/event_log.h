/*
 * An event log turns messages into lines of JSON, one for each event. It is also a report, so that what the rest of the
 * library says becomes an event too. Any thread may call.
 */
#pragma once

#include <jansson.h>

#include "databake/base/report.h"

struct event_log {
	struct report report;
	void (*write)(const char *line); /* which has no newline */
	enum report_level level;         /* the last that is written */
	json_t *fields;                  /* that each of its events has; may be NULL */
};

void event_log_init(struct event_log *log, void (*write)(const char *line), enum report_level level);
/* Starts a log whose events have these fields too. Takes the reference to them. */
void event_log_derive(struct event_log *log, const struct event_log *parent, json_t *fields);
void event_log_release(struct event_log *log);

/* `event` is a fixed word that a program can match. */
void event_say(const struct event_log *log, enum report_level level, const char *event, const char *format, ...)
	PRINTF_LIKE(4, 5);
void event_error(const struct event_log *log, const char *event, const struct error *err);
