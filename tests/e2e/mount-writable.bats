#!/usr/bin/env bats
# Writable mounts, on the kernel's overlayfs and on fuse-overlayfs, and what `mount --check` tells of each way to mount.
# shellcheck disable=SC2016 # the users' own shells expand their variables

load ../lib/common
load ../lib/mount

setup() {
	common_setup
	need_fuse
	need fuse-overlayfs
	mkdir -p tree/dir tmp
	echo first >tree/dir/a
	echo second >tree/b
	databake build -q tree -o img >/dev/null
}

# change DIR
change() {
	echo more >>"$1/dir/a" && rm "$1/b" && mv "$1/dir" "$1/moved" && mkdir -p "$1/new/deep" && ln -s / "$1/new/link"
}

@test "a throwaway layer takes every kind of change, and goes with the mount" {
	cp -r tree changed && change changed
	for way in --lazy --unchecked; do
		TMPDIR=$PWD/tmp mount_image oci:img mnt --writable "$way"
		same_tree tree mnt
		change mnt
		same_tree changed mnt
		chmod 0 mnt/new
		databake umount mnt
		wait_until 30 process_has_ended "$MOUNT_PID"
		assert_equal "$(find . -path ./mnt -o -path './tmp/*')" ""
	done
}

@test "a kept layer comes back, for one mount at a time and only on its own image" {
	local layer='my, layer:1'
	cp -r tree changed && change changed
	mount_image oci:img mnt --writable="$layer"
	change mnt
	run databake mount oci:img other --writable="$layer"
	assert_error 1 "another mount is writing"
	databake umount mnt
	databake build -q changed --exclude link -o next >/dev/null
	run databake mount oci:next mnt --writable="$layer"
	assert_error 1 "changes to another image"
	mount_image oci:img mnt --writable="$layer"
	same_tree changed mnt

	run databake mount oci:img other --writable=tree
	assert_error 2 "no layer of an earlier mount"
	assert_equal "$(echo tree/*)" "tree/b tree/dir"
	run databake mount oci:img other --writable layer
	assert_error 2 --writable=DIR
}

@test "after kill -9 the check fails, and the next mount clears the dead one and its layer away" {
	export TMPDIR=$PWD/tmp
	mount_image oci:img mnt --writable
	touch mnt/lost
	kill -KILL "$MOUNT_PID"
	wait_until 30 refute databake mount --check mnt
	mount_image oci:img mnt --writable
	same_tree tree mnt
	databake umount mnt
	assert_equal "$(ls -A tmp)" ""
}

@test "without root, fuse-overlayfs keeps the changes, also for a later command" {
	chmod -R a+rX img
	run as_user "$(declare -f change)"'
		databake mount -q oci:img mnt --writable=layer >/dev/null
		findmnt -no FSTYPE mnt
		change mnt
		databake umount mnt
		databake mount -q oci:img mnt --writable=layer -- sh -c "cat mnt/moved/a; ls mnt"
		pgrep -u $UID -x fuse-overlayfs -P 1 -r S || echo ended'
	assert_success
	assert_matches "$(xargs <<<"$output")" "^fuse.databake[^ ]*writable[^ ]* first more moved new ended$"
}

@test "SQLite reads and writes a database in WAL mode, on either overlay" {
	need sqlite3
	sqlite3 tree/labels.db 'pragma journal_mode=wal; create table t(n); insert into t values (1), (2)' >/dev/null
	databake build -q tree -o img >/dev/null
	chmod -R a+rX img
	run databake mount -q oci:img mnt -- sqlite3 mnt/labels.db 'select sum(n) from t'
	assert_contains "$output" "unable to open"
	# The second connection finds the row in the log that the first still has open.
	printf '%s\n' 'insert into t values (4);' ".system sqlite3 mnt/labels.db 'select sum(n) from t'" \
		'pragma journal_mode;' 'pragma integrity_check;' >script.sql
	assert_equal "$(databake mount -q oci:img mnt --writable -- sqlite3 mnt/labels.db <script.sql | xargs)" "7 wal ok"
	assert_equal "$(as_user 'databake mount -q oci:img mnt --writable >/dev/null
		sqlite3 mnt/labels.db <script.sql; databake umount mnt' | xargs)" "7 wal ok"
}

@test "datasets shuffles and maps what it loads from a writable mount" {
	need conda-python
	# One process does it all, as the import takes seconds.
	HF_HUB_OFFLINE=1 conda-python - <<-'PYTHON'
		import os, subprocess, datasets
		def databake(*words): subprocess.run(["databake", *words], check=True)
		datasets.Dataset.from_dict({"n": range(1000)}).save_to_disk("saved")
		databake("build", "-q", "saved", "-o", "img")
		databake("mount", "oci:img", "mnt", "--writable")
		rows = datasets.load_from_disk("mnt").shuffle(seed=1).map(lambda row: {"twice": 2 * row["n"]})
		twice = list(rows["twice"])
		assert twice != sorted(twice) == list(range(0, 2000, 2))
		assert os.path.samefile(os.path.dirname(rows.cache_files[0]["filename"]), "mnt")
	PYTHON
}

@test "--check --json gives the digest of every way to mount" {
	need_kernel_mounts
	for way in --lazy --unchecked --writable; do
		mount_image oci:img mnt "$way"
		assert_equal "$(databake mount --check mnt --json | jq -c '[.digest, .writable]')" "$(jq -c '[.digest, .writable]' <<<"$output")"
		assert_matches "$(jq -r .digest <<<"$output")" '^sha256:[0-9a-f]{64}$'
		databake umount mnt
	done
}

@test "--check --cached succeeds once all the data is here, and says when it cannot be" {
	head -c 40M /dev/urandom >tree/large
	databake build -q tree -o img >/dev/null
	mount_image oci:img idle --prefetch=none --cache-dir idle-cache
	run databake mount --check --cached idle
	assert_error 1 "has not begun"
	mount_image oci:img full --prefetch --cache-dir full-cache --cache-size 32MiB
	run timeout 60 databake mount --check --cached --foreground full
	assert_error 1 "does not fit"
	mount_image oci:img mnt --prefetch --cache-dir cache
	wait_until 60 databake mount --check --cached mnt
	rm -r img
	same_tree tree mnt
}
