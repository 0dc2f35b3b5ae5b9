#include "disguise.h"

#include <string.h>
#include <strings.h>

#include "../common/names.h"
#include "databake/base/text.h"
#include "databake/io/codec.h"

#define BLANKS " \t\r\n\f"
#define GUARDED_SIZE 1024

/* Only a page starts with one of these. */
static const char page_tags[] = " html head body frameset ";
/* A redirect or error notice that lacks the outer tags starts with one of these. */
static const char notice_tags[] = " meta script iframe noscript h1 ";
/* A page may start with one of these, but so may data, such as a table of reviews or a tokenizer's vocabulary. */
static const char other_tags[] = " a b base br center div font form h2 h3 h4 header hr img link main nav p pre section "
				 "span strong style table title ul ";
/* Files that may well start with a tag of HTML. */
static const char markup_extensions[] = ".xml.svg.md.mdx.markdown.rst.sgm.sgml.vue.svelte.jsx.tsx.";

/* Formats that are never an archive or compressed as a whole. Many others, such as .bin, .pkl and .tar, may be. */
static const char plain_extensions[] =
	".csv.tsv.psv.tab.txt.text.log.md.json.jsonl.ndjson.geojson.xml.yaml.yml.html.sql.arff.libsvm.conll.conllu."
	"fa.fasta.fastq.fq.vcf.bed.gff.gtf.pdb.parquet.arrow.feather.orc.avro.npy.h5.hdf5.nc.nii.safetensors.gguf.onnx."
	"sqlite.db.xls.pdf.jpg.jpeg.png.gif.bmp.webp.tif.tiff.dcm.wav.flac.mp3.ogg.mp4.avi.mkv.mov.webm.";

/* A reply may be binary or be cut inside a character, so whatever can be decoded is used. */
static char *text_of(const void *start, size_t size)
{
	struct buffer text = { 0 };
	struct error ignored;

	buffer_add(&text, start, size);
	text_decode_file(&text, &ignored);
	return buffer_take(&text);
}

/* What follows blanks, comments and an XML declaration: "" if the text ends among them. */
static const char *skip_prolog(const char *text, bool *is_xml)
{
	for (;;) {
		const char *end;

		text += strspn(text, BLANKS);
		*is_xml |= text_after(text, "<?xml") != NULL;
		if (text_after(text, BYTE_ORDER_MARK))
			end = text + strlen(BYTE_ORDER_MARK) - 1;
		else if (text_after(text, "<!--"))
			end = strstr(text, "-->") ? strstr(text, "-->") + 2 : NULL;
		else if (text_after(text, "<?"))
			end = strchr(text, '>');
		else
			return text;
		if (!end)
			return "";
		text = end + 1;
	}
}

/*
 * Whether a whole page follows other output, such as a PHP warning. A page in a quoted CSV cell or JSON string is data.
 */
static bool page_follows(const char *text)
{
	bool quoted = false, at_boundary = true;

	for (const char *c = text; *c; c++) {
		if (!strncasecmp(c, "<!doctype html", 14))
			return at_boundary && !quoted;
		/* A vocabulary may list <html> as a token, with a number after it. */
		if (!strncasecmp(c, "<html", 5)) {
			const char *end = strchr(c, '>');

			return at_boundary && !quoted && end && end[1 + strspn(end + 1, BLANKS)] == '<';
		}
		quoted ^= *c == '"';
		if (*c != ' ')
			at_boundary = strchr(">\r\n", *c);
	}
	return false;
}

enum page_verdict disguise_judge_page(const void *start, size_t size, bool says_html, const char *name)
{
	AUTO_FREE char *text = text_of(start, size);
	bool is_xml = false;
	const char *first = skip_prolog(text, &is_xml), *word = first + 1;

	if (!*first)
		return memchr(start, 0, size) && !*text ? PAGE_NO : PAGE_UNDECIDED;
	if (*first != '<')
		return says_html && page_follows(first) ? PAGE_YES : PAGE_NO;
	if (!strncasecmp(word, "!doctype", 8))
		word += 8 + strspn(word + 8, BLANKS);
	size_t length = strcspn(word, BLANKS "/>");
	AUTO_FREE char *tag = string_format(" %.*s ", (int)length, word);

