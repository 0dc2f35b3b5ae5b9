/*
 * The mount log takes the messages of a process that has no terminal. It replaces stderr, so a process has at most one.
 * The caller owns it, and calls from one thread.
 */
#pragma once

/*
 * Each line on stderr now goes to mount.log in `dir`, after the time and `label`; or to syslog, if that is NULL or
 * cannot be written. On failure, it gives NULL and they are lost.
 */
struct mount_log *mount_log_start(const char *dir, const char *label);
/* Waits until all of them are written. Takes NULL. */
void mount_log_finish(struct mount_log *log);
