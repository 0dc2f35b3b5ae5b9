#include "outputs.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/markup/markup.h"
#include "databake/tree/path.h"

#define DVC_LOCK "dvc.lock"
#define DVC_PIPELINE "dvc.yaml"
#define GIT_MODULES ".gitmodules"

bool outputs_may_be_in(const char *name)
{
	const char *last = path_name(name);

	return text_ends_with(last, ".dvc") || !strcmp(last, DVC_LOCK) || !strcmp(last, DVC_PIPELINE) ||
	       !strcmp(last, GIT_MODULES);
}

static const char *keep(struct outputs *outputs, const char *text)
{
	return text ? arena_string(&outputs->arena, text, strlen(text)) : NULL;
}

static const char *text_at(const struct markup_node *mapping, const char *key)
{
	const struct markup_node *value = markup_get(mapping, key);

	return value && value->kind == MARKUP_TEXT ? value->text : NULL;
}

static size_t count_of(const struct markup_node *node, enum markup_kind kind)
{
	return node && node->kind == kind ? node->count : 0;
}

static bool is_uncached(const struct markup_node *output)
{
	const char *cache = text_at(output, "cache");

	return cache && strcasecmp(cache, "false") == 0;
}

/* Which key holds the version depends on the release of DVC, and on where the data came from. */
static bool has_version(const struct markup_node *output)
{
	static const char *const keys[] = { "md5", "hash", "etag", "checksum", "version_id", "files", "cloud" };

	for (size_t i = 0; i < COUNT_OF(keys); i++)
		if (markup_get(output, keys[i]))
			return true;
	return false;
}

static void read_stage(struct outputs *outputs, struct output output, const struct markup_node *stage)
{
	const struct markup_node *outs = markup_get(stage, "outs");

	output.wdir = keep(outputs, text_at(stage, "wdir"));
	for (size_t i = 0; i < count_of(outs, MARKUP_LIST); i++) {
		const struct markup_node *out = outs->items[i].value, *list = markup_get(out, "files");
		const char *md5 = text_at(out, "md5"), *files = text_at(out, "nfiles"), *size = text_at(out, "size");

		output.files = count_of(list, MARKUP_LIST);
		if (!text_at(out, "path") || is_uncached(out) || !(has_version(out) || markup_get(stage, "frozen")) ||
		    (files && text_to_u64(files, &output.files) && !output.files))
			continue;
		output.kind = output.files || (md5 && text_ends_with(md5, ".dir")) ? OUTPUT_DVC_DIR : OUTPUT_DVC_FILE;
		output.path = keep(outputs, text_at(out, "path"));
		if (!size || !text_to_u64(size, &output.size))
			output.size = 0;
		LIST_PUSH(outputs, output);
	}
}

/* The first form of the file had its stages at the top. */
static void read_lock(struct outputs *outputs, const char *name, const struct markup_node *root)
{
	const struct markup_node *stages = markup_get(root, "schema") ? markup_get(root, "stages") : root;

	for (size_t i = 0; i < count_of(stages, MARKUP_MAPPING); i++) {
		const char *stage = stages->items[i].key->text;

		/* Each round of a loop is locked as STAGE@ITEM. */
		read_stage(outputs,
			   (struct output){ .pointer = name,
					    .stage = arena_string(&outputs->arena, stage, strcspn(stage, "@")) },
			   stages->items[i].value);
	}
}

/* An item is a path, or a mapping from a path to its settings. */
static void add_uncached(json_t *paths, const struct markup_node *list)
{
	for (size_t i = 0; i < count_of(list, MARKUP_LIST); i++) {
		const struct markup_node *item = list->items[i].value;

		if (count_of(item, MARKUP_MAPPING) && is_uncached(item->items[0].value))
			json_object_set_new_nocheck(paths, item->items[0].key->text, json_true());
	}
}

/* A lock file does not say where a stage runs, nor which of its outputs DVC leaves to Git. */
static void read_pipeline(struct outputs *outputs, const char *name, const struct markup_node *root)
{
	AUTO_FREE char *lock = string_format("%.*s" DVC_LOCK, (int)(path_name(name) - name), name);
	const struct markup_node *stages = markup_get(root, "stages");
	json_t *known = json_object();

	for (size_t i = 0; i < count_of(stages, MARKUP_MAPPING); i++) {
		const struct markup_node *loop = markup_get(stages->items[i].value, "do");
		const struct markup_node *stage = loop ? loop : stages->items[i].value;
		json_t *uncached = json_object();

		add_uncached(uncached, markup_get(stage, "outs"));
		add_uncached(uncached, markup_get(stage, "metrics"));
		add_uncached(uncached, markup_get(stage, "plots"));
		json_object_set_new_nocheck(
			known, stages->items[i].key->text,
			json_pack("{s:s*, s:o}", "wdir", text_at(stage, "wdir"), "uncached", uncached));
	}
	if (!outputs->pipelines)
		outputs->pipelines = json_object();
	json_object_set_new_nocheck(outputs->pipelines, lock, known);
}

