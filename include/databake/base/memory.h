/*
 * These helpers allocate memory, and release things at the end of their scope. Running out of memory ends the
 * process with an error, so callers must bound every size that comes from input.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include "databake/base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ROUND_UP(value, unit) (((value) + (unit)-1) / (unit) * (unit))
#define KiB (1024ULL)
#define MiB (1024 * KiB)
#define GiB (1024 * MiB)

/* `AUTO(reader) *r = ...;` releases r at the end of its scope, unless it is NULL or was handed on with TAKE(r). */
#define AUTO(type) __attribute__((cleanup(type##_auto_release))) struct type
#define DEFINE_AUTO(type, release)                                                                                     \
	static inline __attribute__((unused)) void type##_auto_release(struct type **owned)                            \
	{                                                                                                              \
		if (*owned)                                                                                            \
			release(*owned);                                                                               \
	}
/* `AUTO_FREE char *text = ...;` does the same with free(). */
#define AUTO_FREE __attribute__((cleanup(memory_release)))
/* `SCOPED(buffer) text = { 0 };` calls buffer_release(&text) at the end of its scope. */
#define SCOPED(type) __attribute__((cleanup(type##_release))) struct type
#define TAKE(pointer) memory_take(&(pointer))

void memory_release(void *pointer_to_pointer);
void *memory_take(void *pointer_to_pointer);

/* What must be cleared up if memory runs out, such as a temporary directory. `run` must not use the helpers here. */
struct last_act {
	void (*run)(void *context);
	void *context;
	struct last_act *next;
};
void memory_add_last_act(struct last_act *act);
/* Does nothing if it was not added. */
void memory_remove_last_act(const struct last_act *act);

/* Ends the process if a library's allocation has returned NULL. */
void *memory_checked(void *pointer) __attribute__((returns_nonnull));
void *memory_zeroed(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *memory_resize(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
#define NEW(type) ((type *)memory_zeroed(1, sizeof(type)))

/* NULL gives NULL. */
char *string_copy(const char *text);
char *string_copy_n(const char *text, size_t length) __attribute__((returns_nonnull));
char *string_format(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));
char *string_vformat(const char *format, va_list arguments) PRINTF_LIKE(1, 0) __attribute__((returns_nonnull));

/* Appends to any `struct { T *items; size_t count, capacity; }` that started zeroed. */
#define LIST_PUSH(list, item)                                                                                          \
	((list)->items = list_reserve((list)->items, (list)->count, &(list)->capacity, sizeof(*(list)->items)),        \
	 (list)->items[(list)->count] = (item), (void)(list)->count++)
void *list_reserve(void *items, size_t count, size_t *capacity, size_t size) __attribute__((returns_nonnull));

/* A list of strings, which it owns. */
struct strings {
	char **items;
	size_t count, capacity;
};
void strings_add(struct strings *list, const char *text); /* copies */
bool strings_contain(const struct strings *list, const char *text);
void strings_release(struct strings *list);

/*
 * An arena holds many small allocations that are freed together. It starts zeroed. Only one thread may use it at a
 * time.
 */
struct arena {
	struct arena_block *blocks;
	size_t free_bytes;
};
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull)); /* zeroed, 8-byte aligned */
char *arena_string(struct arena *arena, const char *text, size_t length) __attribute__((returns_nonnull));
/* Moves everything that `from` holds into `into`; pointers stay valid. */
void arena_merge(struct arena *into, struct arena *from);
void arena_release(struct arena *arena);
