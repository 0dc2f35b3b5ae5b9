#include "catalog.h"

#include <string.h>

#include "../ignore_filter.h"
#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/source/listing.h"
#include "databake/tree/annex.h"
#include "databake/tree/path.h"
#include "databake/tree/resolve.h"

/* Trees that name one another many times over let a few hundred bytes describe billions of paths. */
#define PATHS_BETWEEN_CHECKS 1000000
#define PATHS_PER_OBJECT 10000

/* A tree's entry. Its path starts at the top of the first module. */
struct node {
	struct module *module;
	const char *path;
	git_oid id;
	git_filemode_t mode;
	bool may_convert; /* some .gitattributes above it speaks of conversions */
};

struct walk {
	struct catalog *catalog;
	struct ignore_filter ignore_filter;
	uint64_t visited;
};

static bool is_dir(const struct node *node)
{
	return node->mode == GIT_FILEMODE_TREE || node->mode == GIT_FILEMODE_COMMIT;
}

static const char *path_in_module(const struct node *node)
{
	size_t length = strlen(node->module->path);

	return node->path + length + (length > 0);
}

static struct module *add_module(struct catalog *catalog, const char *path, struct git_snapshot *snapshot)
{
	struct module *module = NEW(struct module);

	*module = (struct module){ .path = string_copy(path), .snapshot = snapshot, .lfs = lfs_open(snapshot) };
	pthread_mutex_init(&module->attributes_lock, NULL);
	LIST_PUSH(&catalog->modules, module);
	return module;
}

void catalog_release(struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->modules.count; i++) {
		struct module *module = catalog->modules.items[i];

		lfs_close(module->lfs);
		git_snapshot_close(module->snapshot);
		pthread_mutex_destroy(&module->attributes_lock);
		free(module->path);
		free(module);
	}
	free(catalog->modules.items);
	arena_release(&catalog->arena);
}

/* Sets *module to NULL for a submodule that a checkout leaves empty. */
static bool find_submodule(struct catalog *catalog, const struct node *node, struct module **module, struct error *err)
{
	struct git_snapshot *snapshot;

	for (size_t i = 0; i < catalog->modules.count; i++) {
		*module = catalog->modules.items[i];
		if (strcmp((*module)->path, node->path) == 0)
			return true;
	}
	if (!snapshot_open_submodule(node->module->snapshot, path_in_module(node), &node->id, &snapshot, err)) {
		if (!*err->hint)
			error_hint(err, "--exclude leaves a submodule out");
		return error_wrap(err, "submodule %s", node->path);
	}
	if (!snapshot && !catalog->options->allow_lfs_pointers) {
		error_set(err, "submodule %s would stay empty: .gitmodules marks it `update = none`", node->path);
		return error_hint(err,
				  "run `git submodule update --init --checkout` in a clone, and bake that directory; "
				  "--exclude leaves it out, and " POINTERS_HINT);
	}
	if (!snapshot)
		report_warning(catalog->session->context->report,
			       "submodule %s stays empty: .gitmodules marks it `update = none`", node->path);
	*module = snapshot ? add_module(catalog, node->path, snapshot) : NULL;
	return true;
}

static struct reader *open_blob(struct module *module, const git_oid *id, struct error *err)
{
	return git_file_read(&(struct git_file){ .module = module, .blob = *id }, 0, SIZE_UNKNOWN, err);
}

static bool read_blob(struct module *module, const git_oid *id, struct buffer *out, size_t limit, struct error *err)
{
	AUTO(reader) *reader = open_blob(module, id, err);

	return reader && reader_all(reader, out, limit, err);
}

/* Looking attributes up is slow, and few repositories need it. */
static bool speaks_of_conversion(struct module *module, const git_tree *tree)
{
	const git_tree_entry *entry = git_tree_entry_byname(tree, ".gitattributes");
	SCOPED(buffer) text = { 0 };
	struct error ignored;

	return entry && read_blob(module, git_tree_entry_id(entry), &text, 100 * MiB, &ignored) &&
	       (strstr(buffer_text(&text), "eol=crlf") || strstr(buffer_text(&text), "ident"));
}

/* Makes the node fit to be the parent of the tree's entries. *tree is NULL when there are none. */
static bool open_dir(struct catalog *catalog, struct node *node, git_tree **tree, struct error *err)
{
	*tree = NULL;
	if (node->mode == GIT_FILEMODE_COMMIT) {
		struct module *module = NULL;

		if (!find_submodule(catalog, node, &module, err))
			return false;
		if (!module)
			return true;
		*node = (struct node){ module, node->path, module->snapshot->tree, GIT_FILEMODE_TREE, false };
	}
	int result = git_tree_lookup(tree, node->module->snapshot->repository, &node->id);

	if (result != 0)
		return object_error(&node->id, result, err);
	node->may_convert = node->may_convert || speaks_of_conversion(node->module, *tree);
	return true;
}

