#include "refs.h"

#include <string.h>

#include "databake/base/text.h"

#define SHORTEST_COMMIT 4

void refs_add(struct refs *refs, const char *name, const git_oid *id)
{
	strings_add(&refs->names, name);
	LIST_PUSH(&refs->ids, *id);
}

void refs_release(struct refs *refs)
{
	strings_release(&refs->names);
	free(refs->ids.items);
}

static bool find_named(const struct refs *refs, const char *prefix, const char *name, struct choice *choice)
{
	for (size_t i = 0; i < refs->names.count; i++) {
		const char *rest = text_after(refs->names.items[i], prefix);

		if (rest && strcmp(rest, name) == 0) {
			*choice = (struct choice){ refs->names.items[i], refs->ids.items[i], COMMIT_HEX_LENGTH, "" };
			return true;
		}
	}
	return false;
}

static bool find_commit(const struct refs *refs, const char *hex, struct choice *choice)
{
	size_t digits = strlen(hex);

	*choice = (struct choice){ .digits = digits, .path = "" };
	if (digits < SHORTEST_COMMIT || digits > COMMIT_HEX_LENGTH || git_oid_fromstrn(&choice->id, hex, digits) != 0)
		return false;
	/* Every server hands out the tip of a ref, but not every one a commit by its id. */
	for (size_t i = 0; digits == COMMIT_HEX_LENGTH && !choice->ref && i < refs->names.count; i++)
		if (git_oid_equal(&refs->ids.items[i], &choice->id) && !strchr(refs->names.items[i], '^'))
			choice->ref = refs->names.items[i];
	return true;
}

static bool unknown_ref(const struct refs *refs, const char *name, struct error *err)
{
	AUTO_FREE const char **known = memory_zeroed(refs->names.count + 1, sizeof(*known));
	size_t count = 0;

	for (size_t i = 0; i < refs->names.count; i++) {
		const char *branch = text_after(refs->names.items[i], "refs/heads/");
		const char *tag = text_after(refs->names.items[i], "refs/tags/");

		if (branch || (tag && !strchr(tag, '^')))
			known[count++] = branch ? branch : tag;
	}
	if (!count)
		return error_of_kind(err, ERROR_MISSING, "the repository has no commits");

	const char *nearest = text_nearest(name, known);

	error_of_kind(err, ERROR_MISSING, "there is no branch, tag or commit named %s", name);
	if (nearest)
		return error_hint(err, "did you mean %s?", nearest);
	return error_hint(err, "name one that exists, as in #ref=%s", known[0]);
}

/* A whole commit id always means that commit: nobody can redirect a pin by naming a branch after it. */
static bool choose_ref(const struct refs *refs, const char *name, struct choice *choice, struct error *err)
{
	struct choice tag;

	if ((strlen(name) == COMMIT_HEX_LENGTH && find_commit(refs, name, choice)) ||
	    find_named(refs, "", name, choice))
		return true;
	if (!find_named(refs, "refs/heads/", name, choice))
		return find_named(refs, "refs/tags/", name, choice) || find_named(refs, "refs/", name, choice) ||
		       find_named(refs, "refs/remotes/", name, choice) || find_commit(refs, name, choice) ||
		       unknown_ref(refs, name, err);
	if (!find_named(refs, "refs/tags/", name, &tag) || git_oid_equal(&tag.id, &choice->id))
		return true;
	error_set(err, "%s is both a branch and a tag", name);
	return error_hint(err, "write #ref=refs/heads/%s or #ref=refs/tags/%s", name, name);
}

static bool is_ref(const struct refs *refs, const char *name)
{
	struct choice unused;

	return find_named(refs, "refs/heads/", name, &unused) || find_named(refs, "refs/tags/", name, &unused) ||
	       find_named(refs, "", name, &unused);
}

bool refs_choose(const struct refs *refs, const char *ref, const char *page, struct choice *choice, struct error *err)
{
	if (!page)
		return choose_ref(refs, ref ? ref : "HEAD", choice, err);

	AUTO_FREE char *name = string_copy(page);

	for (char *slash; !is_ref(refs, name) && (slash = strrchr(name, '/'));)
		*slash = 0;
	if (!choose_ref(refs, name, choice, err))
		return false;
	choice->path = page + strlen(name) + (page[strlen(name)] == '/');
	return true;
}
