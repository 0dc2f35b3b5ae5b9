#include "building.h"
#include "databake/base/text.h"
#include "databake/recipe/recipe.h"
#include "digest_file.h"
#include "outputs.h"

#define FLAG(field) offsetof(struct assemble_flags, field)
#define BUILD(field) offsetof(struct build_options, field)

struct assemble_flags {
	struct assemble_options request;
	char *wait, *recipe, *digest_file, *result_file;
	bool locked;
};

static bool check_max_shrink(const char *value, struct error *err)
{
	return option_find(build_option_table, "max-shrink")->check(value, err);
}

static const struct option shard_table[] = {
	{ "shards", 0, OPTION_NUMBER, FLAG(request.shards), "N", "How many shards the build has", .min = 1,
	  .max = SHARD_LIMIT },
	{ "build-id", 0, OPTION_TEXT, FLAG(request.build_id), "ID", "The id that the shards were given",
	  .check = build_id_check },
	{ "wait", 0, OPTION_TEXT, FLAG(wait), "TIME", "Wait this long for unfinished shards, such as 30m or 24h",
	  .check = assemble_check_wait },
	{ "recipe", 'f', OPTION_TEXT, FLAG(recipe), "RECIPE",
	  "Take the image's names from this recipe, and write its lock file" },
	{ "locked", 0, OPTION_SWITCH, FLAG(locked), NULL,
	  "Fail if the shards' sources are not those of the lock file" },
	DIGEST_FILE_OPTION(struct assemble_flags),
	{ "result-file", 0, OPTION_TEXT, FLAG(result_file), "FILE",
	  "Write the reference, digest, files and bytes here, as JSON", .is_path = true },
	{ 0 },
};

static const struct option destination_table[] = {
	{ "tag", 't', OPTION_LIST, BUILD(tags), "REF", "Name the image, as the shards did; may be repeated" },
	{ "output", 'o', OPTION_TEXT, BUILD(output), "DIR", "The OCI layout that the shards wrote to",
	  .is_path = true },
	{ "push", 0, OPTION_SWITCH, BUILD(push), NULL, "With -o, also push to the registry of each name" },
	{ "max-shrink", 0, OPTION_TEXT, BUILD(max_shrink), "PCT",
	  "Fail if files or bytes drop by more than this (default: the shards')", .check = check_max_shrink },
	{ "scratch", 0, OPTION_TEXT, BUILD(scratch), "DIR", "Directory for data that cannot be streamed",
	  .is_path = true },
	{ 0 },
};

static bool names_destination(const struct invocation *invocation)
{
	for (size_t i = 0; i < invocation->flags.count; i++)
		if (invocation->flags.items[i].option->letter == 't' ||
		    invocation->flags.items[i].option->letter == 'o')
			return true;
	return false;
}

static bool collect_destination(const struct invocation *invocation, const char *recipe,
				struct build_options *destination, struct strings *written, struct error *err)
{
	if ((recipe && !recipe_load(recipe, invocation->environment, destination, written, err)) ||
	    !building_apply_flags(invocation, destination_table, destination, err))
		return false;
	if (destination->tags.count || destination->output)
		return true;
	error_of_kind(err, ERROR_USAGE, "assemble needs to know where the shards are");
	return error_hint(err, "give it their -t HOST/REPO:TAG, -o DIR or -f RECIPE");
}

/* A pod's termination message has space for this much, and not for all that --json prints. */
static bool write_result(const char *path, const json_t *result, struct error *err)
{
	static const char *const keys[] = { "reference", "digest", "files", "bytes" };
	AUTO_JSON json_t *brief = json_object();

	for (size_t i = 0; i < COUNT_OF(keys); i++)
		json_object_set(brief, keys[i], json_object_get(result, keys[i]));
	AUTO_FREE char *text = memory_checked(json_dumps(brief, JSON_COMPACT));

	return digest_file_write(path, text, err);
}

static bool run(struct invocation *invocation, struct error *err)
{
	struct assemble_flags *flags = invocation->options;
	const char *recipe =
		names_destination(invocation) ? flags->recipe : building_find_recipe(invocation, flags->recipe);
	SCOPED(build_options) destination = { 0 };
	SCOPED(strings) occupied = { 0 };
	SCOPED(strings) written = { 0 };
	AUTO(lock) *lock = NULL;
	AUTO_JSON json_t *result = NULL;
	struct build_environment environment;

	if (!flags->request.shards || !flags->request.build_id) {
		error_of_kind(err, ERROR_USAGE, "assemble needs --shards N and --build-id ID");
		return error_hint(err, "give it the N and the ID of `databake build --shard I/N --build-id ID`");
	}
	if (flags->wait)
		text_to_seconds(flags->wait, &flags->request.wait_seconds);
	if (!building_check_locked(flags->locked, recipe, err) ||
	    !collect_destination(invocation, recipe, &destination, &written, err) ||
	    !digest_file_check(flags->digest_file, err) || !digest_file_check(flags->result_file, err) ||
	    (recipe && !(lock = lock_open(recipe, &written, flags->locked, err))))
		return false;
	if (!outputs_check(&destination,
			   &(struct output_files){ recipe, lock ? lock_path(lock) : NULL, flags->digest_file },
			   &occupied, err))
		return false;
	environment = building_environment(invocation, lock);
	result = assemble_run(&flags->request, &destination, &environment, err);
	if (result && lock)
		lock_warn_if_weak(lock, invocation->report);
	return result && building_finish(invocation, result, flags->locked ? NULL : lock, flags->digest_file, err) &&
	       write_result(flags->result_file, result, err);
}

const struct command command_assemble = {
	.name = "assemble",
	.operands = "",
	.summary = "Make one image of the shards of a build",
	.details = "Checks that every shard has finished and that all agree, then moves the tag. It reads no source. "
		   "Prints the\n"
		   "image's name, pinned by its digest. Run again without --wait, it prints the same image.\n\n"
		   "Example:\n"
		   "  databake build /data -t localhost:5000/laion:v1 --push --shard 0/2 --build-id run-17\n"
		   "  databake build /data -t localhost:5000/laion:v1 --push --shard 1/2 --build-id run-17\n"
		   "  databake assemble -t localhost:5000/laion:v1 --shards 2 --build-id run-17",
	.groups = { { "Shards", shard_table }, { "Image", destination_table } },
	.options_size = sizeof(struct assemble_flags),
	.run = run,
};
