/* The compressions that only libarchive reads for us. */
#include <string.h>

#include "databake/base/endian.h"
#include "databake/base/text.h"
#include "kind.h"
#include "libarchive.h"
#include "stream.h"

static const struct old_codec {
	const char *name, *magic, *ending; /* a short magic counts only with the ending */
	int (*enable)(struct archive *archive);
} old_codecs[] = {
	{ "compress(1)", "\x1f\x9d", "Z", archive_read_support_filter_compress },
	{ "compress(1)", "\x1f\x9d", ".taz", archive_read_support_filter_compress },
	{ "lzip", "LZIP\x01", "", archive_read_support_filter_lzip },
	{ "LZMA", "\x5d", ".lzma", archive_read_support_filter_lzma },
	{ "LZMA", "\x5d", ".tlz", archive_read_support_filter_lzma },
	{ "lz4", "\x02\x21\x4c\x18", "lz4", archive_read_support_filter_lz4 },
};

const struct old_codec *old_codec_of(const char *name, const struct head *head)
{
	AUTO_FREE char *whole = string_copy_n(name, name_without_part(name, &(uint64_t){ 0 }));

	for (const struct old_codec *codec = old_codecs; codec < old_codecs + COUNT_OF(old_codecs); codec++)
		if (head_starts_with(head, codec->magic) && text_ends_with(whole, codec->ending))
			return codec;
	return NULL;
}

struct decoder {
	struct reader reader;
	struct view *view;
	struct libarchive libarchive;
};

static ssize_t decode(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct libarchive *libarchive = &((struct decoder *)reader)->libarchive;
	ssize_t got = archive_read_data(libarchive->archive, data, size);

	if (got >= 0 && !libarchive->view_failed)
		return got;
	libarchive_fail(libarchive, err);
	return -1;
}

static void decoder_close(struct reader *reader)
{
	struct decoder *self = (struct decoder *)reader;

	libarchive_release(&self->libarchive);
	view_close(self->view);
	free(self);
}

struct reader *old_codec_reader(const char *name, const struct head *head, struct reader *input, struct error *err)
{
	const struct old_codec *codec = old_codec_of(name, head);

	/* The size of the dictionary follows the first byte. That of lzip is 512 MiB at most. */
	if (codec->enable == archive_read_support_filter_lzma && head->size > 4 &&
	    !codec_check_window(codec->name, le_get(head->bytes + 1, 4), err))
		return NULL;
	const struct libarchive_format format = { codec->name, archive_read_support_format_raw, "C", 0, codec->enable };
	struct decoder *self = NEW(struct decoder);
	AUTO(reader) *reader = &self->reader;

	*self = (struct decoder){ { decode, decoder_close }, stream_view(input) };
	if (!libarchive_open(&self->libarchive, &format, self->view, 0, SIZE_UNKNOWN, err) ||
	    !libarchive_next(&self->libarchive, err))
		return NULL;
	/* libarchive hands on as it is what it does not recognise. */
	if (archive_filter_count(self->libarchive.archive) > 1)
		return TAKE(reader);
	error_of_kind(err, ERROR_DAMAGED, "the start of the %s data is damaged", codec->name);
	return NULL;
}
