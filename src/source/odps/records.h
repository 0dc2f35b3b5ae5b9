/*
 * This reader turns one reply of the tunnel into lines of JSON or CSV, and checks each row. One thread at a time may
 * use it.
 */
#pragma once

#include "rendering.h"

/* Takes `input`, which must hold exactly `rows` rows. The rendering outlives the records. */
struct records *records_open(const struct rendering *rendering, struct reader *input, uint64_t rows);
void records_close(struct records *records);
DEFINE_AUTO(records, records_close)

/*
 * Appends the next row, or fails and appends nothing. The last row comes only once the trailer has been checked too.
 * After ERROR_DAMAGED or ERROR_TRANSIENT, the rows so far are good and another reply may give the rest.
 */
bool records_next(struct records *records, struct buffer *out, struct error *err);