static struct node child_of(const struct node *parent, const git_tree_entry *entry, const char *path)
{
	return (struct node){ parent->module, path, *git_tree_entry_id(entry), git_tree_entry_filemode(entry),
			      parent->may_convert };
}

static bool no_such_path(const git_tree *tree, const char *path, struct error *err)
{
	size_t count = tree ? git_tree_entrycount(tree) : 0;
	AUTO_FREE const char **names = memory_zeroed(count + 1, sizeof(*names));

	for (size_t i = 0; i < count; i++)
		names[i] = git_tree_entry_name(git_tree_entry_byindex(tree, i));

	const char *nearest = text_nearest(path_name(path), names);

	error_of_kind(err, ERROR_MISSING, "the commit has no %s", path);
	return nearest && error_hint(err, "did you mean %.*s%s?", (int)(path_name(path) - path), path, nearest);
}

/* `path` passes through no link. The node borrows it. */
static bool locate(struct catalog *catalog, const char *path, struct node *node, struct error *err)
{
	struct module *first = catalog->modules.items[0];
	AUTO_FREE char *reached = NULL;
	bool ok = true;

	*node = (struct node){ first, "", first->snapshot->tree, GIT_FILEMODE_TREE, false };
	for (const char *end = path; ok && *end;) {
		git_tree *tree = NULL;

		if (is_dir(node) && !open_dir(catalog, node, &tree, err))
			return false;
		end += 1 + strcspn(end + 1, "/");
		free(reached);
		reached = string_copy_n(path, end - path);

		const git_tree_entry *entry = tree ? git_tree_entry_byname(tree, path_name(reached)) : NULL;

		ok = entry || no_such_path(tree, reached, err);
		if (entry)
			*node = child_of(node, entry, reached);
		git_tree_free(tree);
	}
	node->path = path;
	return ok;
}

static char *link_target(const struct node *node, struct error *err)
{
	SCOPED(buffer) target = { 0 };

	if (!read_blob(node->module, &node->id, &target, PATH_LENGTH_LIMIT, err))
		return NULL;
	if (!target.size || strlen(target.data) != target.size) {
		error_set(err, "the link's target is empty or holds a NUL");
		return NULL;
	}
	return buffer_take(&target);
}

static bool look_up(void *catalog, const char *path, const char *rest, struct path_info *info, struct error *err)
{
	struct node node;

	(void)rest;
	if (!locate(catalog, path, &node, err))
		return false;
	info->is_directory = is_dir(&node);
	if (node.mode != GIT_FILEMODE_LINK)
		return true;
	info->target = link_target(&node, err);
	if (!info->target || !annex_is_link(info->target))
		return info->target != NULL;
	error_set(err, "%s is a git-annex link, not the data that it stands for", path);
	return error_hint(err, "run `git annex get` or `datalad get .` in a clone, and bake from there");
}

/* A pointer that .gitattributes forgot is still no data, unless the user says so. */
static bool stands_for_object(const struct catalog *catalog, const struct node *node, const struct buffer *content,
			      struct lfs_pointer *pointer)
{
	return lfs_pointer_parse(pointer, buffer_text(content), content->size) &&
	       (!catalog->options->allow_lfs_pointers ||
		module_has_attribute(node->module, path_in_module(node), "filter", "lfs"));
}

static bool is_converted(const struct node *node)
{
	return node->may_convert && (module_has_attribute(node->module, path_in_module(node), "eol", "crlf") ||
				     module_has_attribute(node->module, path_in_module(node), "ident", NULL));
}

/* The same blob gives other bytes under other attributes, so the result is the version. */
static bool measure_converted(const struct git_file *file, struct entry *entry, struct error *err)
{
	AUTO(reader) *reader = git_file_read(file, 0, SIZE_UNKNOWN, err);
	SCOPED(buffer) content = { 0 };

	if (!reader || !reader_all(reader, &content, SIZE_MAX / 2, err))
		return false;

	struct digest digest = digest_of(buffer_text(&content), content.size);

	entry->size = content.size;
	entry->version = hash64(&digest, sizeof(digest));
	return true;
}

