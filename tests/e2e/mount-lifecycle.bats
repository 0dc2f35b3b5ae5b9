#!/usr/bin/env bats
# How mounts begin and end, and what is said when they cannot.
# shellcheck disable=SC2154 # mount_image sets stderr

load ../lib/common
load ../lib/build
load ../lib/forge
load ../lib/registry
load ../lib/proxy
load ../lib/mount

setup() {
	common_setup
	need_fuse
	make_files tree 20 9000
	databake build -q tree -o img -t v1 >/dev/null
}

# loops_on DIR: how many loop devices read a file beneath it.
loops_on() {
	losetup -n -O BACK-FILE | grep -cF "$PWD/$1/" || true
}

no_loops_on() {
	(($(loops_on "$1") == 0))
}

start_sidecar() {
	start_background sidecar databake mount oci:img mnt --foreground "$@"
	wait_until 20 databake mount --check mnt 2>/dev/null
}

@test "mount prints the pinned image, and umount takes its process and the directory that it made" {
	run --separate-stderr databake mount oci:img "a b,c" --lazy
	assert_output "$(databake inspect --json oci:img | jq -r .reference)"
	databake umount "a b,c/"
	refute test -e "a b,c"
	mkdir mine
	mount_image oci:img mine --lazy
	assert_equal "$(jq -c '[.folder, .method, .lazy, .cache_dir]' <<<"$output")" "[\"$PWD/mine\",\"fuse\",false,null]"
	assert_equal "$(readlink "/proc/$MOUNT_PID/cwd")" /
	databake umount mine
	assert process_has_ended "$MOUNT_PID"
	assert is_unmounted mine
	assert test -d mine
	assert_equal "$(ls -A "$HOME")" ""
}

@test "over 120 layers become one kernel mount, and umount frees their loop devices" {
	need_kernel_mounts
	mkdir many
	for i in {1..125}; do
		echo "$i" >"many/$i"
		truncate -s 600000 "many/$i"
	done
	databake build -q many -o big --format squashfs --no-tar --layer-size 1MiB >/dev/null 2>&1
	mount_image oci:big mnt --unchecked
	assert_equal "$(field method) $(field pid) $(loops_on big)" "kernel null 125"
	assert_equal "$(grep -cF " $PWD/" /proc/self/mountinfo)" 1
	same_tree many mnt
	databake mount --check mnt
	databake umount mnt
	refute test -e mnt
	wait_until 10 no_loops_on big
}

@test "a full mount pulls to the cache and then needs no registry; one that does not fit is lazy" {
	need docker-registry
	need_kernel_mounts
	start_registry
	make_files large 60 100000
	databake build -q large -t "$REGISTRY/set:v1" --push --layer-size 2MiB >/dev/null
	mount_image "$REGISTRY/set:v1" lazy --cache-dir small --cache-size 5M
	assert_contains "$stderr" "mounting lazily: the image's 6"
	assert_equal "$(field method) $(field lazy)" "fuse true"
	same_tree large lazy
	run databake mount "$REGISTRY/set:v1" mnt --unchecked
	assert_error 2 "is for a layout"
	mount_image "$REGISTRY/set:v1" mnt
	assert_equal "$(field method) $(field cache_dir)" "kernel $HOME/.cache/databake"
	stop_server registry
	databake cache prune
	same_tree large mnt
}