static char *unquote(char *value)
{
	size_t length = strlen(value);

	if (length < 2 || *value != '"' || value[length - 1] != '"')
		return value;
	value[length - 1] = '\0';
	return value + 1;
}

static void read_modules(struct outputs *outputs, const char *name, char *text)
{
	struct output module = { OUTPUT_SUBMODULE, name };

	for (bool more = true; more;) {
		char *line = text_next_line(&text), *value = line ? strchr(line, '=') : NULL;

		more = line != NULL;
		if (!more || line[strspn(line, " \t")] == '[') {
			if (module.path)
				LIST_PUSH(outputs, module);
			module = (struct output){ OUTPUT_SUBMODULE, name };
		} else if (value) {
			*value++ = '\0';
			line = text_trim(line);
			if (strcmp(line, "path") == 0)
				module.path = keep(outputs, unquote(text_trim(value)));
			if (text_after(line, "datalad-"))
				module.kind = OUTPUT_SUBDATASET;
		}
	}
}

void outputs_read(struct outputs *outputs, const char *name, const struct buffer *content)
{
	SCOPED(markup) markup = { .path = name, .foreign = true };
	SCOPED(buffer) text = { 0 };
	const char *last = path_name(name);
	struct error ignored;

	buffer_add(&text, buffer_text(content), content->size);
	if (!text_decode_file(&text, &ignored) || !text.size)
		return;
	name = keep(outputs, name);
	if (strcmp(last, GIT_MODULES) == 0)
		read_modules(outputs, name, text.data);
	else if (!markup_parse(&markup, &text, &ignored))
		return;
	else if (strcmp(last, DVC_LOCK) == 0)
		read_lock(outputs, name, markup.root);
	else if (strcmp(last, DVC_PIPELINE) == 0)
		read_pipeline(outputs, name, markup.root);
	else
		read_stage(outputs, (struct output){ .pointer = name }, markup.root);
}

/* A variable in a path may stand for anything. */
static bool names_uncached(json_t *uncached, const char *path)
{
	for (void *at = json_object_iter(uncached); at; at = json_object_iter_next(uncached, at)) {
		const char *written = json_object_iter_key(at), *variable = strstr(written, "${");
		const char *end = variable ? strrchr(variable, '}') : NULL;

		if (end ? !strncmp(path, written, (size_t)(variable - written)) && text_ends_with(path, end + 1)
			: !strcmp(path, written))
			return true;
	}
	return false;
}

/* False when it leaves the source. */
static bool walk_to(struct buffer *at, const char *path)
{
	if (*path == '/' || strstr(path, "://"))
		return false;
	for (const char *part = path; part; part = path_strip(part, 1)) {
		size_t length = strcspn(part, "/");
		const char *slash = strrchr(buffer_text(at), '/');

		if (length == 2 && text_after(part, "..")) {
			if (!at->size)
				return false;
			buffer_truncate(at, slash ? (size_t)(slash - at->data) : 0);
		} else if (length > 1 || (length == 1 && *part != '.')) {
			buffer_format(at, "%s%.*s", at->size ? "/" : "", (int)length, part);
		}
	}
	return true;
}

char *outputs_locate(const struct outputs *outputs, const struct output *output)
{
	const json_t *pipeline = output->stage ? json_object_get(outputs->pipelines, output->pointer) : NULL;
	const json_t *stage = pipeline ? json_object_get(pipeline, output->stage) : NULL;
	const char *wdir = stage ? json_string_value(json_object_get(stage, "wdir")) : output->wdir;
	SCOPED(buffer) at = { 0 };

	/* A lock file keeps stages that the pipeline has dropped. */
	if ((pipeline && !stage) || names_uncached(json_object_get(stage, "uncached"), output->path) ||
	    (wdir && (strstr(wdir, "${") || strlen(wdir) > PATH_LENGTH_LIMIT)) ||
	    strlen(output->path) > PATH_LENGTH_LIMIT)
		return NULL;
	buffer_add_string(&at, output->pointer);
	if (!walk_to(&at, "..") || (wdir && !walk_to(&at, wdir)) || !walk_to(&at, output->path) || !at.size)
		return NULL;
	return buffer_take(&at);
}

void outputs_release(struct outputs *outputs)
{
	free(outputs->items);
	json_decref(outputs->pipelines);
	arena_release(&outputs->arena);
	*outputs = (struct outputs){ 0 };
}