static bool describe_file(struct catalog *catalog, const struct node *node, struct entry *entry,
			  struct lfs_pointer *pointer, struct error *err)
{
	struct git_file *file = arena_alloc(&catalog->arena, sizeof(*file));
	SCOPED(buffer) content = { 0 };
	git_object_t type;
	size_t size;
	int result = git_odb_read_header(&size, &type, node->module->snapshot->objects, &node->id);

	if (result != 0)
		return object_error(&node->id, result, err);
	*file = (struct git_file){ .module = node->module, .blob = node->id };
	entry->detail = file;
	entry->size = size;
	entry->version = hash64(node->id.id, GIT_OID_RAWSZ);
	entry->executable = node->mode == GIT_FILEMODE_BLOB_EXECUTABLE;
	if (size < LFS_POINTER_LIMIT && !read_blob(node->module, &node->id, &content, LFS_POINTER_LIMIT, err))
		return false;
	if (stands_for_object(catalog, node, &content, pointer)) {
		if (pointer->extended) {
			error_set(err, "its LFS object went through a git-lfs extension, which only git-lfs can undo");
			return error_hint(
				err, "check the repository out with that extension set up, and bake the directory");
		}
		file->content = CONTENT_LFS;
		file->lfs_number = lfs_add(node->module->lfs, pointer, entry->origin);
		entry->size = pointer->size;
		entry->sha256 = &pointer->oid;
		entry->version = hash64(&pointer->oid, sizeof(pointer->oid));
	} else if (is_converted(node)) {
		file->content = CONTENT_CONVERTED;
		file->path = arena_string(&catalog->arena, path_in_module(node), strlen(path_in_module(node)));
		return measure_converted(file, entry, err);
	}
	return true;
}

static bool visit(struct walk *walk, struct node node, const char *origin, const struct link_chain *links,
		  struct error *err);

static bool visit_dir(struct walk *walk, struct node node, const char *origin, const struct link_chain *links,
		      struct error *err)
{
	git_tree *tree;

	if (!open_dir(walk->catalog, &node, &tree, err))
		return false;

	size_t count = tree ? git_tree_entrycount(tree) : 0;
	struct entry empty = { .origin = origin, .source = walk->catalog->source, .type = ENTRY_DIR };
	bool ok = count || !*origin || listing_add(walk->ignore_filter.listing, &empty, err);

	for (size_t i = 0; ok && i < count; i++) {
		const git_tree_entry *entry = git_tree_entry_byindex(tree, i);
		AUTO_FREE char *path = path_join(node.path, git_tree_entry_name(entry));
		AUTO_FREE char *name = path_join(origin, git_tree_entry_name(entry));

		ok = visit(walk, child_of(&node, entry, path), name, links, err);
	}
	git_tree_free(tree);
	return ok;
}

static bool visit_target(struct walk *walk, const struct node *link, const char *origin,
			 const struct link_chain *before, struct error *err)
{
	AUTO_FREE char *path = resolve_path(&(struct resolver){ look_up, walk->catalog }, "", link->path, err);
	struct link_chain links = { link->path, before };
	struct node node;

	bool found = path && locate(walk->catalog, path, &node, err);

	if (found && (!is_dir(&node) || link_chain_check(&links, path, err)))
		return visit(walk, node, origin, &links, err);
	return !ignore_filter_wants(&walk->ignore_filter, origin, found) || error_wrap(err, "follow %s", origin);
}

static bool visit_leaf(struct walk *walk, const struct node *node, const char *origin, struct error *err)
{
	struct entry entry = { .origin = origin,
			       .source = walk->catalog->source,
			       .type = node->mode == GIT_FILEMODE_LINK ? ENTRY_SYMLINK : ENTRY_FILE };
	AUTO_FREE char *target = entry.type == ENTRY_SYMLINK ? link_target(node, err) : NULL;
	struct lfs_pointer pointer;

	entry.target = target;
	if (entry.type == ENTRY_SYMLINK ? !target : !describe_file(walk->catalog, node, &entry, &pointer, err))
		return error_wrap(err, "%s", origin);
	return listing_add(walk->ignore_filter.listing, &entry, err);
}

static int count_down(const git_oid *id, void *payload)
{
	uint64_t *needed = payload;

	(void)id;
	return --*needed == 0;
}

static bool check_expansion(struct walk *walk, struct error *err)
{
	if (++walk->visited % PATHS_BETWEEN_CHECKS)
		return true;

	uint64_t needed = walk->visited / PATHS_PER_OBJECT;

	for (size_t i = 0; needed && i < walk->catalog->modules.count; i++)
		git_odb_foreach(walk->catalog->modules.items[i]->snapshot->objects, count_down, &needed);
	return !needed || error_set(err, "the commit expands to more than %s paths for each of its objects",
				    text_of_count(PATHS_PER_OBJECT).text);
}

