#include <stdint.h>
#include <string.h>

#include "databake/oci/credentials.h"
#include "pruning.h"

struct rm_options {
	bool dry_run;
};

static const struct option rm_table[] = {
	{ "dry-run", 0, OPTION_SWITCH, offsetof(struct rm_options, dry_run),
	  .help = "Only show what would be removed" },
	{ 0 },
};

/* Only the first operand of each repository or layout has a store and a plan. */
struct targets {
	struct target {
		struct reference reference;
		struct store *store;
		struct prune_plan *plan;
	} * items;
	size_t count, capacity;
};

static void targets_release(struct targets *targets)
{
	for (size_t i = 0; i < targets->count; i++) {
		if (targets->items[i].plan)
			prune_plan_close(targets->items[i].plan);
		store_close(targets->items[i].store);
		reference_release(&targets->items[i].reference);
	}
	free(targets->items);
}

static bool parse_targets(struct targets *targets, struct invocation *invocation, struct error *err)
{
	const char *host = NULL;

	for (size_t i = 0; i < invocation->operands.count; i++) {
		const char *name = invocation->operands.items[i];

		LIST_PUSH(targets, (struct target){ 0 });
		struct reference *reference = &targets->items[i].reference;

		if (!parse_image_name(reference, name, err))
			return false;
		if (!reference->tag && !reference->pinned)
			return error_of_kind(err, ERROR_USAGE, "%s has neither a tag nor a digest", name) ||
			       error_hint(err,
					  "write each image in full; `databake prune` works on a whole repository");
		/* A password in the environment is meant for one registry. */
		if (host && reference->host && strcmp(host, reference->host) != 0)
			invocation->store.credentials_host = CREDENTIALS_HOST_UNCLEAR;
		host = host ? host : reference->host;
	}
	return true;
}

static bool make_plans(struct targets *targets, struct invocation *invocation, bool will_apply, struct error *err)
{
	for (size_t i = 0; i < targets->count; i++) {
		const struct reference *reference = &targets->items[i].reference;
		struct target *first = targets->items;

		while (first < &targets->items[i] && !reference_same_store(&first->reference, reference))
			first++;
		if (!first->store &&
		    (!(first->store = store_open(reference, &invocation->store, err)) ||
		     !(first->plan = prune_plan_open(first->store, will_apply, invocation->report, err))))
			return false;
		if (!prune_plan_add(first->plan, reference->tag, reference->pinned ? &reference->digest : NULL, err))
			return false;
	}
	for (size_t i = 0; i < targets->count; i++)
		if (targets->items[i].plan && !prune_plan_finish(targets->items[i].plan, err))
			return false;
	return true;
}

static bool run_rm(struct invocation *invocation, struct error *err)
{
	const struct rm_options *options = invocation->options;
	AUTO_JSON json_t *result = pruning_result(options->dry_run);
	SCOPED(targets) targets = { 0 };
	size_t spared = 0;

	if (!parse_targets(&targets, invocation, err) || !make_plans(&targets, invocation, !options->dry_run, err))
		return false;
	for (size_t i = 0; i < targets.count; i++) {
		const struct target *target = &targets.items[i];

		if (!target->plan)
			continue;
		if (!options->dry_run && !prune_plan_apply(target->plan, err))
			return false;
		show_outcome(invocation, target->store, target->plan, result);
		spared += prune_plan_outcome(target->plan)->spared;
	}
	if (invocation->common.json)
		print_json(result);
	return !spared || error_set(err, "not everything was removed: another command was using it") ||
	       error_hint(err, "run the command again for what was kept");
}

const struct command command_rm = {
	.name = "rm",
	.operands = "IMAGE...",
	.summary = "Remove datasets from a registry or a layout",
	.details = IMAGE_HELP "\nA tag goes with its sibling. The image, its build records and its signatures go too,\n"
			      "unless another tag needs them. If one IMAGE is refused, nothing is removed.",
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.groups = { { "Options", rm_table } },
	.options_size = sizeof(struct rm_options),
	.run = run_rm,
};
