/* Turns a build's options back into a recipe, whose paths are those in the pods, and gathers the files that it names.
 */
#include <string.h>
#include <strings.h>

#include "build_private.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/markup/markup_writer.h"
#include "databake/net/url.h"
#include "databake/tree/path.h"

#define CLAIM_SCHEME "pvc://"
#define LOCK_NAME "databake.lock"
#define VARIABLE_HINT "write ${NAME} in its place, in single quotes, and put NAME in a Secret for --env-from-secret"

static json_t *refuse(struct error *err, const char *hint, const char *format, ...) PRINTF_LIKE(3, 4);
static json_t *refuse(struct error *err, const char *hint, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *message = string_vformat(format, arguments);
	va_end(arguments);
	error_of_kind(err, ERROR_USAGE, "%s", message);
	error_hint(err, "%s", hint);
	return NULL;
}

static json_t *unicode(const char *text, struct error *err)
{
	if (text_is_utf8(text))
		return json_string(text);
	return refuse(err, "a manifest holds only Unicode: use a glob, or rename it", "the text is not UTF-8");
}

/* In which the pod fills in no variable. */
static json_t *literal(const char *text, struct error *err)
{
	SCOPED(buffer) escaped = { 0 };

	for (; *text; text++) {
		if (text_after(text, "${"))
			buffer_add_char(&escaped, '$');
		buffer_add_char(&escaped, *text);
	}
	return unicode(buffer_text(&escaped), err);
}

/* What follows "pvc://", or NULL. The recipe's reader may have put a folder before what it took for a path. */
static const char *claim_address(const char *path)
{
	const char *found = strcasestr(path, CLAIM_SCHEME);

	return found && (found == path || found[-1] == '/') ? found + strlen(CLAIM_SCHEME) : NULL;
}

static char *mount_claim(struct cargo *cargo, const char *address, bool writes, struct error *err)
{
	AUTO_FREE char *claim = string_copy_n(address, strcspn(address, "/"));
	AUTO_FREE char *path = string_copy(address + strlen(claim));

	if (!k8s_check_name(claim, err) || !path_clean(path, err)) {
		err->kind = ERROR_USAGE;
		error_wrap(err, CLAIM_SCHEME "%s", address);
		return NULL;
	}
	writes |= json_is_true(json_object_get(cargo->claims, claim));
	json_object_set_new(cargo->claims, claim, json_boolean(writes));
	return string_format(CLAIM_FOLDER "/%s%s%s", claim, *path ? "/" : "", path);
}

/* A link list or a path map. Returns its path in the pod. */
static char *carry_file(struct cargo *cargo, const struct source_options *source, const char *path, struct error *err)
{
	static const char hint[] = "put the file on a claim, and name it as pvc://CLAIM/PATH";
	AUTO_FREE char *local = source_local_path(source, path);
	SCOPED(buffer) text = { 0 };

	if (claim_address(path))
		return mount_claim(cargo, claim_address(path), false, err);
	if (!file_read_text(local, &text, CARGO_LIMIT, err)) {
		if (err->kind != ERROR_MISSING)
			error_hint(err, "%s", hint);
		err->kind = ERROR_USAGE;
		return NULL;
	}
	if (!text_is_utf8(buffer_text(&text)) || holds_secret_address(buffer_text(&text))) {
		refuse(err, hint, "%s %s, so it cannot go into a manifest", local,
		       text_is_utf8(buffer_text(&text)) ? "has links with a login or a query" : "is not UTF-8");
		return NULL;
	}
	AUTO_FREE char *name = string_format("file-%zu", json_object_size(cargo->files) + 1);

	json_object_set_new(cargo->files, name, json_string(buffer_text(&text)));
	return string_format(RECIPE_FOLDER "/%s", name);
}

static json_t *with_variables(struct cargo *cargo, const char *text, struct error *err)
{
	if (!cargo->variable)
		cargo->variable = needed_variable(text);
	return unicode(text, err);
}

