/* From a tar layer's members, in any order and with repeats, to the tree that unpacking them leaves. */
#include <string.h>

#include "databake/layer/tar_reader.h"
#include "databake/tree/path.h"

struct hard_link {
	struct node *node;
	const char *target;
	uint64_t member;
};

struct member {
	struct node *node;
	uint64_t position; /* a hard link takes its target's id, so the order is kept here */
};

struct lister {
	const struct tar_scan *scan;
	struct node_list *into;
	uint64_t blob_size;
	uint32_t layer;
	struct {
		struct member *items;
		size_t count, capacity;
	} members;
	struct {
		struct hard_link *items;
		size_t count, capacity;
	} links;
};

static void lister_release(struct lister *lister)
{
	free(lister->members.items);
	free(lister->links.items);
}

static bool add_member(struct lister *lister, struct tar_member *member, struct error *err)
{
	const struct tar_scan *scan = lister->scan;
	struct arena *arena = &lister->into->arena;

	member->node.layer = lister->layer;
	struct node *node = node_list_add(lister->into, &member->node, lister->blob_size, err);

	if (!node)
		return false;
	LIST_PUSH(&lister->members, ((struct member){ node, node->id }));
	if (member->hard_link) {
		size_t length = strlen(member->hard_link);

		lister->into->bytes += length;
		LIST_PUSH(&lister->links,
			  ((struct hard_link){ node, arena_string(arena, member->hard_link, length), node->id }));
		return true;
	}
	if (node->type == NODE_FILE && scan->hash_files) {
		struct digest *digest = arena_alloc(arena, sizeof(*digest));

		node->sha256 = digest;
		return hash_content(member->content, digest, err);
	}
	return node->type != NODE_FILE || !scan->visit || scan->visit(scan->context, node, member->content, err);
}

static int compare_members(const char *path, uint64_t position, const struct member *other)
{
	int order = path_compare(path, other->node->path);

	return order ? order : (position > other->position) - (position < other->position);
}

static int by_path_then_position(const void *left, const void *right)
{
	const struct member *member = left;

	return compare_members(member->node->path, member->position, right);
}

/* A link repeats the last member at its target's path that came before it. */
static bool resolve_link(const struct lister *lister, const struct hard_link *link, struct error *err)
{
	size_t low = 0, high = lister->members.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_members(link->target, link->member, &lister->members.items[middle]) > 0)
			low = middle + 1;
		else
			high = middle;
	}
	const struct node *target = low ? lister->members.items[low - 1].node : NULL;
	const char *path = link->node->path;

	if (!target || strcmp(target->path, link->target) != 0 || target->type == NODE_DIR ||
	    target->type == NODE_WHITEOUT)
		return error_of_kind(err, ERROR_DAMAGED, "the hard link %s names %s, which is not a file of its layer",
				     path, link->target);
	*link->node = *target;
	link->node->path = path;
	return true;
}

/* The last member at a path wins. A whiteout acts only on lower layers: with a directory, it makes that opaque. */
static struct node *settle_path(const struct member *members, size_t count)
{
	struct node *winner = members[0].node;
	bool hides_lower = false;

	for (size_t i = 0; i < count; i++) {
		struct node *node = members[i].node;

		hides_lower |= node->opaque || node->type != NODE_DIR;
		if (node->type != NODE_WHITEOUT)
			winner = node;
	}
	winner->opaque = winner->type == NODE_DIR && hides_lower;
	return winner;
}

/* Adds the directories above `path` that are not above, or equal to, the last node. */
static bool add_parents(struct lister *lister, const char *path, struct error *err)
{
	struct node *last = lister->into->items[lister->into->count - 1];
	size_t same = 0;

	while (path[same] && path[same] == last->path[same])
		same++;
	if (path_is_beneath(path, last->path)) {
		if (last->type == NODE_WHITEOUT)
			*last = (struct node){
				.path = last->path, .layer = last->layer, .type = NODE_DIR, .opaque = true
			};
		if (last->type != NODE_DIR)
			return error_of_kind(err, ERROR_DAMAGED,
					     "the member %s lies beneath %s, which is not a directory", path,
					     last->path);
		same++;
	}
	for (const char *slash = strchr(path + same, '/'); slash; slash = strchr(slash + 1, '/')) {
		AUTO_FREE char *dir = string_copy_n(path, slash - path);
		struct node node = { .path = dir, .layer = lister->layer, .type = NODE_DIR };

		if (!node_list_add(lister->into, &node, lister->blob_size, err))
			return false;
	}
	return true;
}

static bool build_tree(struct lister *lister, struct error *err)
{
	const struct member *members = lister->members.items;
	size_t count = lister->members.count;

	qsort(lister->members.items, count, sizeof(*members), by_path_then_position);
	for (size_t i = 0; i < lister->links.count; i++)
		if (!resolve_link(lister, &lister->links.items[i], err))
			return false;
	lister->into->count = 0;
	for (size_t at = 0, end; at < count; at = end) {
		end = at + 1;
		while (end < count && strcmp(members[end].node->path, members[at].node->path) == 0)
			end++;
		struct node *node = settle_path(members + at, end - at);

		if (at == 0 && node->type != NODE_DIR)
			return error_of_kind(err, ERROR_DAMAGED, "the root is not a directory");
		if (at > 0 && !add_parents(lister, node->path, err))
			return false;
		LIST_PUSH(lister->into, node);
	}
	return true;
}

/* Lives on its user's stack, and is not closed. */
struct hashing_reader {
	struct reader reader;
	struct reader *input;
	struct sha256 hash;
};

static ssize_t hashing_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct hashing_reader *self = (struct hashing_reader *)reader;
	ssize_t got = reader_read(self->input, data, size, err);

	if (got > 0)
		sha256_add(&self->hash, data, got);
	return got;
}

static struct hashing_reader hashing_reader_of(struct reader *input)
{
	struct hashing_reader self = { .reader.read = hashing_read, .input = input };

	sha256_begin(&self.hash);
	return self;
}

bool hash_content(struct reader *content, struct digest *digest, struct error *err)
{
	struct hashing_reader hashed = hashing_reader_of(content);
	bool ok = reader_drain(&hashed.reader, err);

	*digest = sha256_end(&hashed.hash);
	return ok;
}

static bool read_members(struct lister *lister, struct reader *input, struct error *err)
{
	AUTO(tar_reader) *tar = tar_reader_open(input, err);
	struct tar_member member = { .node = { .path = "", .type = NODE_DIR } };
	int status = tar ? 1 : -1;

	while (status > 0)
		status = add_member(lister, &member, err) ? tar_reader_next(tar, &member, err) : -1;
	return status == 0;
}

bool tar_list(struct reader *blob, uint64_t blob_size, uint32_t layer, const struct tar_scan *scan,
	      struct node_list *into, struct error *err)
{
	SCOPED(lister) lister = { .scan = scan, .into = into, .blob_size = blob_size, .layer = layer };
	AUTO(reader) *plain = tar_decompress(blob, err);
	struct hashing_reader hashed = hashing_reader_of(plain);

	if (!plain || !read_members(&lister, scan->diff_id ? &hashed.reader : plain, err))
		return false;
	if (scan->diff_id) {
		if (!reader_drain(&hashed.reader, err))
			return false;
		*scan->diff_id = sha256_end(&hashed.hash);
	}
	return reader_drain(blob, err) && build_tree(&lister, err);
}
