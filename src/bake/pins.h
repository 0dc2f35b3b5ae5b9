/*
 * A pin says what a source resolved to, so that a lock file or another shard can tell whether it has changed. It covers
 * the source's listing and, for a local source, the content of its files. Only the main thread may call.
 */
#pragma once

#include "inputs.h"

/* Once the inputs are listed: completes their pins, if anything will use them. Fails if a file cannot be read. */
bool pins_compute(struct inputs *inputs, const struct settings *settings, struct error *err);
/* Hands the pins to the environment's on_pins(), if it has one, and fails if that does. */
bool pins_report(const struct inputs *inputs, const struct build_environment *environment, struct error *err);
/* The content pins, for a shard's note. Returns a new reference. */
json_t *pins_to_json(const struct inputs *inputs);
/* For `assemble`: sets the content pins from the notes of all shards. Fails if those disagree. */
bool pins_join(struct inputs *inputs, json_t *const *notes, unsigned shards, struct error *err);
