# Mounts that end with the test. Load it after common.

# shellcheck source=tests/lib/kernel.bash
source "$REPO/tests/lib/kernel.bash"

need_fuse() {
	[[ -r /dev/fuse && -w /dev/fuse ]] || unavailable "needs /dev/fuse"
	((EUID == 0)) || need fusermount3
}

need_kernel_mounts() {
	need_filesystem erofs squashfs overlay
}

# mount_image IMAGE DIR [OPTION...]: must succeed. Sets MOUNT_PID, and leaves the JSON in $output and messages in $stderr.
mount_image() {
	run --separate-stderr databake mount --json "$@"
	assert_success || return
	# shellcheck disable=SC2034 # for the tests
	MOUNT_PID=$(jq -r .pid <<<"${output-}")
}

# mount_type DIR: of the top mount there, or nothing.
mount_type() {
	findmnt -rn -o TARGET,FSTYPE | awk -v folder="$(realpath -s "$1")" '$1 == folder { type = $2 } END { print type }'
}

is_unmounted() {
	[[ -z $(mount_type "$1") ]]
}

# peak_memory PID: in MiB.
peak_memory() {
	awk '$1 == "VmHWM:" { print int($2 / 1024) }' "/proc/$1/status"
}

unmount_all() {
	local folder
	while read -r folder; do
		printf -v folder %b "$folder"
		[[ $folder == "$(scope_dir)"/* ]] || continue
		databake umount "$folder" || umount -l "$folder" || fusermount3 -uz "$folder"
	done < <(findmnt -rn -o TARGET | tac)
}

teardown() {
	cd / && unmount_all
	stop_servers
}

teardown_file() {
	teardown
}

# as_user SCRIPT: runs it with bash -e as a user who is not root, in the current directory, which is opened up for that.
# Root lends the user a /dev/fuse of mode 0666, and namespaces that end its mounts and processes with the script.
as_user() {
	if ((EUID)); then
		bash -ec "$1"
		return
	fi
	chmod 777 . && cp "$DATABAKE" databake
	# shellcheck disable=SC2016 # the inner shell expands them
	unshare --mount --pid --fork --mount-proc bash -ec '
		mount --bind . /mnt
		mount -t tmpfs none /tmp
		mknod -m 666 /tmp/fuse c 10 229
		mount --bind /tmp/fuse /dev/fuse
		cd /mnt
		setpriv --reuid 65534 --regid 65534 --clear-groups env HOME=/mnt/home PATH="/mnt:$PATH" bash -ec "$1"' - "$1"
}
