/* Judges symlinks against the final tree, as the kernel will follow them. */
#include <string.h>

#include "bake.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"

#define HOP_LIMIT 40
#define WARNING_LIMIT 10

struct follower {
	const struct entries *tree;
	struct buffer at; /* the path reached so far */
	unsigned hops;
	bool dangles;
};

static void go_up(struct buffer *path)
{
	size_t name_start = (size_t)(path_name(buffer_text(path)) - buffer_text(path));

	buffer_truncate(path, name_start ? name_start - 1 : 0);
}

static bool follow(struct follower *follower, const char *target);

/* False when it leaves the tree. */
static bool step_into(struct follower *follower, const char *name, size_t length, bool is_last)
{
	const struct entry *found;
	size_t position;

	if (follower->at.size)
		buffer_add_char(&follower->at, '/');
	buffer_add(&follower->at, name, length);
	position = entries_search(follower->tree, follower->at.data);
	found = position < follower->tree->count ? follower->tree->items[position] : NULL;
	if (!found || strcmp(found->path, follower->at.data) != 0) {
		follower->dangles |= !found || !path_is_beneath(found->path, follower->at.data);
		return true;
	}
	if (found->type == ENTRY_SYMLINK && follower->hops++ < HOP_LIMIT) {
		go_up(&follower->at);
		return follow(follower, found->target);
	}
	follower->dangles |= found->type == ENTRY_SYMLINK || (found->type == ENTRY_FILE && !is_last);
	return true;
}

static bool follow(struct follower *follower, const char *target)
{
	if (*target == '/')
		return false;
	for (const char *part = target; part; part = path_strip(part, 1)) {
		size_t length = strcspn(part, "/");

		if (length == 2 && part[0] == '.' && part[1] == '.') {
			if (!follower->at.size)
				return false;
			go_up(&follower->at);
		} else if (length && !(length == 1 && *part == '.') &&
			   !step_into(follower, part, length, !part[length])) {
			return false;
		}
	}
	return true;
}

static bool refuse(const struct bake *bake, const struct entry *link, struct error *err)
{
	error_set(err, "the symlink %s points outside the dataset, to %s", link->path, link->target);
	if (bake->assembled_id)
		error_wrap(err, "%s", link->source->uri);
	if (link->archive)
		return error_hint(
			err, "leave it out with --exclude; --follow-symlinks never follows a link out of an archive");
	return error_hint(err, "store what it points at with --follow-symlinks, or leave it out with --exclude");
}

bool symlinks_check(const struct bake *bake, const struct entries *sorted, struct error *err)
{
	uint64_t dangling = 0;

	for (size_t i = 0; i < sorted->count; i++) {
		const struct entry *link = sorted->items[i];
		struct follower follower = { sorted };
		bool inside;

		if (link->type != ENTRY_SYMLINK)
			continue;
		buffer_add_string(&follower.at, link->path);
		go_up(&follower.at);
		inside = follow(&follower, link->target);
		buffer_release(&follower.at);
		if (!inside)
			return refuse(bake, link, err);
		if (follower.dangles)
			report_say(bake->report, dangling++ < WARNING_LIMIT ? REPORT_WARNING : REPORT_DETAIL,
				   "the symlink %s dangles: the image has nothing at %s", link->path, link->target);
	}
	if (dangling > WARNING_LIMIT)
		report_warning(bake->report, "%s symlinks dangle in all", text_of_count(dangling).text);
	return true;
}
