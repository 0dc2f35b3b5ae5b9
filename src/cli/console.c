/* Messages and progress, on stderr. Each line starts with our name, so no file name can pose as a CI command. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/node/event_log.h"
#include "frame.h"

#define TICK_SECONDS 0.2
#define LINE_SECONDS 5
#define BAR_WIDTH 12
#define CLEAR_LINE "\r\033[K"

struct console {
	struct report report;
	enum report_level level;
	bool terminal, drawn, closing, ticking;
	const char *phase;
	double phase_start, last_line;
	pthread_mutex_t lock;
	pthread_cond_t closed;
	pthread_t ticker;
};

static void print_message(const char *prefix, const char *text)
{
	SCOPED(buffer) line = { 0 };

	buffer_add_string(&line, prefix);
	text_add_printable(&line, text);
	buffer_add_char(&line, '\n');
	fputs(line.data, stderr);
}

void console_print_error(const struct error *err)
{
	print_message("databake: ", err->message);
	if (*err->hint)
		print_message("  hint: ", err->hint);
}

static void erase_bar(struct console *console)
{
	if (console->drawn)
		fputs(CLEAR_LINE, stderr);
	console->drawn = false;
}

static void say(struct report *self, enum report_level level, const char *line)
{
	struct console *console = (struct console *)self;

	if (level > console->level)
		return;
	pthread_mutex_lock(&console->lock);
	erase_bar(console);
	print_message(level == REPORT_WARNING ? "databake: warning: " : "databake: ", line);
	pthread_mutex_unlock(&console->lock);
}

static void add_duration(struct buffer *out, double seconds)
{
	uint64_t whole = (uint64_t)seconds;

	if (whole >= 3600)
		buffer_format(out, "%" PRIu64 "h%02um", whole / 3600, (unsigned)(whole / 60 % 60));
	else
		buffer_format(out, "%um%02us", (unsigned)(whole / 60), (unsigned)(whole % 60));
}

static void describe_progress(const struct console *console, double seconds, struct buffer *out)
{
	uint64_t total = console->report.total_bytes, done = console->report.done_bytes, files = console->report.files;
	double share;

	buffer_format(out, "databake: %s", console->phase);
	if (!total) {
		if (files)
			buffer_format(out, ", %s file%s", text_of_count(files).text, text_plural(files));
		if (done)
			buffer_format(out, ", %s, %s/s", text_of_size(done).text,
				      text_of_size((uint64_t)((double)done / seconds)).text);
		return;
	}
	done = MIN(done, total);
	share = (double)done / (double)total;
	if (console->terminal) {
		buffer_add_string(out, " [");
		for (int i = 0; i < BAR_WIDTH; i++)
			buffer_add_char(out, i < (int)(share * BAR_WIDTH) ? '#' : '-');
		buffer_add_char(out, ']');
	}
	buffer_format(out, " %d%% of %s, %s/s", (int)(share * 100), text_of_size(total).text,
		      text_of_size((uint64_t)((double)done / seconds)).text);
	if (done) {
		buffer_add_string(out, ", ");
		add_duration(out, seconds / share - seconds);
		buffer_add_string(out, " left");
	}
}

static void tick(struct console *console)
{
	const char *phase = console->report.phase;
	SCOPED(buffer) line = { 0 };
	double now = clock_seconds();
	struct winsize window;

	if (phase != console->phase) {
		console->phase = phase;
		console->phase_start = now - TICK_SECONDS / 2;
		erase_bar(console);
	}
	if (!phase || (!console->terminal && now - console->last_line < LINE_SECONDS))
		return;
	describe_progress(console, now - console->phase_start, &line);
	console->last_line = now;
	console->drawn = console->terminal;
	if (console->terminal && ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col)
		buffer_truncate(&line, window.ws_col - 1U);
	fprintf(stderr, console->terminal ? CLEAR_LINE "%s" : "%s\n", line.data);
}

static void *keep_ticking(void *argument)
{
	struct console *console = argument;

	pthread_mutex_lock(&console->lock);
	while (!console->closing)
		if (!clock_wait(&console->closed, &console->lock, TICK_SECONDS))
			tick(console);
	pthread_mutex_unlock(&console->lock);
	return NULL;
}

struct report *console_open(const struct common_options *options)
{
	struct console *console = NEW(struct console);
	const char *term = getenv("TERM");

	console->report.say = say;
	console->level = options->verbose ? REPORT_DETAIL : options->quiet ? REPORT_WARNING : REPORT_NOTICE;
	console->terminal = isatty(STDERR_FILENO) && !(term && strcmp(term, "dumb") == 0);
	console->last_line = clock_seconds();
	pthread_mutex_init(&console->lock, NULL);
	pthread_cond_init(&console->closed, NULL);
	console->ticking = !options->quiet && pthread_create(&console->ticker, NULL, keep_ticking, console) == 0;
	return &console->report;
}

void console_end_progress(struct report *report)
{
	struct console *console = (struct console *)report;

	pthread_mutex_lock(&console->lock);
	report->phase = NULL;
	erase_bar(console);
	pthread_mutex_unlock(&console->lock);
}

void console_stop_ticking(struct report *report)
{
	struct console *console = (struct console *)report;

	pthread_mutex_lock(&console->lock);
	console->closing = true;
	erase_bar(console);
	pthread_cond_signal(&console->closed);
	pthread_mutex_unlock(&console->lock);
	if (console->ticking)
		pthread_join(console->ticker, NULL);
	console->ticking = false;
}

void console_close(struct report *report)
{
	struct console *console = (struct console *)report;

	console_stop_ticking(report);
	pthread_mutex_destroy(&console->lock);
	pthread_cond_destroy(&console->closed);
	free(console);
}

static void write_event_line(const char *line)
{
	fprintf(stderr, "%s\n", line);
}

void console_start_event_log(const struct invocation *invocation, struct event_log *log)
{
	console_stop_ticking(invocation->report);
	event_log_init(log, write_event_line, ((const struct console *)invocation->report)->level);
}
