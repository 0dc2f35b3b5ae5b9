/* The kinds of source. kinds.c picks one by the spelling of SOURCE. */
#pragma once

#include "databake/source/source.h"

source_constructor local_source_open, stdin_source_open;
source_constructor http_source_open, links_source_open, s3_source_open, hub_source_open;
source_constructor git_source_open, nfs_source_open, odps_source_open;

bool git_is_address(const char *from);
/* The address that a source's --header goes to: "s3://" for the default endpoint, NULL for a list or none. The caller
 * frees it. */
char *source_header_url(const struct source_options *options, const struct environment *environment);

/* Takes the descriptor. */
struct source *pipe_source_of(int fd, const char *name);
