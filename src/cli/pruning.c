#include "pruning.h"

json_t *pruning_result(bool is_dry_run)
{
	return json_pack("{s:b, s:[], s:[], s:i, s:n}", "dry_run", is_dry_run, "removed", "kept", "manifests", 0,
			 "freed_bytes");
}

static void add_to_count(json_t *result, const char *key, uint64_t amount)
{
	json_object_set_new(result, key,
			    json_integer(json_integer_value(json_object_get(result, key)) + (json_int_t)amount));
}

static void print_verdict(const struct verdict *verdict, const char *name, const char *built, bool is_dry_run)
{
	SCOPED(buffer) line = { 0 };

	buffer_add_string(&line, verdict->reason ? "kept " : is_dry_run ? "would remove " : "removed ");
	text_add_printable(&line, name);
	if (verdict->reason)
		buffer_format(&line, " (%s)", verdict->reason);
	else if (verdict->is_shared)
		buffer_add_string(&line, " (only the tag: its image is still needed)");
	else if (built)
		buffer_format(&line, " (built %.10s)", built);
	print_line("%s", line.data);
}

static void print_summary(struct report *report, const struct store *store, const struct prune_outcome *outcome,
			  size_t removed, bool is_dry_run)
{
	SCOPED(buffer) line = { 0 };

	buffer_format(&line, "%zu %s, %zu kept", removed, is_dry_run ? "to remove" : "removed",
		      outcome->count - removed);
	if (store_reference(store)->layout)
		buffer_format(&line, "; %s %s", text_of_size(outcome->freed_bytes).text,
			      is_dry_run ? "to free" : "freed");
	else if (outcome->manifests && !is_dry_run)
		buffer_add_string(&line, "; the registry's garbage collector frees the bytes");
	report_notice(report, "%s", line.data);
}

void show_outcome(const struct invocation *invocation, const struct store *store, const struct prune_plan *plan,
		  json_t *result)
{
	const struct prune_outcome *outcome = prune_plan_outcome(plan);
	bool is_dry_run = json_is_true(json_object_get(result, "dry_run"));
	size_t removed = 0;

	for (size_t i = 0; i < outcome->count; i++) {
		const struct verdict *verdict = &outcome->items[i];
		AUTO_FREE char *name =
			reference_format(store_reference(store), verdict->tag, verdict->tag ? NULL : &verdict->digest);
		json_t *built = json_of_build_time(verdict->built);
		json_t *row = json_pack("{s:o, s:s?, s:s, s:s, s:o}", "reference", json_of_name(name), "tag",
					verdict->tag, "digest", digest_format(&verdict->digest).text, "kind",
					verdict->is_checkpoint ? "checkpoint" : "dataset", "built", built);

		json_object_set_new(row, verdict->reason ? "reason" : "tag_only",
				    verdict->reason ? json_string(verdict->reason) : json_boolean(verdict->is_shared));
		json_array_append_new(json_object_get(result, verdict->reason ? "kept" : "removed"), row);
		removed += !verdict->reason;
		if (!invocation->common.json && (!verdict->reason || verdict->is_notable || invocation->common.verbose))
			print_verdict(verdict, name, json_string_value(built), is_dry_run);
	}
	add_to_count(result, "manifests", outcome->manifests);
	if (store_reference(store)->layout)
		add_to_count(result, "freed_bytes", outcome->freed_bytes);
	print_summary(invocation->report, store, outcome, removed, is_dry_run);
}
