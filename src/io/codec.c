#include "databake/io/codec.h"

#define ZLIB_CONST
#include <bzlib.h>
#include <lz4frame.h>
#include <lzma.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/io/machine.h"

#define INPUT_SIZE (64 * KiB)
#define STEP_LIMIT (4 * MiB)
#define WINDOW_LOG_LIMIT 31 /* what `zstd --long=31` needs */
#define WINDOW_LIMIT (1ULL << WINDOW_LOG_LIMIT)
#define DEFAULT_RECORD (10 * KiB)
#define TAPE_RECORD (63 * KiB)
#define RECORD_LIMIT (8 * MiB)

/* A step is told what it may use, and leaves here what it did use. */
struct step {
	uint8_t *in, *out;
	size_t in_size, out_size;
	bool ended;
	bool window_too_large; /* the cause of its fault */
};

union state {
	z_stream zlib;
	ZSTD_DCtx *zstd;
	lzma_stream xz;
	bz_stream bzip2;
	LZ4F_dctx *lz4;
};

struct codec_ops {
	const char *name;
	bool (*begin)(union state *state);
	const char *(*step)(union state *state, struct step *step); /* returns the fault, or NULL */
	void (*end)(union state *state);
};

static bool gzip_begin(union state *state)
{
	return inflateInit2(&state->zlib, 16 + MAX_WBITS) == Z_OK;
}

static bool deflate_begin(union state *state)
{
	return inflateInit2(&state->zlib, -MAX_WBITS) == Z_OK;
}

static bool zlib_begin(union state *state)
{
	return inflateInit2(&state->zlib, MAX_WBITS) == Z_OK;
}

static const char *zlib_step(union state *state, struct step *step)
{
	z_stream *stream = &state->zlib;

	stream->next_in = step->in;
	stream->avail_in = step->in_size;
	stream->next_out = step->out;
	stream->avail_out = step->out_size;
	int status = inflate(stream, Z_NO_FLUSH);
	step->in_size -= stream->avail_in;
	step->out_size -= stream->avail_out;
	step->ended = status == Z_STREAM_END;
	if (status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR)
		return NULL;
	return stream->msg ? stream->msg : zError(status);
}

static void zlib_end(union state *state)
{
	inflateEnd(&state->zlib);
}

static bool zstd_begin(union state *state)
{
	state->zstd = ZSTD_createDCtx();
	if (state->zstd)
		ZSTD_DCtx_setParameter(state->zstd, ZSTD_d_windowLogMax, WINDOW_LOG_LIMIT);
	return state->zstd;
}

static const char *zstd_step(union state *state, struct step *step)
{
	ZSTD_inBuffer in = { step->in, step->in_size, 0 };
	ZSTD_outBuffer out = { step->out, step->out_size, 0 };
	size_t status = ZSTD_decompressStream(state->zstd, &out, &in);

	step->in_size = in.pos;
	step->out_size = out.pos;
	step->ended = status == 0;
	step->window_too_large = ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge;
	return ZSTD_isError(status) ? ZSTD_getErrorName(status) : NULL;
}

static void zstd_end(union state *state)
{
	ZSTD_freeDCtx(state->zstd);
}

static bool xz_begin(union state *state)
{
	return lzma_stream_decoder(&state->xz, WINDOW_LIMIT, LZMA_TELL_UNSUPPORTED_CHECK) == LZMA_OK;
}

static const char *xz_step(union state *state, struct step *step)
{
	lzma_stream *stream = &state->xz;

	stream->next_in = step->in;
	stream->avail_in = step->in_size;
	stream->next_out = step->out;
	stream->avail_out = step->out_size;
	lzma_ret status = lzma_code(stream, LZMA_RUN);
	step->in_size -= stream->avail_in;
	step->out_size -= stream->avail_out;
	step->ended = status == LZMA_STREAM_END;
	step->window_too_large = status == LZMA_MEMLIMIT_ERROR;
	if (status == LZMA_OK || status == LZMA_STREAM_END || status == LZMA_BUF_ERROR)
		return NULL;
	return "bad data or checksum";
}

static void xz_end(union state *state)
{
	lzma_end(&state->xz);
}

