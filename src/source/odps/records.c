#include "records.h"

#include <inttypes.h>
#include <string.h>

#include "../common/crc.h"
#include "cell.h"
#include "databake/base/endian.h"
#include "wire.h"

#define FIELD_END_OF_METRICS 33554176
#define FIELD_END_OF_ROW 33553408
#define FIELD_ROW_COUNT 33554430
#define FIELD_STREAM_CRC 33554431
#define DAY_LIMIT (INT64_C(1) << 48)

struct records {
	const struct rendering *rendering;
	uint64_t rows, done;
	uint32_t stream_crc; /* over the rows' own */

	/* The row that is being read. */
	struct buffer *out;
	size_t start;
	const struct type *column, *not_utf8;
	struct error *err;

	struct wire wire;
};

/* A plain value is a cell of CSV. Any other is JSON. */
static bool add_value(struct records *records, const struct type *type, bool plain);

static bool within_limit(const struct records *records)
{
	if (records->out->size - records->start <= ROW_LIMIT)
		return true;
	error_set(records->err, "a row takes more than 256 MiB as text");
	return error_hint(records->err, "leave out its largest column with --columns");
}

static bool read_long(struct records *records, int64_t *value, size_t summed_size)
{
	if (!wire_zigzag(&records->wire, value, records->err))
		return false;
	wire_sum(&records->wire, (uint64_t)*value, summed_size);
	return true;
}

static bool add_boolean(struct records *records)
{
	bool value;

	if (!wire_flag(&records->wire, &value, records->err))
		return false;
	wire_sum(&records->wire, value, 1);
	buffer_add_string(records->out, value ? "true" : "false");
	return true;
}

static bool add_real(struct records *records, bool single)
{
	size_t size = single ? sizeof(float) : sizeof(double);
	const uint8_t *bytes = wire_bytes(&records->wire, size, records->err);
	union {
		uint64_t bits;
		double value;
	} wide = { bytes ? le_get(bytes, size) : 0 };
	union {
		uint32_t bits;
		float value;
	} narrow = { (uint32_t)wide.bits };

	cell_add_real(records->out, single ? narrow.value : wide.value, single);
	return bytes != NULL;
}

static bool add_string(struct records *records, bool is_binary, bool plain)
{
	uint64_t size;
	const char *bytes = wire_varint(&records->wire, &size, records->err)
				    ? wire_bytes(&records->wire, size, records->err)
				    : NULL;

	if (!bytes)
		return false;
	/* Until the row's checksum is in, bad text may be damage on the way. */
	if (is_binary)
		cell_add_base64(records->out, bytes, size);
	else if (!(plain ? cell_add_csv_text : cell_add_json_text)(records->out, bytes, size))
		records->not_utf8 = records->column;
	return true;
}

static bool add_counted(struct records *records, enum type_kind kind)
{
	int64_t value;
	uint32_t milliseconds;

	if (!read_long(records, &value, sizeof(value)))
		return false;
	if (kind == TYPE_INTEGER) {
		cell_add_integer(records->out, value);
	} else if (kind == TYPE_DATETIME) {
		value = divide_down(value, 1000, &milliseconds);
		cell_add_time(records->out, value, milliseconds, 3, true);
	} else if (value > -DAY_LIMIT && value < DAY_LIMIT) {
		cell_add_date(records->out, value);
	} else {
		return wire_malformed("a date is out of range", records->err);
	}
	return true;
}

static bool add_nanosecond_time(struct records *records, enum type_kind kind)
{
	int64_t seconds, more;
	uint32_t nanoseconds;

	if (!read_long(records, &seconds, sizeof(int64_t)) || !read_long(records, &more, sizeof(int32_t)))
		return false;
	if (more != (int32_t)more ||
	    __builtin_add_overflow(seconds, divide_down(more, NANOSECONDS, &nanoseconds), &seconds))
		return wire_malformed("a time is out of range", records->err);
	if (kind == TYPE_INTERVAL)
		cell_add_interval(records->out, seconds, nanoseconds);
	else
		cell_add_time(records->out, seconds, nanoseconds, 9, kind == TYPE_TIMESTAMP);
	return true;
}

static bool add_nullable(struct records *records, const struct type *type)
{
	bool is_null;

	if (!wire_flag(&records->wire, &is_null, records->err))
		return false;
	if (is_null)
		buffer_add_string(records->out, "null");
	return is_null ? within_limit(records) : add_value(records, type, false);
}

