/* This module parses one page of the hub's listing of a repository. */
#pragma once

#include "../common/checksum.h"

struct hub_file {
	char *path;
	uint64_t size;
	struct checksum checksum; /* the SHA-256 of a file in LFS or Xet, else the git blob hash; none if withheld */
};

/* Starts zeroed and owns its texts. Directories are left out: git has no empty ones. */
struct tree_page {
	struct hub_file *items;
	size_t count, capacity;
};
/* Appends. Release the page after a failure too. */
bool tree_page_parse(struct tree_page *page, const struct buffer *json, struct error *err);
void tree_page_release(struct tree_page *page);
