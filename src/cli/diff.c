#include "databake/image/diff.h"

#include <string.h>
#include <sys/stat.h>

#include "databake/oci/credentials.h"
#include "frame.h"
#include "reading.h"
#include "shown.h"

static const char *const words[] = {
	[CHANGE_ADDED] = "added", [CHANGE_REMOVED] = "removed", [CHANGE_CHANGED] = "changed"
};

struct changes {
	struct report *report;
	bool json;
	size_t count;
	struct {
		uint64_t paths, bytes;
	} kinds[COUNT_OF(words)];
};

static void print_change(void *context, enum change change, const struct node *node)
{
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
	changes->kinds[change].paths++;
	changes->kinds[change].bytes += node->type == NODE_FILE ? node->size : 0;
}

/* Stdout has one path a line, for scripts, so the summary goes to stderr. */
static bool summarize(const struct changes *changes, struct error *err)
{
	SCOPED(buffer) line = { 0 };

	for (size_t i = 0; i < COUNT_OF(words); i++) {
		buffer_format(&line, "%s%s %s", i ? ", " : "", text_of_count(changes->kinds[i].paths).text, words[i]);
		if (changes->kinds[i].bytes)
			buffer_format(&line, " (%s)", text_of_size(changes->kinds[i].bytes).text);
	}
	console_end_progress(changes->report);
	if (!print_flush(err))
		return false;
	report_notice(changes->report, "%s", changes->count ? line.data : "no differences");
	return true;
}

/* A layout is no directory of files: parse_image_name() says how to name it. */
static bool is_dir_operand(const char *text)
{
	struct stat status;

	return !text_after(text, "oci:") && stat(text, &status) == 0 && S_ISDIR(status.st_mode) &&
	       !is_layout(text, strlen(text));
}

/* A password in the environment is meant for one registry. */
static bool limit_login(struct invocation *invocation, struct error *err)
{
	char *const *texts = invocation->operands.items;
	SCOPED(reference) a = { 0 };
	SCOPED(reference) b = { 0 };

	if ((!is_dir_operand(texts[0]) && !parse_image_or_file(&a, texts[0], err)) ||
	    (!is_dir_operand(texts[1]) && !parse_image_or_file(&b, texts[1], err)))
		return false;
	if (a.host && b.host && strcmp(a.host, b.host) != 0)
		invocation->store.credentials_host = CREDENTIALS_HOST_UNCLEAR;
	return true;
}

/* Gives the side as it was named, and as it can be read by ranges, which for some images is not at all. */
static bool open_side(struct operand *operand, const char *text, struct invocation *invocation, struct diff_side *side,
		      struct diff_side *ranged, struct error *err)
{
	if (is_dir_operand(text)) {
		*side = *ranged = (struct diff_side){ .dir = text, .environment = invocation->environment };
		return true;
	}
	if (!operand_open(operand, text, invocation, err))
		return false;
	side->image = operand->image;
	return image_by_ranges(operand->image, &ranged->image, err);
}

static bool run_diff(struct invocation *invocation, struct error *err)
{
	struct changes changes = { .report = invocation->report, .json = invocation->common.json };
	SCOPED(operand) before = { 0 };
	SCOPED(operand) after = { 0 };
	struct diff_side named[2] = { 0 }, ranged[2] = { 0 };

	if (!limit_login(invocation, err) ||
	    !open_side(&before, invocation->operands.items[0], invocation, &named[0], &ranged[0], err) ||
	    !open_side(&after, invocation->operands.items[1], invocation, &named[1], &ranged[1], err))
		return false;
	/* A sibling stands in only if both sides can then be read by ranges, or it would hide which layers they share.
	 */
	const struct diff_side *sides =
		(ranged[0].image || ranged[0].dir) && (ranged[1].image || ranged[1].dir) ? ranged : named;

	if (!dataset_diff(&sides[0], &sides[1], invocation->report, print_change, &changes, err))
		return false;
	if (changes.json)
		print_array_end(changes.count);
	else if (!summarize(&changes, err))
		return false;
	if (changes.count)
		invocation->exit_code = EXIT_FOUND;
	return true;
}

const struct command command_diff = {
	.name = "diff",
	.operands = "IMAGE|DIR IMAGE|DIR",
	.summary = "Name the files that were added, removed or changed",
	.details = IMAGE_OR_FILE_HELP "\nA DIR counts as what a build of it would hold."
				      "\nLayers that both images share are skipped. Exits with 3 if anything differs.",
	.min_operands = 2,
	.max_operands = 2,
	.run = run_diff,
};