static bool is_on_network(const char *from)
{
	size_t first_part = strcspn(from, ":/");

	if (text_after(from, "image:"))
		return !text_after(from, "image:oci:");
	if (text_after(from + first_part, "://"))
		return strncasecmp(from, "git+file:", 9) != 0 && strncasecmp(from, "file:", 5) != 0;
	return text_after(from, "${") || (from[first_part] == ':' && memchr(from, '@', first_part));
}

static json_t *pack_from(struct cargo *cargo, const struct source_options *source, struct error *err)
{
	const char *from = source->from, *list = strncasecmp(from, "urls:", 5) == 0 ? from + 5 : NULL;

	if (list || text_after(from, CLAIM_SCHEME)) {
		AUTO_FREE char *path = carry_file(cargo, source, list ? list : from, err);
		AUTO_FREE char *moved = path ? string_format("%s%s", list ? "urls:" : "", path) : NULL;

		return moved ? with_variables(cargo, moved, err) : NULL;
	}
	if (holds_secret_address(from))
		return refuse(err, VARIABLE_HINT, "its address has a login or a query, which may be a secret");
	AUTO_FREE char *shown = url_redact(from);

	if (!is_on_network(from))
		return refuse(err, "copy the data to a claim and name it as pvc://CLAIM/PATH, or use a remote source",
			      "%s is on this machine, where the pods cannot read it", shown);
	return source_check_kind(from, err) ? with_variables(cargo, from, err) : NULL;
}

/* `source` is NULL for an option of the whole build, whose paths are folders to write to. */
static json_t *pack_text(struct cargo *cargo, const struct option *option, const struct source_options *source,
			 const char *text, struct error *err)
{
	if (source && option->offset == offsetof(struct source_options, headers))
		return is_secret_header(text) ? refuse(err, VARIABLE_HINT, "its value may be a secret")
					      : with_variables(cargo, text, err);
	if (text_ends_with(option->name, "endpoint") && holds_secret_address(text))
		return refuse(err, "give the keys with --env-from-secret", "it has a login or a query");
	if (!source && option->type == OPTION_LIST && text_after(text, "oci:"))
		return refuse(err, "name a registry, or use -o pvc://CLAIM/PATH", "%s is on this machine", text);
	if (!option->is_path)
		return literal(text, err);
	if (!source && !claim_address(text))
		return refuse(err, "name a folder on a claim, as pvc://CLAIM/PATH", "%s is on this machine", text);
	AUTO_FREE char *path =
		source ? carry_file(cargo, source, text, err) : mount_claim(cargo, claim_address(text), true, err);

	return path ? literal(path, err) : NULL;
}

static json_t *pack_list(struct cargo *cargo, const struct option *option, const struct source_options *source,
			 const struct strings *list, struct error *err)
{
	AUTO_JSON json_t *items = json_array();

	for (size_t i = 0; i < list->count; i++)
		if (json_array_append_new(items, pack_text(cargo, option, source, list->items[i], err)) != 0)
			return NULL;
	return list->count ? TAKE(items) : json_null();
}

/* JSON's null for an option that has its default. */
static json_t *pack_value(struct cargo *cargo, const struct option *option, const struct source_options *source,
			  const void *field, struct error *err)
{
	switch (option->type) {
	case OPTION_SWITCH:
		return *(const bool *)field ? json_true() : json_null();
	case OPTION_PRESET:
		return *(const int *)field == option->preset ? json_true() : json_null();
	case OPTION_TEXT:
		return *(char *const *)field ? pack_text(cargo, option, source, *(char *const *)field, err)
					     : json_null();
	case OPTION_NUMBER:
		return *(const unsigned *)field ? json_integer(*(const unsigned *)field) : json_null();
	case OPTION_SIZE:
		return *(const uint64_t *)field ? json_integer((json_int_t) * (const uint64_t *)field) : json_null();
	case OPTION_CHOICE:
		return *(const int *)field ? json_string(option->choices[*(const int *)field - 1]) : json_null();
	default:
		return pack_list(cargo, option, source, field, err);
	}
}

