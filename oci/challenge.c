#include "challenge.h"

#include <string.h>
#include <strings.h>

#include "databake/base/buffer.h"

#define WHITESPACE " \t"

void challenge_release(struct challenge *challenge)
{
	free(challenge->realm);
	free(challenge->service);
	free(challenge->scope);
	*challenge = (struct challenge){ 0 };
}

static char *take_value(const char **cursor)
{
	SCOPED(buffer) value = { 0 };
	const char *at = *cursor + strspn(*cursor, WHITESPACE);

	if (*at == '"') {
		for (at++; *at && *at != '"'; buffer_add_char(&value, *at++))
			at += at[0] == '\\' && at[1];
		at += *at == '"';
	} else {
		buffer_add(&value, at, strcspn(at, "," WHITESPACE));
		at += value.size;
	}
	*cursor = at;
	return buffer_take(&value);
}

static char **field_named(struct challenge *challenge, const char *name)
{
	if (strcasecmp(name, "realm") == 0)
		return &challenge->realm;
	if (strcasecmp(name, "service") == 0)
		return &challenge->service;
	return strcasecmp(name, "scope") == 0 ? &challenge->scope : NULL;
}

static void keep_better(struct challenge *best, struct challenge *candidate)
{
	if (candidate->scheme > best->scheme && (candidate->scheme != CHALLENGE_BEARER || candidate->realm)) {
		struct challenge worse = *best;

		*best = *candidate;
		*candidate = worse;
	}
	challenge_release(candidate);
}

/* Commas part both parameters and challenges, so a word without an "=" after it starts a new challenge. */
void challenge_parse(struct challenge *challenge, const char *header)
{
	struct challenge current = { 0 };
	const char *at = header ? header : "";

	*challenge = (struct challenge){ 0 };
	while (*(at += strspn(at, "," WHITESPACE))) {
		AUTO_FREE char *word = string_copy_n(at, strcspn(at, "=," WHITESPACE));

		at += strlen(word);
		at += strspn(at, WHITESPACE);
		if (*at == '=') {
			char **field = field_named(&current, word);
			AUTO_FREE char *value = NULL;

			at++;
			value = take_value(&at);
			if (field && !*field && *value)
				*field = TAKE(value);
			continue;
		}
		keep_better(challenge, &current);
		if (strcasecmp(word, "Bearer") == 0)
			current.scheme = CHALLENGE_BEARER;
		else if (strcasecmp(word, "Basic") == 0)
			current.scheme = CHALLENGE_BASIC;
	}
	keep_better(challenge, &current);
}
