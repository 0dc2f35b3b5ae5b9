/*
 * The plan is all that the shards of a build must agree on, as a JSON object: the settings, what each source listed,
 * and where the layers end. It holds nothing that differs between machines, such as mount paths, file times or inodes.
 */
#pragma once

#include "../new_image.h"
#include "../unpack/streams.h"

/* The image must have the layers of all listed files. Returns a new reference. */
json_t *plan_describe(const struct settings *settings, const struct inputs *inputs, const struct streams *streams,
		      const struct new_image *image, size_t parts);
struct digest_text plan_digest(const json_t *plan);
/* Says how `plan` differs from `usual`, as the end of "shard 3 ...". `uris` name the sources of `plan`. */
void plan_explain(const json_t *plan, const json_t *usual, const json_t *uris, struct buffer *out);
/*
 * For `assemble`, which has no sources of its own: fills in the rest from a plan. `options` are those of the settings.
 * The plan and `uris` must outlive the inputs. Fails if the plan is malformed.
 */
bool plan_apply(const json_t *plan, const json_t *uris, struct build_options *options, struct settings *settings,
		struct inputs *inputs, struct new_image *image, struct error *err);
/* Whether only the shards together can tell if the source at this position is empty. */
bool plan_leaves_open(const json_t *plan, size_t rank);

/* A count in a plan or a shard's note; 0 if there is none. */
uint64_t plan_number(const json_t *object, const char *key);
/* A string in one; "" if there is none. */
const char *plan_text(const json_t *object, const char *key);