/* Its content is in no commit, so it is left for the listing to judge. */
static bool is_annexed(const struct node *link)
{
	struct error ignored;
	AUTO_FREE char *target = link_target(link, &ignored);

	return target && annex_is_link(target);
}

static bool visit(struct walk *walk, struct node node, const char *origin, const struct link_chain *links,
		  struct error *err)
{
	bool follow = node.mode == GIT_FILEMODE_LINK && walk->catalog->options->follow_symlinks && !is_annexed(&node);

	if (!cancel_check(err) || !check_expansion(walk, err))
		return false;
	if (strlen(origin) > PATH_LENGTH_LIMIT)
		return error_set(err, "%s: the path is longer than %d bytes", origin, PATH_LENGTH_LIMIT);
	if (follow)
		return visit_target(walk, &node, origin, links, err);
	if (!ignore_filter_wants(&walk->ignore_filter, origin, is_dir(&node)))
		return true;
	return is_dir(&node) ? visit_dir(walk, node, origin, links, err) : visit_leaf(walk, &node, origin, err);
}

static bool load_rules(struct walk *walk, struct node top, struct error *err)
{
	git_tree *tree;

	if (!open_dir(walk->catalog, &top, &tree, err))
		return false;

	bool present = tree && git_tree_entry_byname(tree, IGNORE_FILE);
	AUTO_FREE char *path =
		present ? resolve_path(&(struct resolver){ look_up, walk->catalog }, top.path, IGNORE_FILE, err) : NULL;
	struct node node;

	git_tree_free(tree);
	if (!present)
		return true;
	if (!path || !locate(walk->catalog, path, &node, err))
		return error_wrap(err, "read " IGNORE_FILE);
	return is_dir(&node) || ignore_filter_load(&walk->ignore_filter, open_blob(node.module, &node.id, err), err);
}

/* The tree's spelling of a name that was typed with other accents, or NULL. */
static const char *find_spelling(const git_tree *tree, const char *name)
{
	AUTO_FREE char *wanted = path_compose(name);

	for (size_t i = 0; wanted && !git_tree_entry_byname(tree, name) && i < git_tree_entrycount(tree); i++) {
		const char *stored = git_tree_entry_name(git_tree_entry_byindex(tree, i));
		AUTO_FREE char *composed = path_compose(stored);

		if (composed && strcmp(composed, wanted) == 0)
			return stored;
	}
	return NULL;
}

/* A path that was typed, as the commit spells it. The caller frees it. */
static char *respell(struct catalog *catalog, const char *typed, struct error *err)
{
	struct buffer path = { 0 };

	for (const char *part = typed; part; part = path_strip(part, 1)) {
		AUTO_FREE char *name = string_copy_n(part, strcspn(part, "/")), *composed = path_compose(name);
		AUTO_FREE char *dir =
			composed ? resolve_path(&(struct resolver){ look_up, catalog }, "", buffer_text(&path), err)
				 : NULL;
		git_tree *tree = NULL;
		struct node node;

		if (composed && (!dir || !locate(catalog, dir, &node, err) ||
				 (is_dir(&node) && !open_dir(catalog, &node, &tree, err)))) {
			buffer_release(&path);
			return NULL;
		}
		const char *stored = tree ? find_spelling(tree, name) : NULL;

		buffer_format(&path, "%s%s", path.size ? "/" : "", stored ? stored : name);
		git_tree_free(tree);
	}
	return buffer_take(&path);
}

bool catalog_list(struct catalog *catalog, const struct git_url *address, struct listing *listing, struct error *err)
{
	struct snapshot_request request = { address->url, address->ref, address->page, true };
	struct git_snapshot *snapshot = git_snapshot_open(catalog->session, &request, err);
	struct walk walk = { catalog, { listing, catalog->session->context->report } };
	struct node top;

	if (!snapshot)
		return false;
	add_module(catalog, "", snapshot);

	AUTO_FREE char *named = respell(catalog, address->path ? address->path : snapshot->path, err);
	AUTO_FREE char *path = named ? resolve_path(&(struct resolver){ look_up, catalog }, "", named, err) : NULL;

	if (!path || !locate(catalog, path, &top, err))
		return false;
	catalog->source->lone = !is_dir(&top);
	if (catalog->source->lone)
		return visit_leaf(&walk, &top, path_name(named), err);

	bool ok = load_rules(&walk, top, err) && visit_dir(&walk, top, "", NULL, err);

	ignore_filter_release(&walk.ignore_filter);
	return ok;
}
