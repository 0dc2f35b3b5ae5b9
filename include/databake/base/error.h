/* An error is set once, gains context on its way up, and is printed once by the command line. */
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(format_index, first) __attribute__((format(printf, format_index, first)))

enum error_kind {
	ERROR_FAILED,    /* trying again will not help */
	ERROR_USAGE,     /* a bad flag or recipe: exit code 2 */
	ERROR_MISSING,   /* the thing asked for does not exist */
	ERROR_TRANSIENT, /* trying again may help */
	ERROR_DAMAGED,   /* stored bytes do not match their checksum or format */
	ERROR_CANCELLED, /* a signal, or a failure in another thread */
};

/* Holds no pointers: copy it by assignment. The texts are raw bytes; whoever prints them escapes them. */
struct error {
	enum error_kind kind;
	int errnum; /* errno behind the failure, or 0 */
	char message[2048];
	char hint[512];
};

/*
 * All of these return false, so that a failing function can end with `return error_set(...)`. Arguments may point into
 * *err. A text that does not fit loses its middle, never its end, which holds the cause.
 */
bool error_set(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
bool error_of_kind(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);
/* Appends errno's text. ENOENT gives ERROR_MISSING; a full disk gets a hint. */
bool error_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts "context: " before the message. */
bool error_wrap(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Sets what the user can do about it, replacing any earlier hint. */
bool error_hint(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
