#include "databake/recipe/lock.h"

#include <inttypes.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/source/redact.h"
#include "parse.h"

#define VERSION_KEY "databake-lock"
/* Version 2 added `content` and `identity`. */
#define LOCK_VERSION 2
#define LOCK_SIZE_LIMIT (64 * MiB)
#define LISTING_SHOWN (DIGEST_HEX_OFFSET + 12)

struct lock {
	char *path;
	bool locked;
	json_int_t version; /* of what is recorded */
	bool has_local;
	/* Sources go by the recipe's spelling, which is the same in every checkout and holds no variable's value. */
	struct strings written;
	json_t *recorded, *current; /* arrays of pins; NULL when there are none yet */
};

/* A pin's JSON object, borrowed. */
struct record {
	const char *from, *revision, *listing, *content, *identity;
	json_int_t files, bytes;
};

static bool record_read(struct record *record, json_t *pin)
{
	*record = (struct record){ .from = "", .listing = "" };
	return !json_unpack(pin, "{s:s, s?s, s:I, s:I, s:s, s?s, s?s !}", "from", &record->from, "revision",
			    &record->revision, "files", &record->files, "bytes", &record->bytes, "listing",
			    &record->listing, "content", &record->content, "identity", &record->identity);
}

static char *path_beside(const char *recipe_path)
{
	static const char *const endings[] = { ".yaml", ".yml", ".json" };
	size_t length = strlen(recipe_path);

	for (size_t i = 0; i < COUNT_OF(endings); i++)
		if (text_ends_with(recipe_path, endings[i]))
			length -= strlen(endings[i]);
	return string_format("%.*s.lock", (int)length, recipe_path);
}

/* A build that is not locked writes the file afresh, which also settles a merge conflict. */
static bool damaged(const struct lock *lock, int line, const char *problem, struct error *err)
{
	if (!lock->locked)
		return true;
	if (line > 0)
		error_set(err, "%s:%d: the lock file is damaged: %s", lock->path, line, problem);
	else
		error_set(err, "%s: the lock file is damaged: %s", lock->path, problem);
	return error_hint(err, "restore it, or build without --locked to write it again");
}

static bool parse_recorded(struct lock *lock, const struct buffer *text, struct error *err)
{
	json_error_t problem;
	json_auto_t *root = json_loadb(buffer_text(text), text->size, JSON_REJECT_DUPLICATES, &problem);
	json_int_t version = json_integer_value(json_object_get(root, VERSION_KEY));
	json_t *pins = json_object_get(root, "sources");
	const char *content = buffer_text(text);
	struct record record;

	if (content[strspn(content, " \t\r\n")] && !strstr(content, "\"" VERSION_KEY "\"")) {
		error_set(err, "%s is not a databake lock file", lock->path);
		return error_hint(err, "move it away, or give the recipe another name");
	}
	if (!root)
		return damaged(lock, problem.line,
			       strstr(content, "<<<<<<<") ? "it holds a merge conflict" : problem.text, err);
	if (version > LOCK_VERSION) {
		error_set(err, "%s has format version %lld, and this databake knows only versions up to %d", lock->path,
			  (long long)version, LOCK_VERSION);
		return error_hint(err, "upgrade databake, or delete the file to pin the sources afresh");
	}
	if (version < 1 || !json_is_array(pins))
		return damaged(lock, 0, "it lacks its version or its sources", err);
	for (size_t i = 0; i < json_array_size(pins); i++)
		if (!record_read(&record, json_array_get(pins, i)))
			return damaged(lock, 0, "a source has a missing, unknown or mistyped field", err);
	lock->recorded = json_incref(pins);
	lock->version = version;
	return true;
}

static bool read_recorded(struct lock *lock, struct error *err)
{
	SCOPED(buffer) text = { 0 };

	if (file_read_text(lock->path, &text, LOCK_SIZE_LIMIT, err))
		return parse_recorded(lock, &text, err);
	if (err->kind != ERROR_MISSING)
		return false;
	if (!lock->locked)
		return true;
	error_set(err, "--locked needs %s, which does not exist", lock->path);
	return error_hint(err, "build once without --locked, and commit the file");
}

