#include "copying.h"

#include "databake/image/copy.h"
#include "digest_file.h"

static void print_result(const struct invocation *invocation, const struct copy_order *order, const struct store *to,
			 const struct copy_result *result)
{
	AUTO_JSON json_t *references = json_array();

	for (size_t i = 0; i < MAX(result->tags.count, 1); i++) {
		AUTO_FREE char *pinned = reference_format(
			store_reference(to), result->tags.count ? result->tags.items[i] : NULL, &result->digest);

		json_array_append_new(references, json_of_name(pinned));
		if (!invocation->common.json)
			print_line("%s", pinned);
	}
	AUTO_JSON json_t *json = json_pack("{s:O, s:s}", "reference", json_array_get(references, 0), "digest",
					   digest_format(&result->digest).text);

	json_object_update_new(json, !order->target ? json_pack("{s:O}", "references", references)
						    : json_pack("{s:I, s:I, s:I}", "blobs", (json_int_t)result->blobs,
								"reused_blobs", (json_int_t)result->reused_blobs,
								"copied_bytes",
								(json_int_t)invocation->report->uploaded_bytes));
	if (invocation->common.json)
		print_json(json);
}

bool copy_operand(struct invocation *invocation, const struct copy_order *order, struct error *err)
{
	const struct reference *target = order->target;
	const struct strings *keys = order->key_files ? order->key_files : &(struct strings){ 0 };
	AUTO_FREE char *source = NULL;
	SCOPED(strings) target_tags = { 0 };
	SCOPED(operand) from = { 0 };
	SCOPED(copy_result) result = { 0 };

	if (target && target->pinned)
		return error_of_kind(err, ERROR_USAGE, "the destination takes a tag, not a digest");
	if (target && target->tag)
		strings_add(&target_tags, target->tag);
	if (!digest_file_check(order->digest_file, err) ||
	    !(source = pin_trusted(invocation->operands.items[0], keys, invocation, err)) ||
	    !operand_locate(&from, source, invocation, err))
		return false;
	AUTO(store) *other = target ? store_open(target, &invocation->store, err) : NULL;
	struct copy_request request = { .from = from.store,
					.to = target ? other : from.store,
					.name = from.name,
					.source_tag = from.reference.tag,
					.tags = target ? &target_tags : order->tags,
					.may_qualify = order->may_qualify,
					.report = invocation->report };

	if (!request.to || !image_copy(&request, &result, err))
		return false;
	console_end_progress(invocation->report);
	print_result(invocation, order, request.to, &result);
	return digest_file_write(order->digest_file, digest_format(&result.digest).text, err);
}
