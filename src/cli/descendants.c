#include "descendants.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/io/file.h"

#define LIST_LIMIT (64 * MiB)
#define POLL_MICROSECONDS 5000
#define KILL_SECONDS 2

void processes_release(struct processes *processes)
{
	free(processes->items);
}

static bool contains(const struct processes *processes, pid_t process)
{
	for (size_t i = 0; i < processes->count; i++)
		if (processes->items[i] == process)
			return true;
	return false;
}

void descendants_adopt(void)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void descendants_list_children(struct processes *children)
{
	SCOPED(buffer) text = { 0 };
	uint64_t number;

	if (!file_read("/proc/thread-self/children", &text, LIST_LIMIT, &(struct error){ 0 }))
		return;
	for (char *rest = text.data, *word; (word = strsep(&rest, " "));)
		if (text_to_u64(word, &number) && number)
			LIST_PUSH(children, (pid_t)number);
}

/* Only children are signalled, as no other process can get their numbers. Their own children come to us in turn. */
void descendants_end(const struct processes *spared, double grace)
{
	double killing_from = clock_seconds() + grace;
	SCOPED(processes) asked = { 0 };

	for (bool found = true; found && clock_seconds() < killing_from + KILL_SECONDS;) {
		SCOPED(processes) children = { 0 };

		descendants_list_children(&children);
		found = false;
		for (size_t i = 0; i < children.count; i++) {
			pid_t child = children.items[i];

			if (contains(spared, child))
				continue;
			found = true;
			if (waitpid(child, NULL, WNOHANG) != 0)
				continue;
			if (clock_seconds() >= killing_from)
				kill(child, SIGKILL);
			else if (!contains(&asked, child) && kill(child, SIGTERM) == 0)
				LIST_PUSH(&asked, child);
		}
		if (found)
			usleep(POLL_MICROSECONDS);
	}
}
