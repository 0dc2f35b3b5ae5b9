#include "databake/base/memory.h"

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FIRST_ARENA_BLOCK_SIZE (2 * KiB)
#define ARENA_BLOCK_SIZE (64 * KiB)
#define RESERVE_SIZE (1 * MiB)

struct arena_block {
	struct arena_block *next;
	uint64_t data[];
};

static pthread_mutex_t last_acts_lock = PTHREAD_MUTEX_INITIALIZER;
static struct last_act *last_acts;
static void *reserve; /* It is freed so that the last acts can allocate. */

void *memory_checked(void *pointer)
{
	static pthread_mutex_t only_one = PTHREAD_MUTEX_INITIALIZER;

	if (pointer)
		return pointer;
	pthread_mutex_lock(&only_one);
	free(TAKE(reserve));
	fputs("databake: out of memory\n  hint: give the process more memory, lower --jobs, or split the build with "
	      "--shard\n",
	      stderr);
	pthread_mutex_lock(&last_acts_lock);
	for (const struct last_act *act = last_acts; act; act = act->next)
		act->run(act->context);
	_exit(1);
}

void memory_add_last_act(struct last_act *act)
{
	pthread_mutex_lock(&last_acts_lock);
	if (!reserve)
		reserve = malloc(RESERVE_SIZE);
	act->next = last_acts;
	last_acts = act;
	pthread_mutex_unlock(&last_acts_lock);
}

void memory_remove_last_act(const struct last_act *act)
{
	pthread_mutex_lock(&last_acts_lock);
	for (struct last_act **link = &last_acts; *link; link = &(*link)->next)
		if (*link == act) {
			*link = act->next;
			break;
		}
	pthread_mutex_unlock(&last_acts_lock);
}

void memory_release(void *pointer_to_pointer)
{
	free(memory_take(pointer_to_pointer));
}

void *memory_take(void *pointer_to_pointer)
{
	void *pointer, *none = NULL;

	memcpy(&pointer, pointer_to_pointer, sizeof(pointer));
	memcpy(pointer_to_pointer, &none, sizeof(none));
	return pointer;
}

void *memory_zeroed(size_t count, size_t size)
{
	return memory_checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *memory_resize(void *old, size_t count, size_t size)
{
	size_t total;

	if (__builtin_mul_overflow(count, size, &total))
		return memory_checked(NULL);
	return memory_checked(realloc(old, MAX(total, 1)));
}

char *string_copy(const char *text)
{
	return text ? memory_checked(strdup(text)) : NULL;
}

char *string_copy_n(const char *text, size_t length)
{
	return memory_checked(strndup(text, length));
}

char *string_vformat(const char *format, va_list arguments)
{
	char *text;

	return memory_checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *string_format(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = string_vformat(format, arguments);
	va_end(arguments);
	return text;
}

void *list_reserve(void *items, size_t count, size_t *capacity, size_t size)
{
	if (count < *capacity)
		return items;
	*capacity = count + count / 2 + 8;
	return memory_resize(items, *capacity, size);
}

void strings_add(struct strings *list, const char *text)
{
	LIST_PUSH(list, string_copy(text));
}

bool strings_contain(const struct strings *list, const char *text)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->items[i], text) == 0)
			return true;
	return false;
}

void strings_release(struct strings *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
	*list = (struct strings){ 0 };
}

/* A block is filled from its end, so `free_bytes` is also the offset of the newest allocation. */
static char *arena_take(struct arena *arena, size_t size, size_t alignment)
{
	if (!arena->blocks || size > arena->free_bytes) {
		size_t space = MAX(size, arena->blocks ? ARENA_BLOCK_SIZE : FIRST_ARENA_BLOCK_SIZE);
		struct arena_block *block = memory_zeroed(1, sizeof(*block) + space);

		block->next = arena->blocks;
		arena->blocks = block;
		arena->free_bytes = space;
	}
	arena->free_bytes = (arena->free_bytes - size) / alignment * alignment;
	return (char *)arena->blocks->data + arena->free_bytes;
}

void *arena_alloc(struct arena *arena, size_t size)
{
	return arena_take(arena, size, sizeof(uint64_t));
}

char *arena_string(struct arena *arena, const char *text, size_t length)
{
	return memcpy(arena_take(arena, length + 1, 1), text, length);
}

void arena_merge(struct arena *into, struct arena *from)
{
	struct arena_block **end = &from->blocks;

	if (!from->blocks)
		return;
	while (*end)
		end = &(*end)->next;
	*end = into->blocks;
	*into = *from;
	*from = (struct arena){ 0 };
}

void arena_release(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->next;
		free(block);
	}
	arena->free_bytes = 0;
}
