/*
 * A download is a session with MaxCompute's data service, the tunnel. It holds the rows of one partition as they were
 * when it began, and they are read in ranges.
 */
#pragma once

#include "rendering.h"
#include "service.h"
#include "url.h"

/* What the downloads of one table share. It outlives them. */
struct tunnel {
	struct service *service;
	const struct table_url *address;
	const struct source_options *options;
	const struct rendering *rendering;
};

/* Starts zeroed and owns its texts. */
struct tunnel_download {
	const struct tunnel *tunnel;
	char *path, *partition, *id; /* `partition` may be NULL */
	uint64_t rows;
};
/* Waits until the service has counted the rows, and checks that they have the rendering's columns. */
bool tunnel_download_begin(struct tunnel_download *download, const struct tunnel *tunnel,
			   const struct partition_spec *spec, struct error *err);
void tunnel_download_release(struct tunnel_download *download);

/* A file of these rows. It asks for nothing before its first read, and resumes by itself. Any thread may call. */
struct reader *tunnel_download_read(const struct tunnel_download *download, uint64_t first, uint64_t count);
