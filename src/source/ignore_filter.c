#include "ignore_filter.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/source/listing.h"
#include "databake/tree/annex.h"
#include "databake/tree/ignore.h"
#include "databake/tree/path.h"
#include "secrets.h"

#define RULES_LIMIT MiB
#define NAMED_SKIPS 10

bool sieve_load(struct sieve *self, struct reader *content, struct error *err)
{
	AUTO(reader) *reader = content;
	SCOPED(buffer) text = { 0 };

	if (!reader || !reader_all(reader, &text, RULES_LIMIT, err) || !text_decode_file(&text, err))
		return error_wrap(err, "read " SIEVE_FILE);
	if (text.size)
		ignore_parse(&self->rules, text.data);
	listing_set_ignored(self->listing, &self->rules);
	return true;
}

/* Wildcards alone, as in `!*`, take no secret back: the pattern must spell it out, from the top or by its own name. */
static bool names_secret(const char *pattern, const char *secret, const char *origin, bool is_folder)
{
	const char *plain = pattern + (text_after(pattern, "./") ? 2 : *pattern == '/');
	const char *rest = text_after(plain, secret);

	if (!rest)
		rest = text_after(pattern, path_name(secret));
	return rest && (!*rest || *rest == '/') &&
	       (path_matches(pattern, origin, is_folder) || (is_folder && path_may_match_beneath(pattern, origin)));
}

static bool is_taken_back(const struct sieve *self, const char *origin, size_t secret_length, bool is_folder)
{
	AUTO_FREE char *secret = string_copy_n(origin, secret_length);

	for (size_t i = 0; i < self->rules.count; i++)
		if (*self->rules.items[i] == '!' && names_secret(self->rules.items[i] + 1, secret, origin, is_folder))
			return true;
	for (size_t i = 0; i < self->includes->count; i++)
		if (names_secret(self->includes->items[i], secret, origin, is_folder))
			return true;
	return false;
}

bool sieve_takes_back(const struct sieve *self, const char *origin)
{
	size_t known = secrets_match(origin);

	return is_taken_back(self, origin, known ? known : strlen(origin), false);
}

bool sieve_is_secret(const struct sieve *self, const char *top, const char *path, bool is_folder)
{
	if (!path_is_beneath(path, top))
		return false;
	const char *origin = path + strlen(top) + (*top != '\0');
	size_t length = secrets_match(origin);
	AUTO_FREE char *secret = length ? string_copy_n(origin, length) : NULL;

	/* DVC's cache holds the data that its links stand for. */
	return secret && !text_ends_with(secret, ".dvc/cache") && !is_taken_back(self, origin, length, is_folder);
}

enum sieve_verdict sieve_judge(struct sieve *self, const char *origin, bool is_folder)
{
	bool ignored = ignore_matches(&self->rules, origin, is_folder);
	size_t secret;

	if (ignored || strcmp(origin, SIEVE_FILE) == 0) {
		listing_note_left_out(self->listing, origin, is_folder);
		return ignored ? SIEVE_IGNORED : SIEVE_FILTERED;
	}
	if (!listing_wants(self->listing, origin, is_folder))
		return SIEVE_FILTERED;
	secret = self->includes ? secrets_match(origin) : 0;
	return secret && !is_taken_back(self, origin, secret, is_folder) ? SIEVE_SECRET : SIEVE_TAKEN;
}

void sieve_report(struct sieve *self, const char *origin, enum sieve_verdict verdict)
{
	if (verdict == SIEVE_IGNORED) {
		self->ignored++;
		report_detail(self->report, "left out %s, which " SIEVE_FILE " names", origin);
	} else if (verdict == SIEVE_SECRET) {
		report_warning(
			self->report,
			"left out %s, which is private or may hold secrets; to bake it, add the line !%s to " SIEVE_FILE
			", or pass --include '*' --include %s",
			origin, origin, origin);
	} else if (verdict == SIEVE_SPECIAL) {
		report_say(self->report, ++self->skipped > NAMED_SKIPS ? REPORT_DETAIL : REPORT_WARNING,
			   "skipped %s: it is a socket, a pipe or a device", origin);
	} else if (verdict == SIEVE_OWN) {
		report_notice(self->report, "left out %s, which belongs to the build itself", origin);
	}
}

bool sieve_wants(struct sieve *self, const char *origin, bool is_folder)
{
	enum sieve_verdict verdict = sieve_judge(self, origin, is_folder);

	sieve_report(self, origin, verdict);
	return verdict == SIEVE_TAKEN;
}

void sieve_report_totals(struct sieve *self)
{
	uint64_t ignored = atomic_exchange(&self->ignored, 0), skipped = atomic_exchange(&self->skipped, 0);

	if (skipped > NAMED_SKIPS)
		report_warning(self->report, "skipped %s sockets, pipes and devices in all",
			       text_of_count(skipped).text);
	if (ignored)
		report_notice(self->report, "left out %s path%s that " SIEVE_FILE " names", text_of_count(ignored).text,
			      text_plural(ignored));
}

void sieve_release(struct sieve *self)
{
	sieve_report_totals(self);
	strings_release(&self->rules);
}

bool sieve_is_store_link(const char *target)
{
	const char *store = strstr(target, annex_is_link(target) ? ".git/" : ".dvc/cache/");

	return store && (store == target || store[-1] == '/') && !strstr(store, "/../");
}
