/* Lists the inputs of a build, and checks what they list. Only the main thread may call. */
#pragma once

#include "unpack/streams.h"

/* Lists and pins every input. The layers of a base image that can be reused go straight on `stack`. */
bool list_sources(struct inputs *inputs, const struct settings *settings, struct stack *stack, struct scratch *scratch,
		  struct error *err);
/* Once the streams are chosen: finishes the inputs that have none and, if that is all of them, checks the patterns. */
bool list_sources_finish_listed(struct inputs *inputs, const struct streams *streams, struct report *report,
				struct error *err);
/* Once the layers of all streams are on `stack`: finishes every input, and checks the patterns. */
bool list_sources_finish_streamed(struct inputs *inputs, const struct streams *streams, const struct stack *stack,
				  struct report *report, struct error *err);
