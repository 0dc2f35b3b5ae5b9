#include "databake/node/event_log.h"

#include <time.h>

#include "databake/base/json_name.h"
#include "databake/oci/manifest.h"

static void write_event(const struct event_log *log, const char *level, const char *event, const char *message,
			const char *hint)
{
	char stamp[sizeof("2000-01-01T00:00:00Z")];
	struct tm now;

	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&(time_t){ time(NULL) }, &now));
	AUTO_JSON json_t *line = json_pack("{s:s, s:s, s:s, s:o, s:o*}", "time", stamp, "level", level, "event", event,
					   "message", json_of_name(message), "hint", *hint ? json_of_name(hint) : NULL);

	json_object_update(line, log->fields);
	AUTO_FREE char *text = memory_checked(json_dumps(line, JSON_COMPACT | JSON_ENSURE_ASCII));

	log->write(text);
}

void event_say(const struct event_log *log, enum report_level level, const char *event, const char *format, ...)
{
	static const char *const levels[] = {
		[REPORT_WARNING] = "warning", [REPORT_NOTICE] = "info", [REPORT_DETAIL] = "debug"
	};
	va_list arguments;

	if (level > log->level)
		return;
	va_start(arguments, format);
	AUTO_FREE char *message = string_vformat(format, arguments);

	va_end(arguments);
	write_event(log, levels[level], event, message, "");
}

void event_error(const struct event_log *log, const char *event, const struct error *err)
{
	write_event(log, "error", event, err->message, err->hint);
}

static void say(struct report *self, enum report_level level, const char *line)
{
	event_say((struct event_log *)self, level, "message", "%s", line);
}

void event_log_init(struct event_log *log, void (*write)(const char *line), enum report_level level)
{
	*log = (struct event_log){ .report = { .say = say }, .write = write, .level = level };
}

void event_log_derive(struct event_log *log, const struct event_log *parent, json_t *fields)
{
	event_log_init(log, parent->write, parent->level);
	json_object_update_missing(fields, parent->fields);
	log->fields = fields;
}

void event_log_release(struct event_log *log)
{
	json_decref(log->fields);
}
