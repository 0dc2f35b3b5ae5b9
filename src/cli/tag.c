#include <stdint.h>
#include <string.h>

#include "copying.h"

static bool run_tag(struct invocation *invocation, struct error *err)
{
	const struct strings tags = { invocation->operands.items + 1, invocation->operands.count - 1 };

	for (size_t i = 0; i < tags.count; i++) {
		if (reference_is_tag(tags.items[i]))
			continue;
		error_of_kind(err, ERROR_USAGE, "\"%s\" is not a valid tag", tags.items[i]);
		if (strpbrk(tags.items[i], ":/"))
			return error_hint(err, "write the tag alone; `databake copy` takes a whole name");
		return error_hint(err, "use up to %d letters, digits and \"_.-\", and start with no \".\" or \"-\"",
				  TAG_LIMIT);
	}
	return copy_operand(invocation, &(struct copy_order){ .tags = &tags }, err);
}

const struct command command_tag = {
	.name = "tag",
	.operands = "IMAGE TAG...",
	.summary = "Give an image more tags, or move tags to it",
	.details = IMAGE_HELP
	"\nEach TAG moves together with its sibling, such as TAG-erofs. No data is copied. An image's own tag as TAG\n"
	"mends a sibling tag that another tool left out or left behind.",
	.min_operands = 2,
	.max_operands = SIZE_MAX,
	.run = run_tag,
};
