/*
 * With --file alone, spooled content is in no store, and cannot be read again once it is packed. Its entry then keeps
 * its number in the packer as `locator`, for hard links, and its hash, for conflicts.
 */
#include "file_output.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "content.h"
#include "databake/io/file.h"
#include "layer_source.h"

struct file_output {
	const struct settings *settings;
	const struct resources *resources;
	const char *path;
	struct draft draft;
	struct compressor *compressor;
	struct packer *packer;
	uint32_t next_file;
	struct arena hashes;
};

struct file_output *file_output_open(const struct settings *settings, const struct resources *resources,
				     struct strings *own_paths, struct error *err)
{
	const char *path = settings->options->file;
	AUTO_FREE char *copy = string_copy(path);
	const char *dir = dirname(copy);
	struct file_output *file;
	struct draft draft;
	struct stat status;

	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
		error_set(err, "--file %s exists, and is not a file", path);
		return NULL;
	}
	if (!draft_open(&draft, dir, 0666, err))
		return NULL;
	file = NEW(struct file_output);
	*file = (struct file_output){ settings, resources, path, draft,
				      compressor_open(settings->file_format.packing) };
	file->packer =
		settings->file_format.packer(&(struct pack_options){ draft.fd, file->compressor, resources->workers });
	strings_add(own_paths, path);
	if (draft.temporary)
		strings_add(own_paths, draft.temporary);
	return file;
}

static bool wrap_if_full(const struct file_output *file, struct error *err)
{
	return err->errnum == ENOSPC || err->errnum == EDQUOT || err->errnum == EFBIG
		       ? error_wrap(err, "%s", file->path)
		       : false;
}

static bool add_member(struct file_output *file, struct content *content, size_t index, struct error *err)
{
	struct layer *layer = content->layer;
	struct entry *member = layer->members.items[index];
	bool will_be_consumed =
		!file->settings->has_targets && layer->spool && member->size && layer_source_owns(layer, member);
	struct digest *digest;
	struct sha256 hash;
	bool ok;

	layer->files[index] = layer_source_is_consumed(member) ? (uint32_t)member->locator : content->next_file;
	if (layer_source_is_consumed(member))
		return true;
	sha256_begin(&hash);
	content->hash = will_be_consumed ? &hash : NULL;
	ok = content_pack(content, member, err);
	content->hash = NULL;
	if (ok && will_be_consumed) {
		digest = arena_alloc(&file->hashes, sizeof(*digest));
		*digest = sha256_end(&hash);
		member->sha256 = digest;
		member->locator = layer->files[index];
	}
	return ok;
}

bool file_output_add(struct file_output *file, struct layer *layer, struct error *err)
{
	SCOPED(content)
	content = { file->resources, layer, file->packer, file->next_file,
		    .samples = file->settings->file_format.packing.kind == COMPRESSION_NONE };

	layer->files = memory_zeroed(layer->members.count, sizeof(*layer->files));
	content_rewind(&content);
	for (size_t i = 0; i < layer->members.count; i++)
		if (!add_member(file, &content, i, err))
			return wrap_if_full(file, err);
	file->next_file = content.next_file;
	return true;
}

bool file_output_finish(struct file_output *file, const struct stack *stack, uint64_t *size, struct error *err)
{
	SCOPED(entries) members = { 0 };
	AUTO_FREE uint32_t *files = memory_zeroed(stack->visible.count, sizeof(*files));
	struct packed packed;

	for (size_t i = 0; i < stack->layers.count; i++) {
		const struct layer *layer = stack->layers.items[i];

		for (size_t j = 0; j < layer->members.count; j++) {
			if (!layer->members.items[j]->shadowed) {
				files[members.count] = layer->files[j];
				LIST_PUSH(&members, layer->members.items[j]);
			}
		}
	}
	if (!file->packer->finish(file->packer, members.items, files, members.count, &packed, err))
		return wrap_if_full(file, err);
	*size = packed.size;
	/* A network filesystem may report a full disk only now. */
	if (fsync(file->draft.fd) < 0 && errno != EINVAL)
		return error_errno(err, "write %s", file->path);
	return draft_publish(&file->draft, file->path, err);
}

void file_output_close(struct file_output *file)
{
	if (!file)
		return;
	packer_close(file->packer);
	compressor_close(file->compressor);
	draft_release(&file->draft);
	arena_release(&file->hashes);
	free(file);
}