static bool bzip2_begin(union state *state)
{
	return BZ2_bzDecompressInit(&state->bzip2, 0, 0) == BZ_OK;
}

static const char *bzip2_step(union state *state, struct step *step)
{
	bz_stream *stream = &state->bzip2;

	stream->next_in = (char *)step->in;
	stream->avail_in = step->in_size;
	stream->next_out = (char *)step->out;
	stream->avail_out = step->out_size;
	int status = BZ2_bzDecompress(stream);
	step->in_size -= stream->avail_in;
	step->out_size -= stream->avail_out;
	step->ended = status == BZ_STREAM_END;
	return status == BZ_OK || status == BZ_STREAM_END ? NULL : "bad data or checksum";
}

static void bzip2_end(union state *state)
{
	BZ2_bzDecompressEnd(&state->bzip2);
}

static bool lz4_begin(union state *state)
{
	return !LZ4F_isError(LZ4F_createDecompressionContext(&state->lz4, LZ4F_VERSION));
}

static const char *lz4_step(union state *state, struct step *step)
{
	size_t status = LZ4F_decompress(state->lz4, step->out, &step->out_size, step->in, &step->in_size, NULL);

	step->ended = status == 0;
	return LZ4F_isError(status) ? LZ4F_getErrorName(status) : NULL;
}

static void lz4_end(union state *state)
{
	LZ4F_freeDecompressionContext(state->lz4);
}

static const struct codec_ops codecs[] = {
	[CODEC_GZIP] = { "gzip", gzip_begin, zlib_step, zlib_end },
	[CODEC_ZSTD] = { "zstd", zstd_begin, zstd_step, zstd_end },
	[CODEC_XZ] = { "xz", xz_begin, xz_step, xz_end },
	[CODEC_BZIP2] = { "bzip2", bzip2_begin, bzip2_step, bzip2_end },
	[CODEC_LZ4] = { "lz4", lz4_begin, lz4_step, lz4_end },
	[CODEC_DEFLATE] = { "deflate", deflate_begin, zlib_step, zlib_end },
	[CODEC_ZLIB] = { "zlib", zlib_begin, zlib_step, zlib_end },
};

enum codec codec_of(const uint8_t *head, size_t size)
{
	if (size >= 4 && !memcmp(head, "\x1f\x8b\x08", 3) && head[3] < 0x20)
		return CODEC_GZIP;
	if (size >= 4 && !memcmp(head, "\x28\xb5\x2f\xfd", 4))
		return CODEC_ZSTD;
	/* pzstd starts with a skippable frame of four bytes. */
	if (size >= 8 && !memcmp(head, "\x50\x2a\x4d\x18\x04\0\0\0", 8))
		return CODEC_ZSTD;
	if (size >= 6 && !memcmp(head, "\3757zXZ\0", 6))
		return CODEC_XZ;
	if (size >= 10 && !memcmp(head, "BZh", 3) &&
	    (!memcmp(head + 4, "1AY&SY", 6) || !memcmp(head + 4, "\x17\x72\x45\x38\x50\x90", 6)))
		return CODEC_BZIP2;
	if (size >= 4 && !memcmp(head, "\x04\x22\x4d\x18", 4))
		return CODEC_LZ4;
	return CODEC_NONE;
}

bool codec_is_padding(uint64_t zeros, uint64_t size)
{
	/* The largest power of two that divides it. */
	uint64_t record = MIN(size & -size, RECORD_LIMIT);

	return zeros < MAX(record, DEFAULT_RECORD) || (zeros < TAPE_RECORD && size % TAPE_RECORD == 0);
}

struct decoder {
	struct reader reader;
	struct reader *input;
	const struct codec_ops *ops;
	union state state;
	bool begun, in_stream, input_ended;
	bool after_stream; /* one has ended, and nothing has come of what follows it */
	uint8_t *buffer;
	size_t used, filled;
	uint64_t passed; /* before the buffer */
	uint64_t start;  /* of what followed the last padding */
};