static bool pack_options(struct cargo *cargo, json_t *into, const struct option *table, const void *target,
			 struct error *err)
{
	const struct source_options *source = table == source_option_table ? target : NULL;

	for (const struct option *option = table; option->name; option++) {
		bool is_tag = !source && option->offset == offsetof(struct build_options, tags);

		if (option->flag_only && !is_tag)
			continue;
		AUTO_JSON json_t *value = pack_value(cargo, option, source, (const char *)target + option->offset, err);

		if (!value)
			return error_wrap(err, "--%s", option->name);
		if (!json_is_null(value))
			json_object_set(into, is_tag ? "image" : option->name, value);
	}
	return true;
}

static bool pack_sources(struct cargo *cargo, const struct build_options *options, struct error *err)
{
	for (size_t i = 0; i < options->sources.count; i++) {
		const struct source_options *source = &options->sources.items[i];
		json_t *item = json_object();

		json_array_append_new(k8s_list_at(cargo->recipe, "sources"), item);
		if (json_object_set_new(item, "from", pack_from(cargo, source, err)) != 0 ||
		    !pack_options(cargo, item, source_option_table, source, err))
			return error_wrap(err, "source %zu", i + 1);
	}
	return true;
}

/* A lock file knows each source by its spelling, and a link list has another path in the pod. */
static bool pack_lock(struct cargo *cargo, const struct k8s_build *build, struct error *err)
{
	SCOPED(buffer) text = { 0 };

	if (!file_read_text(build->lock_path, &text, CARGO_LIMIT, err))
		return false;
	AUTO_JSON json_t *lock = json_loads(buffer_text(&text), 0, NULL);

	if (!lock)
		return error_of_kind(err, ERROR_USAGE, "%s is not a lock file", build->lock_path);
	for (size_t i = 0; i < build->options->sources.count; i++) {
		json_t *pin = json_array_get(json_object_get(lock, "sources"), i);
		const json_t *packed = json_array_get(json_object_get(cargo->recipe, "sources"), i);
		const char *from = json_string_value(json_object_get(pin, "from"));

		if (from && strcmp(from, build->options->sources.items[i].from) == 0)
			json_object_set(pin, "from", json_object_get(packed, "from"));
	}
	AUTO_FREE char *moved = memory_checked(json_dumps(lock, JSON_INDENT(2)));

	json_object_set_new(cargo->files, LOCK_NAME, json_sprintf("%s\n", moved));
	return true;
}

bool cargo_pack(struct cargo *cargo, const struct k8s_build *build, struct error *err)
{
	const struct build_options *options = build->options;
	const char *output = options->output ? claim_address(options->output) : NULL;
	SCOPED(buffer) recipe = { 0 };

	*cargo = (struct cargo){ json_object(), json_object(), json_object() };
	if (!pack_options(cargo, cargo->recipe, build_option_table, options, err))
		return false;
	if (output) {
		cargo->output = mount_claim(cargo, output, true, err);
		cargo->output_claim = string_copy_n(output, strcspn(output, "/"));
	} else {
		json_object_set_new(cargo->recipe, "push", json_true());
	}
	if (!options->scratch)
		json_object_set_new(cargo->recipe, "scratch", json_string(SCRATCH_FOLDER));
	if (!pack_sources(cargo, options, err) || (build->lock_path && !pack_lock(cargo, build, err)))
		return false;
	markup_add_document(&recipe, cargo->recipe);
	json_object_set_new(cargo->files, RECIPE_NAME, json_string(recipe.data));
	return true;
}

void cargo_release(struct cargo *cargo)
{
	json_decref(cargo->recipe);
	json_decref(cargo->files);
	json_decref(cargo->claims);
	free(cargo->output);
	free(cargo->output_claim);
	free(cargo->variable);
}
