#include "building.h"

#include <string.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/recipe/recipe.h"
#include "databake/source/header_scope.h"
#include "databake/tree/path.h"
#include "digest_file.h"

static const char *const recipe_names[] = { "databake.yaml", "databake.yml" };

const char *building_find_recipe(const struct invocation *invocation, const char *named)
{
	if (named || invocation->operands.count)
		return named;
	for (size_t i = 0; i < COUNT_OF(recipe_names); i++)
		if (access(recipe_names[i], F_OK) == 0)
			return recipe_names[i];
	return NULL;
}

static bool is_recipe(const char *path, const struct environment *environment)
{
	SCOPED(build_options) options = { 0 };
	SCOPED(strings) written = { 0 };
	struct error ignored;

	for (size_t i = 0; i < COUNT_OF(recipe_names); i++)
		if (strcmp(path_name(path), recipe_names[i]) == 0)
			return true;
	return (text_ends_with(path, ".yaml") || text_ends_with(path, ".yml")) &&
	       recipe_load(path, environment, &options, &written, &ignored);
}

/* Baking the recipe itself would replace a dataset with an image of one YAML file. */
static bool refuse_recipe_as_source(const struct invocation *invocation, struct error *err)
{
	if (invocation->operands.count != 1 || !is_recipe(invocation->operands.items[0], invocation->environment))
		return true;
	error_of_kind(err, ERROR_USAGE, "%s is a recipe, not a source", path_name(invocation->operands.items[0]));
	return error_hint(err, "name a recipe with -f; to bake the file itself, name its directory and --include it");
}

/* In `--extract 2` and `--push true`, the value is an operand. */
static bool refuse_value_as_source(const struct invocation *invocation, const char *operand, struct error *err)
{
	bool truth = !strcmp(operand, "true") || !strcmp(operand, "false");
	uint64_t number;

	for (size_t i = 0; i < invocation->flags.count; i++) {
		const struct flag *flag = &invocation->flags.items[i];

		if (flag->value || !flag->next || strcmp(flag->next, operand) != 0 ||
		    !(flag->option->implied ? text_to_u64(operand, &number) : truth) || access(operand, F_OK) == 0)
			continue;
		error_of_kind(err, ERROR_USAGE, "%s is no source, and --%s takes a value only after \"=\"", operand,
			      flag->option->name);
		return error_hint(err, "write --%s=%s", flag->option->name, operand);
	}
	return true;
}

bool building_check_locked(bool locked, const char *recipe, struct error *err)
{
	if (!locked || recipe)
		return true;
	error_of_kind(err, ERROR_USAGE, "--locked needs a recipe and its lock file");
	return error_hint(err, "name the recipe with -f");
}

/* A list from the flags replaces the recipe's; labels and annotations add to its own. */
static bool apply_flag(const struct invocation *invocation, size_t index, void *target, struct error *err)
{
	const struct flag *flag = &invocation->flags.items[index];
	const struct source_options *source = flag->table == source_option_table ? target : NULL;
	AUTO_FREE char *absolute = NULL;
	bool first = true;

	if (flag->option->letter == 'o' && flag->value && text_after(flag->value, "oci:")) {
		error_of_kind(err, ERROR_USAGE, "-o takes a directory, not an image name");
		return error_hint(err, "leave out \"oci:\", and give a tag with -t");
	}
	for (size_t i = 0; i < index; i++)
		first &= invocation->flags.items[i].option != flag->option;
	if (first && flag->option->type == OPTION_LIST)
		strings_release((struct strings *)((char *)target + flag->option->offset));
	/* A typed path starts from the working directory, not from the recipe's. */
	if (source && source->dir && flag->option->is_path && flag->value && *flag->value != '/') {
		AUTO_FREE char *here = getcwd(NULL, 0);

		absolute = path_join(here ? here : ".", flag->value);
	}
	return option_set(flag->option, target, absolute ? absolute : flag->value, err) ||
	       error_wrap(err, "--%s", flag->option->name);
}

bool building_apply_flags(const struct invocation *invocation, const struct option *table, void *target,
			  struct error *err)
{
	for (size_t i = 0; i < invocation->flags.count; i++)
		if (invocation->flags.items[i].table == table && !apply_flag(invocation, i, target, err))
			return false;
	return true;
}

