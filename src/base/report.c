#include "databake/base/report.h"

#include "databake/base/memory.h"

void report_say(struct report *report, enum report_level level, const char *format, ...)
{
	AUTO_FREE char *line = NULL;
	va_list arguments;

	if (!report || !report->say)
		return;
	va_start(arguments, format);
	line = string_vformat(format, arguments);
	va_end(arguments);
	report->say(report, level, line);
}

void report_phase(struct report *report, const char *phase, uint64_t total_bytes)
{
	if (!report)
		return;
	report->done_bytes = 0;
	report->total_bytes = total_bytes;
	report->phase = phase;
}
