/* Finds out what an archive is and how it can be reached, and hands it to the reader of its format. */
#include "walk.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/tree/path.h"
#include "stream.h"
#include "zip.h"

/* A server may compress a .tar.gz once more. */
#define CODEC_LAYER_LIMIT 4

struct unpacker *unpacker_open(const struct source_options *options, const struct source_context *context,
			       struct prefetch *prefetch, struct error *err)
{
	AUTO(charset) *known = options->charset ? charset_open(options->charset, err) : NULL;

	if (options->charset && !known)
		return NULL;
	struct unpacker *unpacker = NEW(struct unpacker);
	unpacker->options = options;
	unpacker->context = context;
	unpacker->prefetch = prefetch;
	unpacker->cursors = cursor_pool_open(2 * context->jobs + 4);
	pthread_mutex_init(&unpacker->lock, NULL);
	return unpacker;
}

void unpacker_close(struct unpacker *unpacker)
{
	if (!unpacker)
		return;
	struct report *report = unpacker->context->report;
	uint64_t clutter = unpacker->clutter, special = unpacker->special_files;

	if (clutter)
		report_notice(report, "left out %s file%s of macOS clutter (__MACOSX, ._*)",
			      text_of_count(clutter).text, text_plural(clutter));
	if (special > SPECIAL_FILES_NAMED)
		report_warning(report, "skipped %s devices, FIFOs and sockets in all", text_of_count(special).text);
	for (size_t i = 0; i < unpacker->retained.count; i++)
		volume_close(&unpacker->retained.items[i]->source);
	free(unpacker->retained.items);
	cursor_pool_close(unpacker->cursors);
	pthread_mutex_destroy(&unpacker->lock);
	free(unpacker);
}

static bool walk_spooled(struct walk *walk, struct reader *input, enum kind kind, struct error *err)
{
	SCOPED(spooled) spooled = { 0 };
	struct entry *copy = &spooled.entry;

	if (!stream_spool(&spooled, input, walk->unpacker->context->scratch, err))
		return false;
	struct volume *volume = volume_open(walk->unpacker->cursors, &copy, 1, walk->label);
	bool ok = kind == KIND_ZIP ? zip_walk(walk, volume, false, err) : one_pass_walk(walk, volume, kind, err);
	volume_close(&volume->source);
	return ok;
}

static bool walk_lone_file(struct walk *walk, struct reader *content, struct error *err)
{
	AUTO_FREE char *stem = archive_stem(path_name(walk->name));
	struct member member = { .entry = { .origin = *walk->dir ? walk->dir : stem, .size = SIZE_UNKNOWN },
				 .content = content };

	return walk_visit(walk, &member, err) && reader_drain(content, err);
}

/* For what --extract has met, and *err says that we do not read. */
static bool keep_as_file(struct walk *walk, struct reader *content, struct error *err)
{
	const struct member member = { .entry = { .origin = walk->name, .size = SIZE_UNKNOWN }, .content = content };

	report_notice(walk->unpacker->context->report, "kept %s as a file: %s", walk->label, err->message);
	return walk_visit(walk, &member, err) && reader_drain(content, err);
}

/* `name` has lost the endings of the `layers` compressions that are already undone. */
static bool walk_decoded(struct walk *walk, struct reader *input, char *name, unsigned layers, struct error *err)
{
	struct peeked peeked;

	if (!stream_peek(&peeked, input, err))
		return false;
	const struct head *head = &peeked.head;
	enum kind kind = kind_of(name, head);

	if (kind == KIND_TAR) {
		AUTO(view) *view = stream_view(&peeked.reader);

		return tar_walk(walk, view, NULL, err);
	}
	if (kind == KIND_ZIP || kind >= KIND_7Z)
		return walk_spooled(walk, &peeked.reader, kind, err);
	if (kind == KIND_COMPRESSED) {
		if (layers == CODEC_LAYER_LIMIT)
			return error_set(err, "it is compressed more than %d times over", CODEC_LAYER_LIMIT);
		enum codec codec = codec_of(head->bytes, head->size);
		AUTO(reader) *decoded =
			codec ? codec_reader(codec, &peeked.reader) : old_codec_reader(name, head, &peeked.reader, err);

		name_drop_codec(name);
		return decoded && walk_decoded(walk, decoded, name, layers + 1, err);
	}
	/* A pipe has no name to give to a lone file. */
	if (kind == KIND_PLAIN && layers && (walk->is_inner || !walk->outermost->once))
		return walk_lone_file(walk, &peeked.reader, err);
	kind_refuse(head, err);
	return kind == KIND_FOREIGN && *walk->dir && !layers && !name[name_without_part(name, &(uint64_t){ 0 })] &&
	       keep_as_file(walk, &peeked.reader, err);
}

bool walk_stream(struct walk *walk, struct reader *input, struct error *err)
{
	AUTO_FREE char *name = string_copy(walk->name);

	return walk_decoded(walk, input, name, 0, err);
}

