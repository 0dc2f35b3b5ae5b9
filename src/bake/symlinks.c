#include "symlinks.h"

#include <errno.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/source/source.h"
#include "databake/tree/path.h"
#include "databake/tree/resolve.h"

#define WARNINGS_MAX 10

struct link_check {
	const struct entries *sorted;
	bool dangles;
};

/* What is missing passes for a directory, so that a link which would lead out once that is added is refused too. */
static bool look_up(void *context, const char *path, const char *rest, struct path_info *info, struct error *err)
{
	struct link_check *check = context;
	size_t position = entries_search(check->sorted, path);
	const struct entry *found = position < check->sorted->count ? check->sorted->items[position] : NULL;

	(void)err;
	if (!found || strcmp(found->path, path) != 0)
		check->dangles |= !found || !path_is_beneath(found->path, path);
	else if (found->type == ENTRY_SYMLINK)
		info->target = string_copy(found->target);
	else
		check->dangles |= found->type == ENTRY_FILE && rest;
	info->is_directory = !info->target;
	return true;
}

static bool refuse(const struct entry *link, bool name_source, struct error *err)
{
	error_set(err, "the symlink %s points outside the dataset, to %s", link->path, link->target);
	if (name_source)
		error_wrap(err, "%s", link->source->uri);
	if (link->archive)
		return error_hint(
			err, "leave it out with --exclude; --follow-symlinks never follows a link out of an archive");
	return error_hint(err, "store what it points at with --follow-symlinks, or leave it out with --exclude");
}

bool symlinks_check(const struct entries *sorted, bool name_sources, struct report *report, struct error *err)
{
	uint64_t dangling = 0;

	for (size_t i = 0; i < sorted->count; i++) {
		const struct entry *link = sorted->items[i];

		if (link->type != ENTRY_SYMLINK)
			continue;
		struct link_check check = { sorted };
		const char *name = path_name(link->path);
		AUTO_FREE char *directory = string_copy_n(link->path, name > link->path ? name - link->path - 1 : 0);
		AUTO_FREE char *resolved = resolve_path(&(struct resolver){ look_up, &check }, directory, name, err);

		if (!resolved && err->errnum == EXDEV)
			return refuse(link, name_sources, err);
		if (!resolved || check.dangles)
			report_say(report, dangling++ < WARNINGS_MAX ? REPORT_WARNING : REPORT_DETAIL,
				   "the symlink %s dangles: the image has nothing at %s", link->path, link->target);
	}
	if (dangling > WARNINGS_MAX)
		report_warning(report, "%s symlinks dangle in all", text_of_count(dangling).text);
	return true;
}
