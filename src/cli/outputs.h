/* These checks keep the files that a command writes from replacing those that it reads. */
#pragma once

#include "databake/bake/build.h"

/* Each may be NULL. */
struct output_files {
	const char *recipe, *lock, *digest_file;
};

/*
 * Before any work: refuses, with ERROR_USAGE, an output that is an input, or that lies in a source and is no earlier
 * output. Others that hold foreign content go to `occupied`, as a link in a source may still lead to them.
 */
bool outputs_check(const struct build_options *options, const struct output_files *files, struct strings *occupied,
		   struct error *err);
/* The --scratch directory is left out of a source, and so are any files that it holds. */
void outputs_warn_of_scratch(const struct build_options *options, struct report *report);
/* Refuses a path that is a part of an OCI layout. `flag` names it in the error. */
bool outputs_check_not_in_layout(const char *flag, const char *path, struct error *err);