static bool add_list(struct records *records, const struct type *type)
{
	uint64_t count;

	if (!wire_varint(&records->wire, &count, records->err))
		return false;
	buffer_add_char(records->out, '[');
	for (uint64_t i = 0; i < count; i++) {
		if (i)
			buffer_add_char(records->out, ',');
		if (!(type->kind == TYPE_VECTOR ? add_value(records, type->inner, false)
						: add_nullable(records, type->inner)))
			return false;
	}
	buffer_add_char(records->out, ']');
	return true;
}

/* Moves what was written from `start` on into `taken`. */
static void take_back(struct records *records, size_t start, struct buffer *taken)
{
	buffer_add(taken, records->out->data + start, records->out->size - start);
	buffer_truncate(records->out, start);
}

/* All keys come before the values, so they wait as lines: no JSON that we write holds a line feed. */
static bool add_map(struct records *records, const struct type *type)
{
	struct buffer *out = records->out;
	size_t start = out->size;
	uint64_t count, value_count;
	SCOPED(buffer) keys = { 0 };

	buffer_reserve(out, 1);
	if (!wire_varint(&records->wire, &count, records->err))
		return false;
	for (uint64_t i = 0; i < count; i++) {
		if (!add_nullable(records, type->inner))
			return false;
		buffer_add_char(out, '\n');
	}
	take_back(records, start, &keys);
	if (!wire_varint(&records->wire, &value_count, records->err))
		return false;
	if (value_count != count)
		return wire_malformed("a map has more or fewer values than keys", records->err);
	buffer_add_char(out, '[');
	for (char *rest = keys.data; count--;) {
		buffer_add_string(out, "{\"key\":");
		buffer_add_string(out, strsep(&rest, "\n"));
		buffer_add_string(out, ",\"value\":");
		if (!add_nullable(records, type->inner->next))
			return false;
		buffer_add_string(out, count ? "}," : "}");
	}
	buffer_add_char(out, ']');
	return true;
}

static bool add_struct(struct records *records, const struct type *type)
{
	buffer_add_char(records->out, '{');
	for (const struct type *field = type->inner; field; field = field->next) {
		buffer_add_string(records->out, field->label);
		if (!add_nullable(records, field))
			return false;
		buffer_add_char(records->out, field->next ? ',' : '}');
	}
	return true;
}

static bool add_quoted_json(struct records *records, const struct type *type)
{
	size_t start = records->out->size;
	SCOPED(buffer) json = { 0 };

	if (!add_value(records, type, false))
		return false;
	take_back(records, start, &json);
	cell_add_csv_text(records->out, json.data, json.size);
	return true;
}

static bool add_by_kind(struct records *records, const struct type *type, bool plain)
{
	switch (type->kind) {
	case TYPE_BOOLEAN:
		return add_boolean(records);
	case TYPE_FLOAT:
	case TYPE_DOUBLE:
		return add_real(records, type->kind == TYPE_FLOAT);
	case TYPE_TEXT:
	case TYPE_BINARY:
		return add_string(records, type->kind == TYPE_BINARY, plain);
	case TYPE_INTEGER:
	case TYPE_DATE:
	case TYPE_DATETIME:
		return add_counted(records, type->kind);
	case TYPE_TIMESTAMP:
	case TYPE_TIMESTAMP_NTZ:
	case TYPE_INTERVAL:
		return add_nanosecond_time(records, type->kind);
	case TYPE_ARRAY:
	case TYPE_VECTOR:
		return add_list(records, type);
	case TYPE_MAP:
		return add_map(records, type);
	case TYPE_STRUCT:
		break;
	}
	return add_struct(records, type);
}

static bool add_value(struct records *records, const struct type *type, bool plain)
{
	return (plain && type->inner ? add_quoted_json(records, type) : add_by_kind(records, type, plain)) &&
	       within_limit(records);
}

/*
 * A tag's wire type says nothing that the schema does not. Field 0 is never passed over: the checksum leaves out null
 * flags and lengths, so a stray zero may be the only sign that one was damaged.
 */
static bool read_field(struct records *records, uint64_t *field)
{
	if (!wire_varint(&records->wire, field, records->err))
		return false;
	*field >>= 3;
	return *field || wire_malformed("a field has no number", records->err);
}

static bool check_crc(struct records *records, uint32_t crc, enum error_kind kind, const char *of_what)
{
	uint64_t stated;

	return wire_varint(&records->wire, &stated, records->err) &&
	       ((uint32_t)stated == crc ||
		error_of_kind(records->err, kind, "the CRC32C of %s does not match", of_what));
}

