/*
 * Turns a build's options back into a recipe, whose paths are those in the pods, and gathers the files that it names.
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

/* Escapes "${", so that the pod expands no variable in the text. */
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

/* What follows "pvc://", or NULL. The recipe's reader may have put a directory before what it took for a path. */
static const char *claim_path(const char *path)
{
	const char *found = strcasestr(path, CLAIM_SCHEME);

	return found && (found == path || found[-1] == '/') ? found + strlen(CLAIM_SCHEME) : NULL;
}

static char *mount_claim(struct pod_files *pod_files, const char *location, bool writes, struct error *err)
{
	AUTO_FREE char *claim = string_copy_n(location, strcspn(location, "/"));
	AUTO_FREE char *path = string_copy(location + strlen(claim));

	if (!k8s_check_name(claim, err) || !path_clean(path, err)) {
		err->kind = ERROR_USAGE;
		error_wrap(err, CLAIM_SCHEME "%s", location);
		return NULL;
	}
	writes |= json_is_true(json_object_get(pod_files->claims, claim));
	json_object_set_new(pod_files->claims, claim, json_boolean(writes));
	return string_format(CLAIM_DIR "/%s%s%s", claim, *path ? "/" : "", path);
}

/* A link list or a path map. Returns its path in the pod. */
static char *add_file(struct pod_files *pod_files, const struct source_options *source, const char *path,
		      struct error *err)
{
	static const char hint[] = "put the file on a claim, and name it as pvc://CLAIM/PATH";
	AUTO_FREE char *local = source_local_path(source, path);
	SCOPED(buffer) text = { 0 };

	if (claim_path(path))
		return mount_claim(pod_files, claim_path(path), false, err);
	if (pod_files->reads_no_file) {
		refuse(err, hint, "a Dataset cannot name the file %s", path);
		return NULL;
	}
	if (!file_read_text(local, &text, POD_FILES_LIMIT, err)) {
		if (err->kind != ERROR_MISSING)
			error_hint(err, "%s", hint);
		err->kind = ERROR_USAGE;
		return NULL;
	}
	if (!text_is_utf8(buffer_text(&text)) || holds_secret_url(buffer_text(&text))) {
		refuse(err, hint, "%s %s, so it cannot go into a manifest", local,
		       text_is_utf8(buffer_text(&text)) ? "has links with credentials or a query" : "is not UTF-8");
		return NULL;
	}
	AUTO_FREE char *name = string_format("file-%zu", json_object_size(pod_files->files) + 1);

	json_object_set_new(pod_files->files, name, json_string(buffer_text(&text)));
	return string_format(RECIPE_DIR "/%s", name);
}

