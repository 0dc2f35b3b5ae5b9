#!/usr/bin/env bats
# Many lazy mounts in one process, with credentials of their own at a real registry.

load ../lib/common
load ../lib/registry
load ../lib/mount

# make_set NUMBER [OPTION...]: 30 files of 4 to 120 KB, which compress a little.
make_set() {
	local file
	for file in {10..39}; do
		mkdir -p "$SETS/$1/${file:0:1}"
		head -c $(((file - 9) * 3000)) /dev/urandom | base64 >"$SETS/$1/${file:0:1}/$file"
	done
	databake build -q "$SETS/$1" -t "$REGISTRY/set$1:v1" --push "${@:2}" >/dev/null
}

setup_file() {
	common_setup
	have docker-registry || return 0
	export SETS=$PWD/sets
	start_registry
	make_set 0
	make_set 1 --layer-size 1MiB
	make_set 2 --compress lz4
	make_set 3 --format squashfs
	make_set 4
	make_set 5 --format squashfs
}

setup() {
	common_setup
	need docker-registry htpasswd python3
	need_fuse
	for user in {0..4}; do
		htpasswd -Bbn -C 4 "user$user" "secret$user"
	done >logins
	start_registry guarded "REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY=$REGISTRY_ROOT" REGISTRY_AUTH_HTPASSWD_REALM=test \
		"REGISTRY_AUTH_HTPASSWD_PATH=$PWD/logins"
}

many_mounts() {
	python3 "$REPO/tests/tools/many_mounts.py" "${DATABAKE%/*}/tests/tools/mount_host" "$REGISTRY" "$1" 3>&-
}

@test "50 mounts read right while 1,000 others come and go, and memory, threads and descriptors do not grow" {
	many_mounts nothing_grows
}

@test "revoked credentials fail their own mount, and not another of the same image" {
	many_mounts revoked_credentials
}