struct lock *lock_parse(const char *path, const struct buffer *text, struct error *err)
{
	AUTO(lock) *lock = NEW(struct lock);

	*lock = (struct lock){ .path = string_copy(path), .locked = true };
	return parse_recorded(lock, text, err) ? TAKE(lock) : NULL;
}

struct lock *lock_open(const char *recipe_path, const struct strings *written, bool locked, struct error *err)
{
	AUTO(lock) *lock = NEW(struct lock);

	lock->path = path_beside(recipe_path);
	lock->locked = locked;
	for (size_t i = 0; i < written->count; i++)
		strings_add(&lock->written, written->items[i]);
	if (read_recorded(lock, err))
		return TAKE(lock);
	err->kind = ERROR_USAGE;
	return NULL;
}

const char *lock_path(const struct lock *lock)
{
	return lock->path;
}

static json_t *json_of_text(const char *text)
{
	SCOPED(buffer) printable = { 0 };

	text_add_printable(&printable, text);
	return json_string(buffer_text(&printable));
}

static json_t *json_of_from(const char *from)
{
	AUTO_FREE char *name = source_redact(from);

	return json_of_text(name);
}

static json_t *json_of_pin(const char *from, const struct source_pin *pin)
{
	const struct content_pin *content = &pin->content;

	return json_pack("{s:o, s:o*, s:I, s:I, s:s, s:o*, s:o*}", "from", json_of_from(from), "revision",
			 pin->revision && !pin->local ? json_of_text(pin->revision) : NULL, "files",
			 (json_int_t)pin->files, "bytes", (json_int_t)pin->bytes, "listing",
			 digest_format(&pin->listing).text, "content",
			 content->scope == PIN_ALL ? json_string(digest_format(&content->sum).text) : NULL, "identity",
			 content->identity ? json_sprintf("%016" PRIx64, content->identity) : NULL);
}

static void describe(struct buffer *out, const struct record *record, bool by_revision)
{
	if (by_revision)
		buffer_add_string(out, record->revision);
	else
		buffer_format(out, "%s file%s of %s bytes (%.*s)", text_of_count(record->files).text,
			      text_plural(record->files), text_of_count(record->bytes).text, (int)LISTING_SHOWN,
			      record->listing);
}

/* Either pin may be NULL. */
static void add_difference(struct buffer *out, json_t *recorded, json_t *current)
{
	struct record was, now;

	record_read(&was, recorded);
	record_read(&now, current);
	buffer_add_string(out, out->size ? "; " : "");
	if (!recorded || !current) {
		buffer_format(out, current ? "%s is not in the lock file" : "%s is no longer in the recipe",
			      current ? now.from : was.from);
		return;
	}

	if (strcmp(was.listing, now.listing) == 0 && was.content && now.content) {
		buffer_format(out, "%s has the same names and sizes, but other content", now.from);
		return;
	}
	if (strcmp(was.listing, now.listing) == 0 && !was.content != !now.content) {
		buffer_format(out, "the content of %s is not pinned %s", now.from,
			      now.content ? "in the lock file" : "by the shards, which must all take the recipe");
		return;
	}
	if (strcmp(was.listing, now.listing) == 0 && was.identity && now.identity &&
	    strcmp(was.identity, now.identity)) {
		buffer_format(out, "%s now has its files at other URLs", now.from);
		return;
	}

	bool by_revision = was.revision && now.revision && strcmp(was.revision, now.revision);

	buffer_format(out, "%s moved from ", now.from);
	describe(out, &was, by_revision);
	buffer_add_string(out, " to ");
	describe(out, &now, by_revision);
}

static bool same_from(const json_t *a, const json_t *b)
{
	return json_equal(json_object_get(a, "from"), json_object_get(b, "from"));
}