/* The flag gives its headers to every source. A recipe gives each source its own. */
static bool scope_headers(const struct invocation *invocation, struct build_options *options, struct error *err)
{
	size_t sharing = 1;

	for (size_t i = 0; i < invocation->flags.count; i++)
		if (invocation->flags.items[i].option == option_find(source_option_table, "header"))
			sharing = options->sources.count;
	for (size_t i = 0; i < options->sources.count; i += sharing)
		if (!header_scope_apply(options->sources.items + i, sharing, invocation->environment, err))
			return false;
	return true;
}

/* One --into is for every source. Several go to the sources in their order. */
static bool place_sources(const struct invocation *invocation, struct build_options *options, struct error *err)
{
	const struct option *into = option_find(source_option_table, "into");
	size_t count = 0, sources = options->sources.count;

	for (size_t i = 0; i < invocation->flags.count; i++)
		count += invocation->flags.items[i].option == into;
	if (count < 2)
		return true;
	if (count != sources || sources != invocation->operands.count) {
		error_of_kind(err, ERROR_USAGE, "--into is given %zu times, and the command line names %zu%s source%s",
			      count, invocation->operands.count, sources > invocation->operands.count ? " of the" : "",
			      sources > invocation->operands.count ? "s" : text_plural(sources));
		return error_hint(err, "give one for all, or one for each, as in `a --into x b --into .`");
	}
	for (size_t i = 0, next = 0; i < invocation->flags.count; i++)
		if (invocation->flags.items[i].option == into &&
		    !apply_flag(invocation, i, &options->sources.items[next++], err))
			return false;
	return true;
}

static bool check_seed(const struct build_options *options, struct error *err)
{
	bool has_seed = false, has_sample = false;

	for (size_t i = 0; i < options->sources.count; i++) {
		has_seed |= options->sources.items[i].seed != 0;
		has_sample |= options->sources.items[i].sample != NULL;
	}
	return !has_seed || has_sample || error_of_kind(err, ERROR_USAGE, "--seed needs --sample");
}

bool building_collect_options(const struct invocation *invocation, const char *recipe, struct build_options *options,
			      struct strings *written, struct error *err)
{
	if (recipe ? !recipe_load(recipe, invocation->environment, options, written, err)
		   : !refuse_recipe_as_source(invocation, err))
		return false;
	for (size_t i = 0; i < invocation->operands.count; i++) {
		if (!refuse_value_as_source(invocation, invocation->operands.items[i], err))
			return false;
		LIST_PUSH(&options->sources,
			  (struct source_options){ .from = string_copy(invocation->operands.items[i]) });
	}
	if (!options->sources.count) {
		error_of_kind(err, ERROR_USAGE, "no source was given, and there is no databake.yaml here");
		return error_hint(err, "name one, as in `databake build ./data -t HOST/REPO:TAG --push`");
	}
	for (size_t i = 0; i < options->sources.count; i++)
		if (!building_apply_flags(invocation, source_option_table, &options->sources.items[i], err))
			return false;
	return place_sources(invocation, options, err) && check_seed(options, err) &&
	       scope_headers(invocation, options, err) &&
	       building_apply_flags(invocation, build_option_table, options, err);
}

struct build_environment building_environment(const struct invocation *invocation, struct lock *lock)
{
	return (struct build_environment){
		.report = invocation->report,
		.variables = invocation->environment,
		.http = invocation->store.http,
		.ca_file = invocation->common.ca_file,
		.plain_http = invocation->common.plain_http,
		.checkpoint_seconds = getenv("DATABAKE_CHECKPOINT_SECONDS"),
		.on_pins = lock ? lock_on_pins : NULL,
		.pins_context = lock,
	};
}

bool building_finish(struct invocation *invocation, const json_t *result, struct lock *lock, const char *digest_file,
		     struct error *err)
{
	const json_t *name = json_object_get(result, "reference");

	/* The tag has moved, so the build counts as done. */
	if (lock && !lock_save(lock, err))
		report_warning(invocation->report, "the lock file was not written: %s", err->message);
	console_end_progress(invocation->report);
	if (invocation->common.json)
		print_json(result);
	else
		print_line("%s", json_string_value(name ? name : json_object_get(result, "file")));
	return digest_file_write(digest_file, json_string_value(json_object_get(result, "digest")), err);
}