@test "a layout is copied to the cache when one is named" {
	mount_image oci:img mnt --cache-dir cache
	assert_equal "$(field cache_dir) $(field lazy)" "$PWD/cache false"
	for blob in img/blobs/sha256/*; do
		chmod u+w "$blob" && : >"$blob"
	done
	same_tree tree mnt
}

@test "a user who is not root gets FUSE, and is told" {
	need fusermount3
	# shellcheck disable=SC2016 # the user's shell expands it
	run as_user '
		databake mount oci:img mnt
		diff -r tree mnt
		databake mount --check mnt
		(cd mnt && databake umount . 2>&1 || true)
		databake umount mnt
		test ! -e mnt
		databake mount -q oci:img mnt --lazy --cache-dir cache --json >result
		diff -r tree mnt
		kill -KILL "$(jq .pid result)"
		while databake mount --check mnt; do sleep 0.05; done
		databake mount oci:img mnt --cache-dir cache
		diff -r tree mnt
		databake umount mnt
		test ! -e mnt'
	assert_error 0 "using FUSE: the kernel's own filesystems need root" "leave the directory" "replacing the mount"
}

@test "root in a user namespace falls back to FUSE" {
	need_root
	run unshare --map-root-user --mount sh -ec 'databake mount oci:img mnt --unchecked; diff -r tree mnt; databake umount mnt'
	assert_error 0 "using FUSE: "
}

@test "a layer that the kernel refuses is mounted through FUSE, with the reason" {
	need mkfs.erofs
	need_kernel_mounts
	# The flipped bit names a codec that no kernel knows.
	mkfs.erofs --quiet -Enosbcrc -zzstd -C32768 layer.erofs tree
	flip_bit layer.erofs $((1024 + 85))
	image_of refused layer.erofs
	mount_image oci:img:refused mnt --unchecked
	assert_matches "$stderr" "using FUSE: Linux .* refused a layer .* EROFS with zstd needs Linux 6.10 and CONFIG_EROFS_FS_ZIP_ZSTD"
	same_tree tree mnt
}

@test "SIGTERM unmounts a busy foreground mount, which other users could read" {
	need_root
	chmod 755 .
	for way in --lazy --unchecked; do
		databake mount oci:img mnt --foreground "$way" 3>&- &
		pid=$!
		wait_until 20 databake mount --check mnt 2>/dev/null
		setpriv --reuid 65534 --regid 65534 --clear-groups diff -r tree mnt
		exec {held}<mnt/class0/00000.bin
		run databake umount mnt
		assert_error 1 busy "end the programs"
		kill -TERM "$pid"
		wait "$pid"
		assert is_unmounted mnt
		refute test -e mnt
		exec {held}<&-
	done
}

@test "umount ends a foreground mount" {
	for way in --lazy --unchecked; do
		start_sidecar "$way"
		databake umount mnt
		wait_until 10 process_has_ended "$SERVER_PID"
	done
}

@test "umount ends a mount of which a container has a copy, but not one that it fails to remove" {
	need_root
	mount_image oci:img mnt --lazy
	start_background container unshare --mount --propagation private sh -c 'touch copied; exec sleep 300'
	wait_until 20 test -e copied
	exec {held}<mnt/class0/00000.bin
	refute databake umount mnt
	same_tree tree mnt
	exec {held}<&-
	assert_equal "$(databake umount mnt 2>&1)" ""
	assert process_has_ended "$MOUNT_PID"
}

@test "the mount of a killed process fails the check, and is replaced or removed" {
	start_sidecar --lazy
	exec {held}<mnt/class0/00000.bin
	stop_server sidecar KILL
	run databake mount --check mnt
	assert_error 1 "has ended"
	start_sidecar --lazy
	same_tree tree mnt
	stop_server sidecar KILL
	databake umount mnt
	assert is_unmounted mnt
	refute test -e mnt
	exec {held}<&-
}

@test "a sidecar takes over the kernel mount of its killed predecessor" {
	need_kernel_mounts
	start_sidecar --unchecked
	stop_server sidecar KILL
	start_sidecar
	wait_until 20 grep -q replacing "$SERVER_LOG"
	wait_until 20 databake mount --check mnt 2>/dev/null
	stop_server sidecar
	assert is_unmounted mnt
}

@test "Ctrl-C during a pull leaves no mount, directory or process" {
	need docker-registry
	start_registry
	databake push -q oci:img "$REGISTRY/set:v1" >/dev/null
	start_proxy "$REGISTRY" --rule 'path=/blobs/ do=hold'
	start_background mount databake mount "$PROXY/set:v1" mnt
	wait_until 20 test -e "$PROXY_LOG.held"
	kill -INT "$SERVER_PID"
	wait_until 20 process_has_ended "$SERVER_PID"
	assert_contains "$(<"$SERVER_LOG")" interrupted
	refute kill -0 -- "-$SERVER_PID"
	refute test -e mnt
}

@test "an image that cannot be mounted is explained, and no directory is left" {
	databake build -q tree -o tars --format tar >/dev/null
	run databake mount oci:tars mnt
	assert_error 1 "only tar layers" "pull --extract"
	run databake mount oci:img:v2 mnt
	assert_error 1 "name one of its tags: v1"
	run sh -c 'databake mount oci:img mnt >/dev/full'
	assert_error 1 "write to stdout"
	refute test -e mnt
	flip_bit "$(layer_file v1)" 1024
	run databake mount oci:img mnt
	assert_error 1 "do not match their checksum"
	truncate -s -512 "$(layer_file v1)"
	run databake mount oci:img mnt
	assert_error 1 "as its manifest says"
	refute test -e mnt
}

@test "a directory that cannot take a mount is explained" {
	run databake mount oci:img
	assert_error 2 "too few" "IMAGE DIR"
	run databake mount oci:img mnt --unchecked --lazy
	assert_error 2 --unchecked --lazy
	run databake mount oci:img tree/class0/00000.bin
	assert_error 1 "Not a directory"
	run databake mount oci:img no/such/mnt
	assert_error 1 "the directory above it must exist"
	run databake mount oci:img img
	assert_error 2 "would hide its own layout"
	run databake mount oci:img mnt --cache-dir mnt/cache
	assert_error 2 "would hide its own cache"
	for command in "mount --check" umount; do
		# shellcheck disable=SC2086
		run databake $command tree
		assert_error 1 "nothing is mounted at $PWD/tree"
	done
	mount_image oci:img tree/class1 --lazy
	assert_contains "$stderr" "is not empty"
	run databake mount oci:img tree/class1 --foreground
	assert_error 1 "already mounted" "databake umount"
}

@test "umount leaves alone what it did not mount" {
	need_root
	mkdir other
	run unshare --mount sh -c 'mount -t tmpfs none other; databake umount other; mountpoint other'
	assert_error 0 "is not databake's"
}
