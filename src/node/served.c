/* Serves one of the driver's mounts, from nothing but its description. */
#include <string.h>
#include <sys/stat.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "mounter.h"

#define MANIFEST_LIMIT (16 * MiB)

static bool size_of(int fd, uint64_t *size, struct error *err)
{
	struct stat status;

	if (fstat(fd, &status) != 0)
		return error_errno(err, "read the mount's description");
	*size = (uint64_t)status.st_size;
	return true;
}

static bool open_image(struct served *self, struct error *err)
{
	int fd = self->record.fds[FD_MANIFEST];
	SCOPED(buffer) bytes = { 0 };
	SCOPED(document) manifest = { 0 };
	uint64_t size = 0;

	if (!size_of(fd, &size, err))
		return false;
	AUTO(reader) *reader = reader_of_file(fd, 0, size);

	if (!reader_all(reader, &bytes, MANIFEST_LIMIT, err) ||
	    !document_parse(&manifest, text_field(self->record.body, "media_type"), &bytes, err) ||
	    !(self->image = image_of_document(self->remote.store, &manifest, err)))
		return false;
	/* A mount needs only the layers, and the parsed manifest can take tens of megabytes. */
	json_object_clear(self->image->manifest.json);
	return true;
}

static bool read_content(struct ranged *content, void *data, size_t size, uint64_t offset, struct error *err)
{
	const struct served *self = (struct served *)((char *)content - offsetof(struct served, content));

	return file_read_at(self->record.fds[FD_CONTENT], data, size, offset, err);
}

static bool describe_connection(struct served *self, struct error *err)
{
	const int *fds = self->record.fds;
	const char *hex = text_field(self->record.body, "init");
	size_t size = strlen(hex) / 2;
	bool whole = fds[FD_CONTENT] >= 0;

	if (!text_from_hex(buffer_extend(&self->init, size), size, hex))
		return error_set(err, "the mount's description is damaged");
	self->content.read_at = read_content;
	self->connection = (struct mount_connection){ .device = fds[FD_DEVICE],
						      .channel = fds[FD_CHANNEL],
						      .journal = fds[FD_JOURNAL],
						      .init = self->init.data,
						      .init_size = size,
						      .verified = whole ? &self->content : NULL };
	return !whole || size_of(fds[FD_CONTENT], &self->content.size, err);
}

static bool start_mount(struct served *self, struct mounter *mounter, struct error *err)
{
	const json_t *body = self->record.body;
	const char *prefetch = text_field(body, "prefetch");
	struct mount_options options = { .connection = &self->connection,
					 .digest = self->digest.text,
					 .extra_mode = json_is_true(json_object_get(body, "writable")) ? 0222 : 0,
					 .lazy = true,
					 .prefetch = mounter->options->prefetch ? mounter->options->prefetch - 1 : 0,
					 .domain = self->remote.domain,
					 .report = &self->remote.log.report };

	self->digest = digest_format(&self->remote.reference.digest);
	return (!*prefetch || prefetch_mode_parse(prefetch, &options.prefetch, err)) &&
	       (self->mount = mount_start(mounter->cache, self->image, &options, err));
}

struct served *served_open(struct mounter *mounter, struct message *record, struct error *err)
{
	struct served *self = NEW(struct served);

	self->record = message_take(record);
	if (remote_open(&self->remote, mounter, self->record.body, err) && open_image(self, err) &&
	    describe_connection(self, err) && start_mount(self, mounter, err)) {
		event_say(&self->remote.log, REPORT_NOTICE, "mounted", "serving it %s",
			  self->connection.verified ? "from a whole pull" : "lazily");
		return self;
	}
	error_wrap(err, "%s", text_field(self->record.body, "reference"));
	served_close(self);
	return NULL;
}

void served_update(struct served *served, json_t *body)
{
	struct error err = { 0 };

	json_decref(served->record.body);
	served->record.body = body;
	if (!remote_set_logins(&served->remote, json_object_get(body, "logins"), &err))
		event_error(&served->remote.log, "bad-secret", &err);
}

void served_close(struct served *served)
{
	if (served->mount) {
		mount_close(served->mount);
		event_say(&served->remote.log, REPORT_NOTICE, "unmounted", "the mount has ended");
	}
	if (served->image)
		image_close(served->image);
	remote_release(&served->remote);
	message_release(&served->record);
	buffer_release(&served->init);
	free(served);
}
