#include <string.h>

#include "databake/oci/credentials.h"
#include "reading.h"
#include "shown.h"

struct changes {
	struct report *report;
	bool json;
	size_t count;
};

static void print_change(void *context, enum change change, const struct node *node)
{
	static const char *const words[] = {
		[CHANGE_ADDED] = "added", [CHANGE_REMOVED] = "removed", [CHANGE_CHANGED] = "changed"
	};
	struct changes *changes = context;

	console_end_progress(changes->report);
	if (changes->json) {
		AUTO_JSON json_t *json = json_pack("{s:s}", "change", words[change]);

		json_object_update_new(json, json_of_node(node));
		print_element(json, changes->count);
	} else {
		SCOPED(buffer) name = { 0 };

		text_add_printable(&name, node->path);
		print_line("%-7s %s%s", words[change], buffer_text(&name), node->type == NODE_DIR ? "/" : "");
	}
	changes->count++;
}

/* A sibling stands in only if both sides can then be read by ranges, or it would hide which layers they share. */
static bool compare(struct image *before, struct image *after, struct changes *changes, struct error *err)
{
	struct image *a, *b;

	return image_by_ranges(before, &a, err) && image_by_ranges(after, &b, err) &&
	       dataset_diff(a && b ? a : before, a && b ? b : after, changes->report, print_change, changes, err);
}

/* A password in the environment is meant for one registry. */
static bool limit_login(struct invocation *invocation, struct error *err)
{
	SCOPED(reference) a = { 0 };
	SCOPED(reference) b = { 0 };

	if (!parse_image_name(&a, invocation->operands.items[0], err) ||
	    !parse_image_name(&b, invocation->operands.items[1], err))
		return false;
	if (a.host && b.host && strcmp(a.host, b.host) != 0)
		invocation->store.credentials_host = CREDENTIALS_HOST_UNCLEAR;
	return true;
}

static bool run_diff(struct invocation *invocation, struct error *err)
{
	struct changes changes = { .report = invocation->report, .json = invocation->common.json };
	SCOPED(operand) before = { 0 };
	SCOPED(operand) after = { 0 };

	if (!limit_login(invocation, err) || !operand_open(&before, invocation->operands.items[0], invocation, err) ||
	    !operand_open(&after, invocation->operands.items[1], invocation, err) ||
	    !compare(before.image, after.image, &changes, err))
		return false;
	if (changes.json)
		print_array_end(changes.count);
	if (changes.count)
		invocation->exit_code = EXIT_FOUND;
	return true;
}

const struct command command_diff = {
	.name = "diff",
	.operands = "IMAGE IMAGE",
	.summary = "Name the files that were added, removed or changed",
	.details = IMAGE_HELP "\nLayers that both images share are skipped. Exits with 3 if anything differs.",
	.min_operands = 2,
	.max_operands = 2,
	.run = run_diff,
};
