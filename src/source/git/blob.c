#include <string.h>

#include "catalog.h"
#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/io/machine.h"
#include "ident.h"

/* Objects of this size or more share that part of the memory. Smaller ones fit a job's own buffers. */
#define LARGE_OBJECT (4 * MiB)
#define HELD_SHARE 4

struct blob_reader {
	struct reader base;
	git_odb_object *object;
	struct buffer stamped;
	git_buf converted;
	const char *next, *end;
	uint64_t held;
};

/* The bytes of large objects that are in memory, in the whole process, which has one limit on memory. */
static struct {
	pthread_mutex_t lock;
	pthread_cond_t returned;
	uint64_t bytes;
} held = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

static _Thread_local unsigned holds_one;

/* A thread that holds an object does not wait, as it might be waiting for itself. */
static bool hold(uint64_t size, struct error *err)
{
	bool ok = true;

	pthread_mutex_lock(&held.lock);
	while (ok && held.bytes && held.bytes + size > machine_memory_ceiling() / HELD_SHARE && !holds_one) {
		clock_wait(&held.returned, &held.lock, 0.1);
		ok = cancel_check(err);
	}
	held.bytes += ok ? size : 0;
	pthread_mutex_unlock(&held.lock);
	holds_one += ok;
	return ok;
}

static void give_back(uint64_t size)
{
	pthread_mutex_lock(&held.lock);
	held.bytes -= size;
	pthread_cond_broadcast(&held.returned);
	pthread_mutex_unlock(&held.lock);
	holds_one -= holds_one > 0;
}

bool object_error(const git_oid *blob, int result, struct error *err)
{
	if (result != GIT_ENOTFOUND)
		return libgit2_error(err);
	error_set(err, "the repository lacks object %s", git_oid_tostr_s(blob));
	return error_hint(err, "a clone made with --filter holds only some files: name the URL it was cloned from");
}

bool module_has_attribute(struct module *module, const char *path, const char *attribute, const char *value)
{
	git_attr_options options = {
		.version = GIT_ATTR_OPTIONS_VERSION,
		.flags = GIT_ATTR_CHECK_INDEX_ONLY | GIT_ATTR_CHECK_NO_SYSTEM | GIT_ATTR_CHECK_INCLUDE_COMMIT,
		.attr_commit_id = module->snapshot->commit,
	};
	const char *found = NULL;

	pthread_mutex_lock(&module->attributes_lock);
	bool has = git_attr_get_ext(&found, module->snapshot->repository, &options, path, attribute) == 0 &&
		   (value ? GIT_ATTR_HAS_VALUE(found) && strcmp(found, value) == 0 : GIT_ATTR_IS_TRUE(found));

	pthread_mutex_unlock(&module->attributes_lock);
	return has;
}

static void point_at(struct blob_reader *reader, const char *data, size_t size)
{
	reader->next = size ? data : "";
	reader->end = reader->next + size;
}

/* Given no blob, libgit2 changes the line endings and leaves `ident` to us. */
static int convert(const struct git_file *file, struct blob_reader *reader)
{
	const struct git_snapshot *snapshot = file->module->snapshot;
	git_filter_options options = {
		.version = GIT_FILTER_OPTIONS_VERSION,
		.flags = GIT_FILTER_NO_SYSTEM_ATTRIBUTES | GIT_FILTER_ATTRIBUTES_FROM_COMMIT,
		.attr_commit_id = snapshot->commit,
	};
	git_filter_list *filters = NULL;

	if (module_has_attribute(file->module, file->path, "ident", NULL)) {
		ident_expand(&reader->stamped, reader->next, reader->end - reader->next, git_oid_tostr_s(&file->blob));
		point_at(reader, reader->stamped.data, reader->stamped.size);
	}
	pthread_mutex_lock(&file->module->attributes_lock);

	int result = git_filter_list_load_ext(&filters, snapshot->repository, NULL, file->path, GIT_FILTER_TO_WORKTREE,
					      &options);

	if (result == 0 && filters) {
		result = git_filter_list_apply_to_buffer(&reader->converted, filters, reader->next,
							 reader->end - reader->next);
		point_at(reader, reader->converted.ptr, reader->converted.size);
	}
	git_filter_list_free(filters);
	pthread_mutex_unlock(&file->module->attributes_lock);
	return result;
}

static ssize_t blob_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct blob_reader *reader = (struct blob_reader *)self;
	size_t count = MIN(size, (size_t)(reader->end - reader->next));

	(void)err;
	memcpy(data, reader->next, count);
	reader->next += count;
	return (ssize_t)count;
}

static void blob_close(struct reader *self)
{
	struct blob_reader *reader = (struct blob_reader *)self;

	git_odb_object_free(reader->object);
	buffer_release(&reader->stamped);
	git_buf_dispose(&reader->converted);
	if (reader->held)
		give_back(reader->held);
	free(reader);
}

/* libgit2 gives a packed object only whole. */
static bool make_room(const struct git_file *file, uint64_t *held_size, struct error *err)
{
	git_object_t type;
	size_t size;
	int result = git_odb_read_header(&size, &type, file->module->snapshot->objects, &file->blob);

	if (result != 0)
		return object_error(&file->blob, result, err);
	*held_size = size < LARGE_OBJECT ? 0 : size;
	if (size <= machine_memory())
		return !*held_size || hold(size, err);
	error_set(err, "a file outside LFS is read whole, and its %s are more than the %s of memory here",
		  text_of_size(size).text, text_of_size(machine_memory()).text);
	return error_hint(err, "leave it out with --exclude, or check the repository out and bake the directory");
}

struct reader *git_file_read(const struct git_file *file, uint64_t offset, uint64_t length, struct error *err)
{
	uint64_t held_size = 0;

	if (!make_room(file, &held_size, err))
		return NULL;

	struct blob_reader *reader = NEW(struct blob_reader);
	int result = git_odb_read(&reader->object, file->module->snapshot->objects, &file->blob);

	reader->held = held_size;
	if (result == 0)
		point_at(reader, git_odb_object_data(reader->object), git_odb_object_size(reader->object));
	if (result == 0 && file->content == CONTENT_CONVERTED)
		result = convert(file, reader);
	if (result != 0) {
		object_error(&file->blob, result, err);
		blob_close(&reader->base);
		return NULL;
	}
	reader->base = (struct reader){ blob_read, blob_close };
	reader->next += MIN(offset, (size_t)(reader->end - reader->next));
	reader->end = reader->next + MIN(length, (size_t)(reader->end - reader->next));
	return &reader->base;
}
