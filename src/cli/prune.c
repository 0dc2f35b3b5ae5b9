#include <string.h>

#include "pruning.h"

struct prune_options {
	char *keep, *older_than;
	struct strings globs;
	bool yes;
};

static const struct option prune_table[] = {
	{ "keep", 0, OPTION_TEXT, offsetof(struct prune_options, keep), .value_name = "N",
	  .help = "Keep the N newest builds, however old they are" },
	{ "older-than", 0, OPTION_TEXT, offsetof(struct prune_options, older_than), .value_name = "TIME",
	  .help = "Remove only what was built longer ago than this, such as 30d or 12h" },
	{ "match", 0, OPTION_LIST, offsetof(struct prune_options, globs), .value_name = "GLOB",
	  .help = "Count and remove only the tags that match, such as 'nightly-*'" },
	{ "yes", 0, OPTION_SWITCH, offsetof(struct prune_options, yes), .help = "Remove, and not only show the plan" },
	{ 0 },
};

static bool parse_rules(struct retention *rules, const struct prune_options *options, struct error *err)
{
	const char *age = options->older_than;

	*rules = (struct retention){ options->keep != NULL, age != NULL, .globs = &options->globs };
	if (options->keep && !text_to_u64(options->keep, &rules->keep))
		return error_of_kind(err, ERROR_USAGE, "--keep takes a whole number, not \"%s\"", options->keep);
	/* Whoever writes 30 means days more likely than seconds. */
	if (age && (!age[strspn(age, "0123456789")] || !text_to_seconds(age, &rules->age_seconds)))
		return error_of_kind(err, ERROR_USAGE, "--older-than takes a time with its unit, not \"%s\"", age) ||
		       error_hint(err, "write it as 30d, 12h, 90m or 45s");
	if (options->globs.count && !options->keep && !age)
		return error_of_kind(err, ERROR_USAGE, "--match needs --keep or --older-than") ||
		       error_hint(err, "--keep 0 removes all that match");
	return true;
}

static bool parse_place(struct reference *place, const char *text, struct error *err)
{
	if (!strchr(text, '/') && !text_after(text, "oci:") && !is_layout(text, strlen(text)))
		return error_of_kind(err, ERROR_USAGE, "prune takes HOST/REPO or oci:DIR, not \"%s\"", text);
	if (!parse_image_name(place, text, err))
		return false;
	return (!place->tag && !place->pinned) ||
	       error_of_kind(err, ERROR_USAGE, "prune takes a repository or a layout, without a tag or digest") ||
	       error_hint(err, "choose tags with --match, or remove one image with `databake rm`");
}

static bool run_prune(struct invocation *invocation, struct error *err)
{
	const struct prune_options *options = invocation->options;
	SCOPED(reference) place = { 0 };
	struct retention rules;

	if (!parse_rules(&rules, options, err) || !parse_place(&place, invocation->operands.items[0], err))
		return false;
	AUTO(store) *store = store_open(&place, &invocation->store, err);
	AUTO(prune_plan) *plan = store ? prune_plan_open(store, options->yes, invocation->report, err) : NULL;
	AUTO_JSON json_t *result = pruning_result(!options->yes);

	if (!plan || !prune_plan_select(plan, &rules, err) || !prune_plan_finish(plan, err) ||
	    (options->yes && !prune_plan_apply(plan, err)))
		return false;
	show_outcome(invocation, store, plan, result);
	if (invocation->common.json)
		print_json(result);
	if (!rules.has_keep && !rules.has_age)
		report_notice(invocation->report, "to remove datasets, give --keep or --older-than");
	if (!options->yes)
		report_notice(invocation->report, "nothing was changed: add --yes to carry this out");
	return true;
}

const struct command command_prune = {
	.name = "prune",
	.operands = "HOST/REPO|oci:DIR",
	.summary = "Remove old datasets, stale checkpoints and unused blobs",
	.details = "Without --yes it only shows its plan. A dataset goes only if every rule lets it, and\n"
		   "with no rule none goes. Its age is that of its build record. A tag that was set by hand,\n"
		   "such as one from `databake tag`, stays unless --match names it.",
	.min_operands = 1,
	.max_operands = 1,
	.groups = { { "Options", prune_table } },
	.options_size = sizeof(struct prune_options),
	.run = run_prune,
};
