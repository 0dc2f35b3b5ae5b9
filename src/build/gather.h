#pragma once

#include "bake.h"

/* Once all streams are layers: finishes every input, and checks the patterns. */
bool gather_finish_streams(struct bake *bake, struct error *err);
