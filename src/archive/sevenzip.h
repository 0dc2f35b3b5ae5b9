/* This checks what libarchive takes on trust from a 7z archive. It runs before libarchive opens the archive. */
#pragma once

#include "volume.h"

/* Fails if the archive is cut short, or if its index or a dictionary would take too much memory. */
bool sevenzip_check(struct volume *volume, struct error *err);