static bool end_row(struct records *records)
{
	le32 crc;

	if (!check_crc(records, records->wire.crc, ERROR_DAMAGED, "a row"))
		return false;
	if (records->not_utf8) {
		error_set(records->err, "column %s holds text that is not UTF-8", records->not_utf8->name);
		return error_hint(records->err, "--binary-columns %s keeps its bytes, as base64",
				  records->not_utf8->name);
	}
	LE_SET(crc, records->wire.crc);
	records->stream_crc = (uint32_t)crc_add(records->wire.table, records->stream_crc, crc, sizeof(crc));
	records->wire.crc = 0;
	records->done++;
	return true;
}

/* Fields come in the order of their columns, and a NULL is left out. */
static bool add_row(struct records *records, uint64_t field)
{
	bool is_csv = records->rendering->is_csv;
	uint64_t number = 1;

	for (const struct type *column = records->rendering->columns; column; column = column->next, number++) {
		if (!is_csv || number > 1)
			buffer_add_char(records->out, number > 1 ? ',' : '{');
		if (!is_csv)
			buffer_add_string(records->out, column->label);
		if (field != number) {
			buffer_add_string(records->out, is_csv ? "" : "null");
			continue;
		}
		records->column = column;
		wire_sum(&records->wire, field, sizeof(int32_t));
		if (!add_value(records, column, is_csv) || !read_field(records, &field))
			return false;
	}
	buffer_add_string(records->out, is_csv ? "\n" : "}\n");
	return field == FIELD_END_OF_ROW ? end_row(records) : wire_malformed("a field is out of place", records->err);
}

/* Newer servers put their timings, with a checksum, inside the trailer. */
static bool skip_metrics(struct records *records, uint64_t *field)
{
	struct wire *wire = &records->wire;
	uint64_t size;

	wire_sum(wire, *field, sizeof(int32_t));
	return wire_varint(wire, &size, records->err) && wire_bytes(wire, size, records->err) &&
	       read_field(records, field) &&
	       (*field == FIELD_END_OF_METRICS || wire_malformed("the trailer is malformed", records->err)) &&
	       check_crc(records, wire->crc, ERROR_DAMAGED, "the server's metrics") && read_field(records, field);
}

/* What the trailer disproves has been handed on already, so asking again cannot mend it. */
static bool check_trailer(struct records *records)
{
	int64_t count;
	uint64_t field;

	if (!wire_zigzag(&records->wire, &count, records->err))
		return false;
	if ((uint64_t)count != records->done)
		return error_set(records->err,
				 "wrong row count: %" PRIu64 " came, and the stream's trailer counts %" PRId64,
				 records->done, count);
	if (records->done != records->rows)
		return error_set(records->err,
				 "wrong row count: the tunnel sent %" PRIu64 " of the %" PRIu64 " asked for",
				 records->done, records->rows);
	return read_field(records, &field) && (field == FIELD_STREAM_CRC || skip_metrics(records, &field)) &&
	       (field == FIELD_STREAM_CRC || wire_malformed("the trailer is malformed", records->err)) &&
	       check_crc(records, records->stream_crc, ERROR_FAILED, "the whole stream");
}

static bool read_next(struct records *records)
{
	struct error ignored;
	uint64_t field;

	if (!read_field(records, &field))
		return false;
	if (field == FIELD_ROW_COUNT)
		return check_trailer(records);
	if (!add_row(records, field))
		return false;
	if (records->done < records->rows)
		return true;
	if (!read_field(records, &field))
		return false;
	if (field != FIELD_ROW_COUNT)
		return add_row(records, field) &&
		       error_set(records->err, "wrong row count: the tunnel sent more than the %" PRIu64 " asked for",
				 records->rows);
	if (!check_trailer(records))
		return false;
	/* Meeting the end of the reply keeps its connection open for the next. */
	reader_read(records->wire.input, records->wire.block, sizeof(records->wire.block), &ignored);
	return true;
}

bool records_next(struct records *records, struct buffer *out, struct error *err)
{
	records->out = out;
	records->start = out->size;
	records->err = err;
	if (read_next(records))
		return true;
	buffer_truncate(out, records->start);
	return false;
}

struct records *records_open(const struct rendering *rendering, struct reader *input, uint64_t rows)
{
	struct records *records = NEW(struct records);

	records->rendering = rendering;
	records->rows = rows;
	wire_start(&records->wire, input);
	return records;
}

void records_close(struct records *records)
{
	if (records)
		wire_release(&records->wire);
	free(records);
}
