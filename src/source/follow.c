#include "follow.h"

#include <string.h>

#include "databake/base/buffer.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"

/* As in Linux. */
#define LINK_LIMIT 40

static bool go_up(struct buffer *reached)
{
	const char *slash = strrchr(buffer_text(reached), '/');

	if (!reached->size)
		return false;
	buffer_truncate(reached, slash ? slash - reached->data : 0);
	return true;
}

/* What an absolute target is beneath the top, or NULL. */
static const char *beneath_top(const char *target, const char *top)
{
	const char *rest = top ? text_after(target, top) : NULL;

	return rest && (!*rest || *rest == '/' || rest[-1] == '/') ? rest : NULL;
}

static char *out_of_reach(struct error *err)
{
	error_set(err, "the link leads out of the source");
	error_hint(err, "leave it out with --exclude");
	return NULL;
}

char *follow_path(const char *folder, const char *path, const char *top, link_reader *read_link, void *context,
		  struct error *err)
{
	SCOPED(buffer) reached = { 0 };
	AUTO_FREE char *ahead = string_copy(path);
	unsigned links = 0;

	buffer_add_string(&reached, folder);
	for (char *rest = ahead, *name; (name = strsep(&rest, "/"));) {
		AUTO_FREE char *target = NULL;

		if (strcmp(name, "..") == 0 && !go_up(&reached))
			return out_of_reach(err);
		if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
			continue;
		buffer_format(&reached, "%s%s", reached.size ? "/" : "", name);
		if (!read_link(context, reached.data, &target, err))
			return NULL;
		if (!target)
			continue;
		if (++links > LINK_LIMIT) {
			error_set(err, "the links go round in a circle, or more than %d follow one another",
				  LINK_LIMIT);
			return NULL;
		}
		const char *next = *target == '/' ? beneath_top(target, top) : target;

		if (!next)
			return out_of_reach(err);
		go_up(&reached);
		if (*target == '/')
			buffer_truncate(&reached, 0);
		rest = string_format("%s/%s", next, rest ? rest : "");
		free(ahead);
		ahead = rest;
	}
	return buffer_take(&reached);
}

bool trail_check(const struct trail *trail, const char *target, struct error *err)
{
	for (; trail; trail = trail->before) {
		if (!*target || path_is_beneath(trail->link, target)) {
			error_set(err, "the link leads back to a folder that holds it");
			return error_hint(err, "leave it out with --exclude");
		}
	}
	return true;
}
