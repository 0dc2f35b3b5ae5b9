/*
 * A stack is a list of layers from the bottom up, in which an upper layer hides what a lower one has at the same path.
 *
 * It owns its layers and the memory of their members. One thread at a time may use it.
 */
#pragma once

#include "layer.h"
#include "settings.h"

struct recorded_layer;

/* Starts zeroed. */
struct stack {
	struct {
		struct layer **items;
		size_t count, capacity;
	} layers;
	struct entries visible; /* what a mount would show, sorted; empty until somebody needs it */
	struct arena arena;
};

/* Adds an empty layer on top. */
struct layer *stack_new_layer(struct stack *stack);
/* Cuts sorted entries into new layers, at most `budget` if it can. Returns the layer size that it chose. */
uint64_t stack_cut(struct stack *stack, const struct settings *settings, const struct entries *sorted, unsigned budget);
/*
 * Adds a layer that is stored already, and reads the list of its members, which can fail. They get the rank and
 * archive of `like`, and `uri` names their source. With `will_read`, the list is kept for reading them.
 */
bool stack_add_stored(struct stack *stack, const struct recorded_layer *stored, const struct entry *like,
		      const char *uri, struct scratch *scratch, bool will_read, struct error *err);
/*
 * Sets `out` to the members from layer `first` up that are not shadowed, sorted. At one path, the lowest comes first.
 */
void stack_collect(const struct stack *stack, size_t first, struct entries *out);
/* From layer `first` up, marks as shadowed each member that an upper layer hides. */
void stack_shadow(struct stack *stack, size_t first);
size_t stack_count_reused(const struct stack *stack);
/* Moves the layers of `from` on top of `into`, and releases `from`. */
void stack_merge(struct stack *into, struct stack *from);
void stack_release(struct stack *stack);
