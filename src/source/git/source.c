#include "../kinds.h"
#include "catalog.h"

/* Mapped pack pages count as the process's memory, and libgit2 would keep 8 GiB of them. */
#define PACK_WINDOW_SIZE (8 * MiB)
#define PACK_MAPPED_LIMIT (32 * MiB)
#define TREE_CACHE_SIZE (16 * MiB)

struct git_source {
	struct source base;
	struct git_url address;
	struct git_session session;
	struct catalog catalog;
};

static bool list(struct source *self, struct listing *into, struct error *err)
{
	struct git_source *source = (struct git_source *)self;
	struct catalog *catalog = &source->catalog;

	if (!git_settings_add_user(&source->session.settings, source->session.context->environment, err) ||
	    !catalog_list(catalog, &source->address, into, err))
		return error_wrap(err, "%s", self->uri);
	self->revision = string_copy(git_oid_tostr_s(&catalog->modules.items[0]->snapshot->commit));

	for (size_t i = 0; i < catalog->modules.count; i++)
		self->remote = self->remote || lfs_is_remote(catalog->modules.items[i]->lfs);
	return true;
}

static struct reader *open_file(struct source *self, const struct entry *entry, uint64_t offset, uint64_t length,
				struct error *err)
{
	const struct git_file *file = entry->detail;

	(void)self;
	if (file->content == CONTENT_LFS)
		return lfs_read(file->module->lfs, file->lfs_number, offset, length, err);
	return git_file_read(file, offset, length, err);
}

/* A blob is compressed as a whole. */
static bool is_seekable(struct source *self, const struct entry *entry)
{
	const struct git_file *file = entry->detail;

	(void)self;
	return file->content == CONTENT_LFS && lfs_is_seekable(file->module->lfs, file->lfs_number);
}

static void close_source(struct source *self)
{
	struct git_source *source = (struct git_source *)self;

	catalog_release(&source->catalog);
	keyring_close(source->session.keyring);
	git_settings_release(&source->session.settings);
	git_url_release(&source->address);

	free(source);
}

static const struct source_ops git_ops = { list, open_file, close_source };

/* git+file://data starts where any other relative path of the source would. */
static void anchor_local_path(struct git_url *address, const struct source_options *options)
{
	SCOPED(git_location) location = { 0 };
	struct error ignored;

	if (!git_location_parse(&location, address->url, &ignored) || location.protocol != PROTOCOL_LOCAL ||
	    *location.path == '/')
		return;

	AUTO_FREE char *path = source_local_path(options, location.path);
	AUTO_FREE char *absolute = realpath(path, NULL);

	free(address->url);
	address->url = string_copy(absolute ? absolute : path);
}

struct source *git_source_open(const struct source_options *options, const struct source_context *context,
			       struct error *err)
{
	SCOPED(git_url) address = { 0 };

	if (!git_url_parse(&address, options->from, err))
		return NULL;
	/* Never shut down: threads that have used libgit2 outlive the source, and free its state as they end. */
	if (git_libgit2_init() < 0) {
		libgit2_error(err);
		return NULL;
	}
	git_libgit2_opts(GIT_OPT_SET_MWINDOW_SIZE, (size_t)PACK_WINDOW_SIZE);
	git_libgit2_opts(GIT_OPT_SET_MWINDOW_MAPPED_LIMIT, (size_t)PACK_MAPPED_LIMIT);
	git_libgit2_opts(GIT_OPT_SET_CACHE_MAX_SIZE, (ssize_t)TREE_CACHE_SIZE);

	struct git_source *source = NEW(struct git_source);

	source->base = (struct source){ .ops = &git_ops, .uri = git_url_format(&address), .seekable = is_seekable };
	source->address = address;
	address = (struct git_url){ 0 };
	anchor_local_path(&source->address, options);
	source->session = (struct git_session){
		.context = context,
		.keyring = keyring_open(&options->headers, options->anonymous, context->environment),
	};
	source->catalog = (struct catalog){ &source->base, &source->session, options };
	return &source->base;
}
