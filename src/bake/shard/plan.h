/*
 * All that the shards of a build must agree on, as a JSON object: the settings, what each source listed, and where
 * the layers end. It holds nothing that differs between machines, such as mount paths, file times or inodes.
 */
#pragma once

#include "../bake.h"

/* Once the listed files are cut, and while the image's stack has all their layers. A new reference. */
json_t *plan_describe(const struct bake *bake, size_t parts);
struct digest_text plan_digest(const json_t *plan);
/* Says how `plan` differs from `usual`, as the end of "shard 3 ...". `uris` name the sources of `plan`. */
void plan_explain(const json_t *plan, const json_t *usual, const json_t *uris, struct buffer *out);
/*
 * Gives a bake with no sources the settings and pins of a plan. `options` are the bake's own. The plan and `uris`
 * must outlive it.
 */
bool plan_apply(const json_t *plan, const json_t *uris, struct bake *bake, struct build_options *options,
		struct error *err);
/* Whether only the shards together can tell if the source at this position is empty. */
bool plan_leaves_open(const json_t *plan, size_t rank);

/* A count in a plan or a shard's note; 0 when there is none. */
uint64_t plan_number(const json_t *object, const char *key);
/* "" when there is none. */
const char *plan_text(const json_t *object, const char *key);
