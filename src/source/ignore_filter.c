#include "ignore_filter.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/source/listing.h"
#include "databake/tree/annex.h"
#include "databake/tree/ignore.h"
#include "databake/tree/path.h"
#include "secrets.h"

#define RULES_LIMIT (32 * MiB)
#define NAMED_SKIPS 10

bool ignore_filter_load(struct ignore_filter *self, struct reader *content, struct error *err)
{
	AUTO(reader) *reader = content;
	SCOPED(buffer) text = { 0 };

	if (!reader || !reader_all(reader, &text, RULES_LIMIT, err) || !text_decode_file(&text, err))
		return error_wrap(err, "read " IGNORE_FILE);
	if (text.size)
		ignore_parse(&self->rules, text.data);
	listing_set_ignored(self->listing, &self->rules);
	return true;
}

/* Wildcards alone, as in `!*`, take no secret back: the pattern must spell it out, from the top or by its own name. */
static bool names_secret(const char *pattern, const char *secret, const char *origin, bool is_dir)
{
	const char *plain = pattern + (text_after(pattern, "./") ? 2 : *pattern == '/');
	const char *rest = text_after(plain, secret);

	if (!rest)
		rest = text_after(pattern, path_name(secret));
	return rest && (!*rest || *rest == '/') &&
	       (path_matches(pattern, origin, is_dir) || (is_dir && path_may_match_beneath(pattern, origin)));
}

static bool is_taken_back(const struct ignore_filter *self, const char *origin, size_t secret_length, bool is_dir)
{
	AUTO_FREE char *secret = string_copy_n(origin, secret_length);

	for (size_t i = 0; i < self->rules.count; i++)
		if (*self->rules.items[i] == '!' && names_secret(self->rules.items[i] + 1, secret, origin, is_dir))
			return true;
	for (size_t i = 0; i < self->includes->count; i++)
		if (names_secret(self->includes->items[i], secret, origin, is_dir))
			return true;
	return false;
}

bool ignore_filter_takes_back(const struct ignore_filter *self, const char *origin)
{
	size_t known = secrets_match(origin);

	return is_taken_back(self, origin, known ? known : strlen(origin), false);
}

bool ignore_filter_is_secret(const struct ignore_filter *self, const char *top, const char *path, bool is_dir)
{
	if (!path_is_beneath(path, top))
		return false;
	const char *origin = path + strlen(top) + (*top != '\0');
	size_t length = secrets_match(origin);
	AUTO_FREE char *secret = length ? string_copy_n(origin, length) : NULL;

	/* DVC's cache holds the data that its links stand for. */
	return secret && !text_ends_with(secret, ".dvc/cache") && !is_taken_back(self, origin, length, is_dir);
}

enum ignore_verdict ignore_filter_decide(struct ignore_filter *self, const char *origin, bool is_dir)
{
	bool ignored = listing_ignores(self->listing, origin, is_dir);
	size_t secret;

	if (ignored || strcmp(origin, IGNORE_FILE) == 0) {
		listing_note_left_out(self->listing, origin, is_dir);
		return ignored ? VERDICT_IGNORED : VERDICT_FILTERED;
	}
	if (!listing_wants(self->listing, origin, is_dir))
		return VERDICT_FILTERED;
	secret = self->includes ? secrets_match(origin) : 0;
	return secret && !is_taken_back(self, origin, secret, is_dir) ? VERDICT_SECRET : VERDICT_TAKEN;
}

void ignore_filter_report(struct ignore_filter *self, const char *origin, enum ignore_verdict verdict)
{
	if (verdict == VERDICT_IGNORED) {
		self->ignored++;
		report_detail(self->report, "left out %s, which " IGNORE_FILE " names", origin);
	} else if (verdict == VERDICT_SECRET) {
		report_warning(self->report,
			       "left out %s, which is private or may hold secrets; to bake it, add the line !%s "
			       "to " IGNORE_FILE ", or pass --include '*' --include %s",
			       origin, origin, origin);
	} else if (verdict == VERDICT_SPECIAL) {
		report_say(self->report, ++self->skipped > NAMED_SKIPS ? REPORT_DETAIL : REPORT_WARNING,
			   "skipped %s: it is a socket, a pipe or a device", origin);
	} else if (verdict == VERDICT_OWN) {
		report_notice(self->report, "left out %s, which belongs to the build itself", origin);
	}
}

bool ignore_filter_wants(struct ignore_filter *self, const char *origin, bool is_dir)
{
	enum ignore_verdict verdict = ignore_filter_decide(self, origin, is_dir);

	ignore_filter_report(self, origin, verdict);
	return verdict == VERDICT_TAKEN;
}

void ignore_filter_report_totals(struct ignore_filter *self)
{
	uint64_t ignored = atomic_exchange(&self->ignored, 0), skipped = atomic_exchange(&self->skipped, 0);

	if (skipped > NAMED_SKIPS)
		report_warning(self->report, "skipped %s sockets, pipes and devices in all",
			       text_of_count(skipped).text);
	if (ignored)
		report_notice(self->report, "left out %s path%s that " IGNORE_FILE " names",
			      text_of_count(ignored).text, text_plural(ignored));
}

void ignore_filter_release(struct ignore_filter *self)
{
	ignore_filter_report_totals(self);
	strings_release(&self->rules);
}

bool is_annex_or_dvc_link(const char *target)
{
	const char *store = strstr(target, annex_is_link(target) ? ".git/" : ".dvc/cache/");

	return store && (store == target || store[-1] == '/') && !strstr(store, "/../");
}
