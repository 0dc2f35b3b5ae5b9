#include <errno.h>

#include "databake/image/tags.h"
#include "reading.h"

struct verify_options {
	struct strings keys;
};

static const struct option verify_table[] = {
	KEY_OPTION(struct verify_options),
	{ 0 },
};

static void print_verdict(const struct invocation *invocation, const struct operand *operand,
			  const struct strings *problems, const struct dataset_totals *totals)
{
	const struct verify_options *options = invocation->options;
	AUTO_JSON json_t *reference =
		operand->image ? operand_pinned(operand) : json_of_name(invocation->operands.items[0]);
	AUTO_JSON json_t *lines = json_array();

	for (size_t i = 0; i < problems->count; i++) {
		SCOPED(buffer) line = { 0 };

		text_add_printable(&line, problems->items[i]);
		json_array_append_new(lines, json_string(buffer_text(&line)));
		if (!invocation->common.json)
			print_line("%s", buffer_text(&line));
	}
	if (invocation->common.json) {
		AUTO_JSON json_t *result =
			json_pack("{s:O, s:b, s:I, s:I, s:O}", "reference", reference, "ok", !problems->count, "files",
				  (json_int_t)totals->files, "bytes", (json_int_t)totals->bytes, "problems", lines);

		print_json(result);
	} else if (!problems->count) {
		print_line("ok: %s: %s file%s, %s%s", json_string_value(reference), text_of_count(totals->files).text,
			   text_plural(totals->files), text_of_size(totals->bytes).text,
			   options->keys.count ? ", signed" : "");
	}
}

static bool run_verify(struct invocation *invocation, struct error *err)
{
	const struct verify_options *options = invocation->options;
	SCOPED(operand) operand = { 0 };
	SCOPED(strings) problems = { 0 };
	struct dataset_totals totals = { 0 };
	size_t damage = 1;

	if (operand_open_trusted(&operand, invocation->operands.items[0], &options->keys, invocation, err)) {
		if (!dataset_verify(operand.image, invocation->report, &problems, &totals, err))
			return false;
		damage = problems.count;
		if (operand.reference.is_file)
			report_warning(
				invocation->report,
				"a filesystem file has no checksums, so this shows only that all of it can be read");
		else if (!operand.reference.pinned &&
			 !tags_verify(operand.store, operand.name, invocation->report, &problems, err))
			return false;
	} else if (err->errnum == EKEYREJECTED) {
		strings_add(&problems, err->message);
		if (invocation->common.json)
			print_verdict(invocation, &operand, &problems, &totals);
		invocation->exit_code = EXIT_FOUND;
		return false;
	} else if (err->kind == ERROR_DAMAGED) {
		strings_add(&problems, err->message);
	} else {
		return false;
	}
	console_end_progress(invocation->report);
	print_verdict(invocation, &operand, &problems, &totals);
	if (!problems.count)
		return true;
	invocation->exit_code = EXIT_FOUND;
	error_of_kind(err, ERROR_DAMAGED, "%s is damaged: %zu problem%s", invocation->operands.items[0], problems.count,
		      text_plural(problems.count));
	return damage && error_hint(err, "delete the damaged blobs from the store, then build or copy the image again");
}

const struct command command_verify = {
	.name = "verify",
	.operands = "IMAGE",
	.summary = "Read all of an image and check it",
	.details = IMAGE_OR_FILE_HELP
	"\nExits with 3 if a part is damaged or missing, if the tag and its sibling disagree,\n"
	"or if no --key has signed it.",
	.min_operands = 1,
	.max_operands = 1,
	.groups = { { "Options", verify_table } },
	.options_size = sizeof(struct verify_options),
	.run = run_verify,
};