static bool refill(struct decoder *decoder, struct error *err)
{
	if (decoder->used < decoder->filled || decoder->input_ended)
		return true;
	if (!cancel_check(err))
		return false;
	ssize_t got = reader_read(decoder->input, decoder->buffer, INPUT_SIZE, err);
	decoder->passed += decoder->filled;
	decoder->used = 0;
	decoder->filled = MAX(got, 0);
	decoder->input_ended = got == 0;
	return got >= 0;
}

/* Starts the first stream, or the next if there is one. Zeros may pad a stream; anything else has to decode. */
static bool next_stream(struct decoder *decoder, struct error *err)
{
	uint64_t zeros = 0;

	for (;; decoder->used++, zeros++) {
		if (!refill(decoder, err))
			return false;
		if (!decoder->begun || decoder->input_ended || decoder->buffer[decoder->used])
			break;
	}
	if (!codec_is_padding(zeros, decoder->passed + decoder->used - decoder->start))
		return error_of_kind(err, ERROR_DAMAGED,
				     "the %s data gives way to %s of zeros, as an unfinished download does",
				     decoder->ops->name, text_of_size(zeros).text);
	if (decoder->begun && decoder->input_ended)
		return true;
	if (zeros)
		decoder->start = decoder->passed + decoder->used;
	if (decoder->begun)
		decoder->ops->end(&decoder->state);
	memset(&decoder->state, 0, sizeof(decoder->state));
	decoder->begun = decoder->in_stream = decoder->ops->begin(&decoder->state);
	return decoder->begun || error_set(err, "no memory to decompress %s", decoder->ops->name);
}

static ssize_t fail(const struct decoder *decoder, const char *fault, struct error *err)
{
	const char *name = decoder->ops->name;

	error_of_kind(err, ERROR_DAMAGED, "the %s data is damaged%s (%s)", name,
		      decoder->after_stream ? ", or other bytes follow it" : "", fault);
	if (decoder->after_stream)
		error_hint(err, "if those bytes do not matter, decompress it with `%s -d` first", name);
	return -1;
}

static ssize_t refuse_window(const char *format, uint64_t limit, struct error *err)
{
	error_of_kind(err, ERROR_DAMAGED, "the %s data asks for more than the limit of %s of memory", format,
		      text_of_size(limit).text);
	error_hint(err, "compress it again with a smaller window or dictionary");
	return -1;
}

bool codec_check_window(const char *format, uint64_t size, struct error *err)
{
	uint64_t limit = MIN(WINDOW_LIMIT, machine_memory_ceiling());

	if (size > limit)
		refuse_window(format, limit, err);
	return size <= limit;
}

static ssize_t decoder_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct decoder *decoder = (struct decoder *)self;

	for (;;) {
		if (!(decoder->in_stream ? refill(decoder, err) : next_stream(decoder, err)))
			return -1;
		if (!decoder->in_stream)
			return 0;
		struct step step = { .in = decoder->buffer + decoder->used,
				     .in_size = decoder->filled - decoder->used,
				     .out = data,
				     .out_size = MIN(size, STEP_LIMIT) };
		const char *fault = decoder->ops->step(&decoder->state, &step);
		if (fault)
			return step.window_too_large ? refuse_window(decoder->ops->name, WINDOW_LIMIT, err)
						     : fail(decoder, fault, err);
		decoder->used += step.in_size;
		decoder->in_stream = !step.ended;
		decoder->after_stream = step.ended || (decoder->after_stream && !step.out_size);
		if (step.out_size)
			return (ssize_t)step.out_size;
		if (decoder->input_ended && !step.ended) {
			error_of_kind(err, ERROR_DAMAGED, "the %s data is cut short", decoder->ops->name);
			return -1;
		}
	}
}

static void decoder_close(struct reader *self)
{
	struct decoder *decoder = (struct decoder *)self;

	if (decoder->begun)
		decoder->ops->end(&decoder->state);
	reader_close(decoder->input);
	free(decoder->buffer);
	free(decoder);
}

struct reader *codec_reader(enum codec codec, struct reader *input)
{
	struct decoder *decoder = NEW(struct decoder);

	decoder->reader = (struct reader){ decoder_read, decoder_close };
	decoder->input = input;
	decoder->ops = &codecs[codec];
	decoder->buffer = memory_resize(NULL, INPUT_SIZE, 1);
	return &decoder->reader;
}
