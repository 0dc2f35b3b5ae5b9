#include "databake/io/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/text.h"

void file_release(const int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	errno = saved;
}

bool file_write_all(int fd, const void *data, size_t size, struct error *err)
{
	for (size_t done = 0; done < size;) {
		ssize_t wrote = write(fd, (const char *)data + done, size - done);

		if (wrote < 0 && errno != EINTR)
			return error_errno(err, "write");
		done += (size_t)MAX(wrote, 0);
	}
	return true;
}

void file_silence(int fd)
{
	AUTO_FD int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

	dup2(nothing, fd);
}

bool file_write_at(int fd, const void *data, size_t size, uint64_t offset, struct error *err)
{
	for (size_t done = 0; done < size;) {
		ssize_t wrote = pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));

		if (wrote < 0 && errno != EINTR)
			return error_errno(err, "write");
		done += (size_t)MAX(wrote, 0);
	}
	return true;
}

bool file_read_at(int fd, void *data, size_t size, uint64_t offset, struct error *err)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));

		if (got < 0 && errno != EINTR)
			return error_errno(err, "read");
		if (!got)
			return error_of_kind(err, ERROR_DAMAGED, "the file ends early");
		done += (size_t)MAX(got, 0);
	}
	return true;
}

bool file_read(const char *path, struct buffer *out, size_t limit, struct error *err)
{
	AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? error_errno(err, "open %s", path) : file_read_stream(fd, path, out, limit, err);
}

static bool too_large(const char *path, size_t limit, struct error *err)
{
	return error_set(err, "%s is larger than the limit of %s", path, text_of_size(limit).text);
}

bool file_read_stream(int fd, const char *path, struct buffer *out, size_t limit, struct error *err)
{
	char part[16 * KiB];
	size_t total = 0;
	struct stat status;
	ssize_t got;

	buffer_add(out, "", 0);
	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	    status.st_size - lseek(fd, 0, SEEK_CUR) > (off_t)MIN(limit, INT64_MAX))
		return too_large(path, limit, err);
	while ((got = read(fd, part, sizeof(part))) > 0) {
		total += (size_t)got;
		if (total > limit)
			return too_large(path, limit, err);
		buffer_add(out, part, (size_t)got);
	}
	return got == 0 || error_errno(err, "read %s", path);
}

bool file_read_text(const char *path, struct buffer *out, size_t limit, struct error *err)
{
	return file_read(path, out, limit, err) && (text_decode_file(out, err) || error_wrap(err, "%s", path));
}

static bool is_dir(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

char *file_absolute(const char *path)
{
	AUTO_FREE char *here = *path == '/' ? NULL : getcwd(NULL, 0);

	return here ? string_format("%s/%s", here[1] ? here : "", path) : string_copy(path);
}

bool file_make_dirs(const char *path, unsigned mode, struct error *err)
{
	AUTO_FREE char *partial = string_copy(path);

	for (size_t i = 1; i <= strlen(path); i++) {
		if (path[i] && path[i] != '/')
			continue;
		partial[i] = '\0';
		if (!is_dir(partial) && mkdir(partial, mode) < 0) {
			int cause = errno == EEXIST ? ENOTDIR : errno;

			if (!is_dir(partial)) {
				errno = cause;
				return error_errno(err, "make the directory %s", partial);
			}
		}
		partial[i] = path[i];
	}
	return true;
}

bool dir_list(int at, const char *path, struct strings *names)
{
	int fd = openat(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (at == AT_FDCWD ? 0 : O_NOFOLLOW)), cause;
	DIR *dir = fd < 0 ? NULL : memory_checked(fdopendir(fd));

	if (!dir)
		return false;
	for (const struct dirent *entry; errno = 0, (entry = readdir(dir));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			strings_add(names, entry->d_name);
	cause = errno;
	closedir(dir);
	errno = cause;
	return !cause;
}
