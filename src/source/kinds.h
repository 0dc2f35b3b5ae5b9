/* These are the constructors of all kinds of source. kinds.c chooses one from the way that SOURCE is written. */
#pragma once

#include "databake/source/source.h"

source_constructor local_source_open, stdin_source_open;
source_constructor http_source_open, links_source_open, s3_source_open, hub_source_open;
source_constructor git_source_open, nfs_source_open, odps_source_open;

bool git_is_url(const char *from);
/*
 * The URL that a source's --header goes to, which the caller frees. It is "s3://" for the default endpoint, and NULL
 * for a link list or a source that sends no headers.
 */
char *source_header_url(const struct source_options *options, const struct environment *environment);

/* Takes the descriptor. */
struct source *pipe_source_of(int fd, const char *name);
source_constructor gcs_source_open, azure_source_open;
/* Whether it is the web address of a container of Blob Storage, or of a directory in one. */
bool azure_is_url(const char *from);