	if (!word[length])
		return PAGE_UNDECIDED;
	if (strcasestr(page_tags, tag))
		return PAGE_YES;
	if (is_xml || name_has_extension(name, markup_extensions))
		return PAGE_NO;
	/* Scripts label any download text/html, so the label counts only together with a tag. */
	if (!strcasestr(notice_tags, tag) && !strcasestr(other_tags, tag))
		return says_html && page_follows(first) ? PAGE_YES : PAGE_NO;
	if (says_html || page_follows(first))
		return PAGE_YES;
	/* A row of a table goes on after its tags. */
	bool is_all_markup = first[strcspn(first, "\r\n") - 1] == '>' || text_ends_with(text_trim(text), ">");

	return strcasestr(notice_tags, tag) && is_all_markup ? PAGE_YES : PAGE_UNDECIDED;
}

bool disguise_refuse_page(const char *name, struct error *err)
{
	error_set(err, "the server sent an HTML page in place of %s", name);
	return error_hint(err,
			  "open the URL in a browser: it may ask you to sign in or consent, or not be the download "
			  "link; to bake web pages themselves, add --allow-html");
}

struct guard {
	struct reader reader;
	struct reader *content;
	const char *name;
	bool says_html, judged;
	size_t size;
	char start[GUARDED_SIZE];
};

static ssize_t guard_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct guard *guard = (struct guard *)self;
	ssize_t got = reader_read(guard->content, data, size, err);

	if (got < 0 || guard->judged)
		return got;
	size_t taken = MIN((size_t)got, GUARDED_SIZE - guard->size);

	memcpy(guard->start + guard->size, data, taken);
	guard->size += taken;
	guard->judged = !got || guard->size == GUARDED_SIZE;
	if (!guard->judged || disguise_judge_page(guard->start, guard->size, guard->says_html, guard->name) != PAGE_YES)
		return got;
	disguise_refuse_page(guard->name, err);
	return -1;
}

static void guard_close(struct reader *self)
{
	reader_close(((struct guard *)self)->content);
	free(self);
}

struct reader *disguise_guard(struct reader *content, bool says_html, const char *name)
{
	struct guard *guard = NEW(struct guard);

	*guard = (struct guard){ { guard_read, guard_close }, content, name, says_html };
	return &guard->reader;
}

static const char *wrapper_ending(const char *start, size_t size)
{
	static const char *const endings[] = { [CODEC_GZIP] = ".gz",
					       [CODEC_ZSTD] = ".zst",
					       [CODEC_XZ] = ".xz",
					       [CODEC_BZIP2] = ".bz2",
					       [CODEC_LZ4] = ".lz4" };
	static const struct {
		size_t offset;
		const char *magic, *ending;
	} archives[] = {
		{ 0, "PK\3\4", ".zip" },
		{ 0, "7z\xbc\xaf\x27\x1c", ".7z" },
		{ 0, "Rar!\x1a\x07", ".rar" },
		{ 257, "ustar", ".tar" },
	};

	for (size_t i = 0; i < COUNT_OF(archives); i++) {
		size_t offset = archives[i].offset, length = strlen(archives[i].magic);

		/* A text may have "mustard" at that place, but no NUL before it. */
		if (size >= offset + length && !memcmp(start + offset, archives[i].magic, length) &&
		    (!offset || !start[offset - 1]))
			return archives[i].ending;
	}
	return endings[codec_of((const uint8_t *)start, size)];
}

const char *disguise_missing_ending(const void *start, size_t size, const char *name, const char *served_name)
{
	const char *ending = wrapper_ending(start, size);
	AUTO_FREE char *extension = ending ? string_format("%s.", ending) : NULL;

	if (!ending || name_has_extension(name, extension))
		return NULL;
	if (name_has_extension(name, plain_extensions))
		return ending;
	/* No compressed stream or tar is a zip, nor the other way round. */
	if (name_has_extension(name, strcmp(ending, ".zip") ? ".zip.npz.xlsx." : ".gz.tgz.zst.xz.bz2.lz4.tar."))
		return ending;
	const char *slash = strrchr(name, '/'),
		   *added = served_name ? text_after(served_name, slash ? slash + 1 : name) : NULL;

	return added && !strcasecmp(added, ending) ? ending : NULL;
}
