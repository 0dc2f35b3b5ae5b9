#include "kubelet_config.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/markup/markup.h"

#define FILE_LIMIT MiB
#define DIGITS "0123456789"

/* Returns what follows the unit, or NULL. */
static const char *scale_by_unit(const char *text, double *value)
{
	static const struct {
		const char *name;
		double seconds;
	} units[] = { { "ns", 1e-9 }, { "us", 1e-6 }, { "\xC2\xB5s", 1e-6 }, { "ms", 1e-3 },
		      { "s", 1 },     { "m", 60 },    { "h", 3600 } };

	for (size_t i = 0; i < COUNT_OF(units); i++) {
		if (text_after(text, units[i].name)) {
			*value *= units[i].seconds;
			return text + strlen(units[i].name);
		}
	}
	return NULL;
}

bool kubelet_parse_duration(const char *text, double *seconds)
{
	*seconds = 0;
	if (strcmp(text, "0") == 0)
		return true;
	do {
		char *end;
		double value = strtod(text, &end);

		if (end == text || end != text + strspn(text, DIGITS ".") || !(text = scale_by_unit(end, &value)))
			return false;
		*seconds += value;
	} while (*text);
	return true;
}

static const char *text_of(const struct markup_node *node)
{
	return node && node->kind == MARKUP_TEXT && !markup_is_null(node) ? node->text : NULL;
}

/* *list is NULL where the key is absent or null. */
static bool get_list(const struct markup *markup, const struct markup_node *mapping, const char *key,
		     const struct markup_node **list, struct error *err)
{
	*list = markup_get(mapping, key);
	if (*list && markup_is_null(*list))
		*list = NULL;
	return !*list || (*list)->kind == MARKUP_LIST ||
	       markup_error(markup, (*list)->line, err, "%s takes a list", key);
}

static bool read_texts(const struct markup *markup, const struct markup_node *mapping, const char *key,
		       struct strings *texts, struct error *err)
{
	const struct markup_node *list;

	if (!get_list(markup, mapping, key, &list, err))
		return false;
	for (size_t i = 0; list && i < list->count; i++) {
		if (!text_of(list->items[i].value))
			return markup_error(markup, list->items[i].value->line, err, "each of %s must be a text", key);
		strings_add(texts, list->items[i].value->text);
	}
	return true;
}

static bool read_variables(const struct markup *markup, const struct markup_node *mapping, struct strings *variables,
			   struct error *err)
{
	const struct markup_node *list;

	if (!get_list(markup, mapping, "env", &list, err))
		return false;
	for (size_t i = 0; list && i < list->count; i++) {
		const struct markup_node *item = list->items[i].value;
		const char *name = text_of(markup_get(item, "name")), *value = text_of(markup_get(item, "value"));

		if (!name || !*name || strchr(name, '='))
			return markup_error(markup, item->line, err, "each of env needs a name, without \"=\"");
		LIST_PUSH(variables, string_format("%s=%s", name, value ? value : ""));
	}
	return true;
}

static bool read_provider(const struct markup *markup, const struct markup_node *node,
			  struct kubelet_provider *provider, struct error *err)
{
	const char *name = text_of(markup_get(node, "name")), *version = text_of(markup_get(node, "apiVersion"));
	const char *duration = text_of(markup_get(node, "defaultCacheDuration"));
	const struct markup_node *token = markup_get(node, "tokenAttributes");

	if (!name || !name[strspn(name, ".")] || strchr(name, '/'))
		return markup_error(markup, node->line, err,
				    "a provider needs the name of its program, without a \"/\"");
	if (!version || !text_after(version, "credentialprovider.kubelet.k8s.io/") || !text_is_utf8(version))
		return markup_error(markup, node->line, err,
				    "%s needs an apiVersion such as credentialprovider.kubelet.k8s.io/v1", name);
	if (!duration || !kubelet_parse_duration(duration, &provider->cache_seconds))
		return markup_error(markup, node->line, err, "%s needs a defaultCacheDuration such as 10m or 0s", name);
	provider->name = string_copy(name);
	provider->api_version = string_copy(version);
	provider->wants_pod_token = token && !markup_is_null(token);
	return read_texts(markup, node, "args", &provider->arguments, err) &&
	       read_variables(markup, node, &provider->variables, err) &&
	       read_texts(markup, node, "matchImages", &provider->patterns, err) &&
	       (provider->patterns.count || markup_error(markup, node->line, err, "%s needs matchImages", name));
}

/* Unknown keys pass, since the kubelet that checks this file may be newer than we are. */
bool kubelet_config_parse(struct kubelet_config *config, const char *path, const struct buffer *text, struct error *err)
{
	SCOPED(markup) markup = { .path = path, .foreign = true };
	const struct markup_node *list;

	if (!markup_parse(&markup, text, err))
		return false;

	const char *kind = text_of(markup_get(markup.root, "kind"));

	if (!kind || strcmp(kind, "CredentialProviderConfig") != 0) {
		markup_error(&markup, 1, err, "its kind is not CredentialProviderConfig");
		return error_hint(err, "name what the kubelet's --image-credential-provider-config names");
	}
	if (!get_list(&markup, markup.root, "providers", &list, err))
		return false;
	for (size_t i = 0; list && i < list->count; i++) {
		LIST_PUSH(config, (struct kubelet_provider){ 0 });
		if (!read_provider(&markup, list->items[i].value, &config->items[config->count - 1], err))
			return false;
	}
	return true;
}

static bool read_file(struct kubelet_config *config, const char *path, struct error *err)
{
	SCOPED(buffer) text = { 0 };

	/* Not file_read_text(): in another root, iconv would load that system's modules into this process. */
	return file_read(path, &text, FILE_LIMIT, err) && kubelet_config_parse(config, path, &text, err);
}

static int is_config_name(const struct dirent *entry)
{
	return text_ends_with(entry->d_name, ".json") || text_ends_with(entry->d_name, ".yaml") ||
	       text_ends_with(entry->d_name, ".yml");
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

bool kubelet_config_read(struct kubelet_config *config, const char *path, struct error *err)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(path, &entries, is_config_name, compare_names);
	bool valid = true;

	if (count < 0)
		return errno == ENOTDIR ? read_file(config, path, err) : error_errno(err, "open %s", path);
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *file = string_format("%s/%s", path, entries[i]->d_name);
		struct stat status;

		if (valid && (stat(file, &status) != 0 || !S_ISDIR(status.st_mode)))
			valid = read_file(config, file, err);
		free(entries[i]);
	}
	return valid;
}

void kubelet_config_release(struct kubelet_config *config)
{
	for (size_t i = 0; i < config->count; i++) {
		free(config->items[i].name);
		free(config->items[i].api_version);
		strings_release(&config->items[i].patterns);
		strings_release(&config->items[i].arguments);
		strings_release(&config->items[i].variables);
	}
	free(config->items);
	*config = (struct kubelet_config){ 0 };
}