/* Removes and returns the first pin that is `pin`, or if not `exactly` that has its name. NULL when there is none. */
static json_t *take_match(json_t *pins, const json_t *pin, bool exactly)
{
	for (size_t i = 0; i < json_array_size(pins); i++) {
		json_t *other = json_array_get(pins, i);

		if (exactly ? json_equal(other, pin) : same_from(other, pin)) {
			json_incref(other);
			json_array_remove(pins, i);
			return other;
		}
	}
	return NULL;
}

/* Unchanged pins are paired off first, so that one new source is not blamed on all that follow it. */
static void list_differences(json_t *recorded, json_t *current, struct buffer *out)
{
	json_auto_t *unmatched = json_copy(recorded);
	json_auto_t *changed = json_array();

	for (size_t i = 0; i < json_array_size(current); i++) {
		json_auto_t *match = take_match(unmatched, json_array_get(current, i), true);

		if (!match)
			json_array_append(changed, json_array_get(current, i));
	}
	for (size_t i = 0; i < json_array_size(changed); i++) {
		json_auto_t *match = take_match(unmatched, json_array_get(changed, i), false);

		add_difference(out, match, json_array_get(changed, i));
	}
	for (size_t i = 0; i < json_array_size(unmatched); i++)
		add_difference(out, json_array_get(unmatched, i), NULL);
}

/* A lock of version 1 holds fewer fields, and may hold more of a URL. */
static bool check_locked(struct lock *lock, struct error *err)
{
	json_auto_t *recorded = json_deep_copy(lock->recorded), *current = json_deep_copy(lock->current);
	SCOPED(buffer) differences = { 0 };
	json_t *pin;
	size_t i;

	json_array_foreach(recorded, i, pin)
		json_object_set_new(pin, "from", json_of_from(json_string_value(json_object_get(pin, "from"))));
	for (i = 0; lock->version == 1 && (pin = json_array_get(current, i)); i++) {
		json_object_del(pin, "content");
		json_object_del(pin, "identity");
	}
	if (json_equal(recorded, current))
		return true;
	list_differences(recorded, current, &differences);
	error_set(err, "the sources do not match %s: %s", lock->path,
		  differences.size ? buffer_text(&differences) : "their order has changed");
	return error_hint(err, "to accept this, build without --locked and commit the lock file; to keep the old data, "
			       "name its commit or version in the recipe");
}

bool lock_on_pins(void *context, const struct source_pin *pins, size_t count, struct error *err)
{
	struct lock *lock = context;

	json_decref(lock->current);
	lock->current = json_array();
	for (size_t i = 0; i < count; i++) {
		lock->has_local |= pins[i].local;
		json_array_append_new(
			lock->current,
			json_of_pin(i < lock->written.count ? lock->written.items[i] : pins[i].uri, &pins[i]));
	}
	return !lock->locked || check_locked(lock, err);
}

bool lock_wants_content(const struct lock *lock)
{
	return !lock->locked || lock->version > 1;
}

void lock_warn_if_weak(const struct lock *lock, struct report *report)
{
	if (lock->has_local && !lock_wants_content(lock))
		report_warning(report,
			       "%s has version 1, which pins local files by name and size only; build once without "
			       "--locked to pin their content",
			       lock->path);
}

bool lock_save(struct lock *lock, struct error *err)
{
	if (!lock->current || json_equal(lock->recorded, lock->current))
		return true;

	json_auto_t *root = json_pack("{s:i, s:O}", VERSION_KEY, LOCK_VERSION, "sources", lock->current);
	AUTO_FREE char *json = json_dumps(root, JSON_INDENT(2));

	if (!json)
		abort();

	AUTO_FREE char *text = string_format("%s\n", json);

	return file_replace(lock->path, text, strlen(text), 0666, err);
}

void lock_close(struct lock *lock)
{
	if (!lock)
		return;
	json_decref(lock->recorded);
	json_decref(lock->current);
	strings_release(&lock->written);
	free(lock->path);
	free(lock);
}
