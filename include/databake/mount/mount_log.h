/* Where the messages of a mount go once it has no terminal. */
#pragma once

/* Each line on stderr now goes to the log, after the time and `label`. On failure, it gives NULL and they are lost. */
struct mount_log *mount_log_start(const char *label);
/* Waits until all of them are written. Takes NULL. */
void mount_log_finish(struct mount_log *log);