static struct reader *open_stream(struct walk *walk, struct entry *const *parts, size_t count)
{
	return stream_of_parts(walk->unpacker->prefetch, parts, count,
			       walk->is_inner ? NULL : &walk->outermost->consumed, walk->outermost->progress);
}

static bool walk_in_order(struct walk *walk, struct entry *const *parts, size_t count, struct error *err)
{
	AUTO(reader) *input = open_stream(walk, parts, count);

	return walk_stream(walk, input, err);
}

static bool is_seekable(const struct entry *part)
{
	struct source *source = part->source;

	return !source->once && part->size != SIZE_UNKNOWN && (!source->seekable || source->seekable(source, part));
}

static bool walk_volume(struct walk *walk, struct volume *volume, struct entry *const *parts, struct error *err)
{
	struct head head = { .size = MIN(volume->size, sizeof(head.bytes)) };
	bool hashed = false;

	if (!volume_read_at(volume, head.bytes, head.size, 0, err))
		return false;
	enum kind kind = kind_of(walk->name, &head);
	if (kind != KIND_TAR && kind != KIND_ZIP && kind < KIND_7Z)
		return walk_in_order(walk, parts, volume->part_count, err);

	/* A checksum of the whole takes a pass over the whole. A tar is listed in that same pass. */
	for (size_t i = 0; i < volume->part_count; i++)
		hashed |= parts[i]->sha256 || (kind == KIND_TAR && parts[i]->source->ops == &zip_member_ops);
	AUTO(reader) *whole = hashed ? open_stream(walk, parts, volume->part_count) : NULL;
	if (kind == KIND_TAR) {
		AUTO(view) *view = whole ? stream_view(whole) : volume_view(volume);

		return tar_walk(walk, view, volume, err);
	}
	if (whole && !reader_drain(whole, err))
		return false;
	return kind == KIND_ZIP ? zip_walk(walk, volume, true, err) : one_pass_walk(walk, volume, kind, err);
}

bool walk_parts(struct walk *walk, struct entry *const *parts, size_t count, struct error *err)
{
	struct unpacker *unpacker = walk->unpacker;

	for (size_t i = 0; i < count; i++)
		if (!is_seekable(parts[i]))
			return walk_in_order(walk, parts, count, err);
	struct volume *volume = volume_open(unpacker->cursors, parts, count, walk->label);
	bool ok = walk_volume(walk, volume, parts, err);

	if (!volume->retained) {
		volume_close(&volume->source);
		return ok;
	}
	pthread_mutex_lock(&unpacker->lock);
	LIST_PUSH(&unpacker->retained, volume);
	pthread_mutex_unlock(&unpacker->lock);
	return ok;
}

static void measure(struct outermost *outermost, struct entry *const *parts, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		bool sized = outermost->size != SIZE_UNKNOWN && parts[i]->size != SIZE_UNKNOWN;

		outermost->size = sized ? outermost->size + parts[i]->size : SIZE_UNKNOWN;
		outermost->once |= parts[i]->source->once;
	}
}

static void hint_at_damage(const char *name, struct error *err)
{
	uint64_t number;

	if (err->kind != ERROR_DAMAGED || *err->hint)
		return;
	if (name[name_without_part(name, &number)])
		error_hint(err, "name every part of the split archive, and check that each is complete");
	else
		error_hint(err, "download or make the archive again");
}

/* Whether the message names the archive already, as the file that was read or as the one that holds a member. */
static bool is_named_in(const char *message, const char *label)
{
	AUTO_FREE char *subject = string_format("read %s: ", label), *home = string_format(" in %s", label);
	const char *found = strstr(message, home);

	return strstr(message, subject) == message || (found && strchr(":, ", found[strlen(home)]));
}

bool archive_walk(struct unpacker *unpacker, const struct archive_input *input, member_visitor *visit, void *context,
		  struct error *err)
{
	const char *charset_name = unpacker->options->charset;
	AUTO(charset) *charset = charset_name ? charset_open(charset_name, err) : NULL;
	AUTO_FREE struct entry **parts = memory_zeroed(input->part_count, sizeof(*parts));
	struct outermost outermost = {
		.visit = visit, .context = context, .charset = charset, .progress = input->progress
	};

	if (charset_name && !charset)
		return false;
	memcpy(parts, input->parts, input->part_count * sizeof(*parts));
	name_sort_parts(parts, input->part_count);
	measure(&outermost, parts, input->part_count);

	AUTO_FREE char *label = source_describe(parts[0]);
	struct walk walk = { .unpacker = unpacker,
			     .outermost = &outermost,
			     .name = parts[0]->origin,
			     .label = label,
			     .dir = input->dir,
			     .nested = input->nested };
	if (walk_parts(&walk, parts, input->part_count, err)) {
		REPORT_ADD(input->progress, total_bytes, outermost.consumed - outermost.size);
		return true;
	}
	hint_at_damage(walk.name, err);
	return is_named_in(err->message, label) ? false : error_wrap(err, "unpack %s", label);
}
