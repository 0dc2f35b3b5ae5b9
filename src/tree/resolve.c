#include "databake/tree/resolve.h"

#include <errno.h>
#include <string.h>

#include "databake/base/buffer.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"

struct resolution {
	const struct resolver *resolver;
	struct buffer reached;
	char *text, *rest; /* `rest` is the part of `text` that remains to be resolved, or NULL */
	unsigned links;
};

static void resolution_release(struct resolution *self)
{
	buffer_release(&self->reached);
	free(self->text);
}

static bool fail(struct error *err, int errnum, const char *message)
{
	error_set(err, "%s", message);
	err->errnum = errnum;
	return false;
}

static bool leads_out(struct error *err)
{
	fail(err, EXDEV, "the link leads out of the source");
	return error_hint(err, "leave it out with --exclude");
}

static bool go_up(struct resolution *self, struct error *err)
{
	const char *slash = strrchr(buffer_text(&self->reached), '/');

	if (!self->reached.size)
		return self->resolver->in_root || leads_out(err);
	buffer_truncate(&self->reached, slash ? slash - self->reached.data : 0);
	return true;
}

/* An absolute target as a path from the top, or NULL if it lies elsewhere. */
static const char *from_top(const struct resolver *resolver, const char *target)
{
	if (resolver->in_root)
		return target;
	const char *rest = resolver->top ? text_after(target, resolver->top) : NULL;

	return rest && (!*rest || *rest == '/' || rest[-1] == '/') ? rest : NULL;
}

/* Replaces the symlink that was just reached with its target. */
static bool follow(struct resolution *self, const char *target, struct error *err)
{
	if (++self->links > SYMLINKS_MAX)
		return fail(err, ELOOP, "the path leads into a loop of symlinks, or more than 40 follow one another");
	go_up(self, err);
	if (*target == '/') {
		buffer_truncate(&self->reached, 0);
		target = from_top(self->resolver, target);
		if (!target)
			return leads_out(err);
	}
	self->rest = self->rest ? string_format("%s/%s", target, self->rest) : string_copy(target);
	free(self->text);
	self->text = self->rest;
	return true;
}

static bool go_down(struct resolution *self, const char *name, struct error *err)
{
	const struct resolver *resolver = self->resolver;
	struct path_info info = { 0 };

	if (self->reached.size)
		buffer_add_char(&self->reached, '/');
	buffer_add_string(&self->reached, name);
	bool found = resolver->look_up(resolver->context, self->reached.data, self->rest, &info, err);
	AUTO_FREE char *target = info.target;

	if (!found)
		return false;
	if (target && (self->rest || !resolver->no_follow))
		return follow(self, target, err);
	if (info.is_directory || !self->rest)
		return true;
	errno = ENOTDIR;
	return error_errno(err, "%s", self->reached.data);
}

char *resolve_path(const struct resolver *resolver, const char *directory, const char *path, struct error *err)
{
	SCOPED(resolution) self = { .resolver = resolver, .text = string_copy(path) };

	buffer_add_string(&self.reached, directory);
	self.rest = self.text;
	while (self.rest) {
		const char *name = strsep(&self.rest, "/");

		if (!*name || strcmp(name, ".") == 0)
			continue;
		if (!(strcmp(name, "..") == 0 ? go_up(&self, err) : go_down(&self, name, err)))
			return NULL;
	}
	return buffer_take(&self.reached);
}

bool link_chain_check(const struct link_chain *chain, const char *target, struct error *err)
{
	for (; chain; chain = chain->before) {
		if (!*target || path_is_beneath(chain->link, target)) {
			error_set(err, "the link leads back to a directory that holds it");
			return error_hint(err, "leave it out with --exclude");
		}
	}
	return true;
}
