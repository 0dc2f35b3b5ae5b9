#include "databake/mount/mount_log.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"

#define LOG_SIZE_LIMIT (4 * MiB)

struct mount_log {
	FILE *messages;
	pthread_t thread;
	char *dir, *label;
};

/* The file is opened for each line: mounts share it, and one that has nothing to say makes none. */
static bool append_to_log(const char *dir, const char *label, const char *line)
{
	char stamp[sizeof("2000-01-01T00:00:00Z")];
	struct error ignored;
	struct stat status;
	struct tm now;

	if (!dir || !file_make_dirs(dir, 0700, &ignored))
		return false;
	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&(time_t){ time(NULL) }, &now));
	AUTO_FREE char *path = string_format("%s/mount.log", dir), *older = string_format("%s.1", path);
	AUTO_FREE char *text = string_format("%s %s: %s", stamp, label, line);

	if (stat(path, &status) == 0 && (uint64_t)status.st_size > LOG_SIZE_LIMIT)
		rename(path, older);
	AUTO_FD int log = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

	return log >= 0 && file_write_all(log, text, strlen(text), &ignored);
}

static void *keep_logging(void *argument)
{
	struct mount_log *log = argument;
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	while (getline(&line, &capacity, log->messages) > 0) {
		const char *bare = text_after(line, "databake: ");

		if (!append_to_log(log->dir, log->label, bare ? bare : line))
			syslog(LOG_DAEMON | LOG_WARNING, "%s: %s", log->label, bare ? bare : line);
	}
	return NULL;
}

static void log_free(struct mount_log *log)
{
	fclose(log->messages);
	free(log->dir);
	free(log->label);
	free(log);
}

/* Through a pipe, so that what libraries print is logged too. */
struct mount_log *mount_log_start(const char *dir, const char *label)
{
	SCOPED(buffer) printable = { 0 };
	int ends[2];

	file_silence(STDERR_FILENO);
	if (pipe2(ends, O_CLOEXEC) != 0)
		return NULL;
	AUTO_FD int to_log = ends[1];
	struct mount_log *log = NEW(struct mount_log);

	text_add_printable(&printable, label);
	log->dir = string_copy(dir);
	log->label = buffer_take(&printable);
	log->messages = memory_checked(fdopen(ends[0], "r"));
	if (pthread_create(&log->thread, NULL, keep_logging, log) != 0) {
		log_free(log);
		return NULL;
	}
	dup2(to_log, STDERR_FILENO);
	return log;
}

void mount_log_finish(struct mount_log *log)
{
	if (!log)
		return;
	file_silence(STDERR_FILENO);
	pthread_join(log->thread, NULL);
	log_free(log);
}