static json_t *with_variables(struct pod_files *pod_files, const char *text, struct error *err)
{
	if (!pod_files->variable)
		pod_files->variable = needed_variable(text);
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

static json_t *translate_from(struct pod_files *pod_files, const struct source_options *source, struct error *err)
{
	const char *from = source->from, *list = strncasecmp(from, "urls:", 5) == 0 ? from + 5 : NULL;

	if (list || text_after(from, CLAIM_SCHEME)) {
		AUTO_FREE char *path = add_file(pod_files, source, list ? list : from, err);
		AUTO_FREE char *moved = path ? string_format("%s%s", list ? "urls:" : "", path) : NULL;

		return moved ? with_variables(pod_files, moved, err) : NULL;
	}
	if (holds_secret_url(from))
		return refuse(err, VARIABLE_HINT, "its URL has credentials or a query, which may be a secret");
	AUTO_FREE char *shown = url_redact(from);

	if (!is_on_network(from))
		return refuse(err, "copy the data to a claim and name it as pvc://CLAIM/PATH, or use a remote source",
			      pod_files->reads_no_file ? "%s is neither remote nor on a claim"
						       : "%s is on this machine, where the pods cannot read it",
			      shown);
	return source_check_kind(from, err) ? with_variables(pod_files, from, err) : NULL;
}

/* `source` is NULL for an option of the whole build, whose paths are directories to write to. */
static json_t *translate_text(struct pod_files *pod_files, const struct option *option,
			      const struct source_options *source, const char *text, struct error *err)
{
	if (source && option->offset == offsetof(struct source_options, headers))
		return is_secret_header(text) ? refuse(err, VARIABLE_HINT, "its value may be a secret")
					      : with_variables(pod_files, text, err);
	if (text_ends_with(option->name, "endpoint") && holds_secret_url(text))
		return refuse(err, "give the keys with --env-from-secret", "it has credentials or a query");
	if (!source && option->type == OPTION_LIST && text_after(text, "oci:"))
		return refuse(err, "name a registry, or use -o pvc://CLAIM/PATH", "%s is on this machine", text);
	if (!option->is_path)
		return literal(text, err);
	if (!source && !claim_path(text))
		return refuse(err, "name a directory on a claim, as pvc://CLAIM/PATH", "%s is on this machine", text);
	AUTO_FREE char *path =
		source ? add_file(pod_files, source, text, err) : mount_claim(pod_files, claim_path(text), true, err);

	return path ? literal(path, err) : NULL;
}

static json_t *translate_list(struct pod_files *pod_files, const struct option *option,
			      const struct source_options *source, const struct strings *list, struct error *err)
{
	AUTO_JSON json_t *items = json_array();

	for (size_t i = 0; i < list->count; i++)
		if (json_array_append_new(items, translate_text(pod_files, option, source, list->items[i], err)) != 0)
			return NULL;
	return list->count ? TAKE(items) : json_null();
}

/* JSON's null for an option that has its default. */
static json_t *translate_value(struct pod_files *pod_files, const struct option *option,
			       const struct source_options *source, const void *field, struct error *err)
{
	switch (option->type) {
	case OPTION_SWITCH:
		return *(const bool *)field ? json_true() : json_null();
	case OPTION_PRESET:
		return *(const int *)field == option->preset ? json_true() : json_null();
	case OPTION_TEXT:
		return *(char *const *)field ? translate_text(pod_files, option, source, *(char *const *)field, err)
					     : json_null();
	case OPTION_NUMBER:
		return *(const unsigned *)field ? json_integer(*(const unsigned *)field) : json_null();
	case OPTION_SIZE:
		return *(const uint64_t *)field ? json_integer((json_int_t) * (const uint64_t *)field) : json_null();
	case OPTION_CHOICE:
		return *(const int *)field ? json_string(option->choices[*(const int *)field - 1]) : json_null();
	default:
		return translate_list(pod_files, option, source, field, err);
	}
}

static bool translate_options(struct pod_files *pod_files, json_t *into, const struct option *table, const void *target,
			      struct error *err)
{
	const struct source_options *source = table == source_option_table ? target : NULL;

	for (const struct option *option = table; option->name; option++) {
		bool is_tag = !source && option->offset == offsetof(struct build_options, tags);

		if (option->flag_only && !is_tag)
			continue;
		AUTO_JSON json_t *value =
			translate_value(pod_files, option, source, (const char *)target + option->offset, err);

		if (!value)
			return error_wrap(err, "--%s", option->name);
		if (!json_is_null(value))
			json_object_set(into, is_tag ? "image" : option->name, value);
	}
	return true;
}

static bool translate_sources(struct pod_files *pod_files, const struct build_options *options, struct error *err)
{
	for (size_t i = 0; i < options->sources.count; i++) {
		const struct source_options *source = &options->sources.items[i];
		json_t *item = json_object();

		json_array_append_new(k8s_list_at(pod_files->recipe, "sources"), item);
		if (json_object_set_new(item, "from", translate_from(pod_files, source, err)) != 0 ||
		    !translate_options(pod_files, item, source_option_table, source, err))
			return error_wrap(err, "source %zu", i + 1);
	}
	return true;
}

/* A lock file knows each source by its spelling, and a link list has another path in the pod. */
static bool translate_lock(struct pod_files *pod_files, const struct k8s_build *build, struct error *err)
{
	SCOPED(buffer) text = { 0 };

	if (!file_read_text(build->lock_path, &text, POD_FILES_LIMIT, err))
		return false;
	AUTO_JSON json_t *lock = json_loads(buffer_text(&text), 0, NULL);

	if (!lock)
		return error_of_kind(err, ERROR_USAGE, "%s is not a lock file", build->lock_path);
	for (size_t i = 0; i < build->options->sources.count; i++) {
		json_t *pin = json_array_get(json_object_get(lock, "sources"), i);
		const json_t *packed = json_array_get(json_object_get(pod_files->recipe, "sources"), i);
		const char *from = json_string_value(json_object_get(pin, "from"));

		if (from && strcmp(from, build->options->sources.items[i].from) == 0)
			json_object_set(pin, "from", json_object_get(packed, "from"));
	}
	AUTO_FREE char *moved = memory_checked(json_dumps(lock, JSON_INDENT(2)));

	json_object_set_new(pod_files->files, LOCK_NAME, json_sprintf("%s\n", moved));
	return true;
}

bool pod_files_build(struct pod_files *pod_files, const struct k8s_build *build, struct error *err)
{
	const struct build_options *options = build->options;
	const char *output = options->output ? claim_path(options->output) : NULL;
	SCOPED(buffer) recipe = { 0 };

	*pod_files = (struct pod_files){ json_object(), json_object(), json_object(),
					 .reads_no_file = build->for_controller };
	if (!translate_options(pod_files, pod_files->recipe, build_option_table, options, err))
		return false;
	if (output) {
		pod_files->output = mount_claim(pod_files, output, true, err);
		pod_files->output_claim = string_copy_n(output, strcspn(output, "/"));
	} else {
		json_object_set_new(pod_files->recipe, "push", json_true());
	}
	if (!options->scratch)
		json_object_set_new(pod_files->recipe, "scratch", json_string(SCRATCH_DIR));
	if (!translate_sources(pod_files, options, err) || (build->lock_path && !translate_lock(pod_files, build, err)))
		return false;
	markup_add_document(&recipe, pod_files->recipe);
	json_object_set_new(pod_files->files, RECIPE_NAME, json_string(recipe.data));
	return true;
}

void pod_files_release(struct pod_files *pod_files)
{
	json_decref(pod_files->recipe);
	json_decref(pod_files->files);
	json_decref(pod_files->claims);
	free(pod_files->output);
	free(pod_files->output_claim);
	free(pod_files->variable);
}
