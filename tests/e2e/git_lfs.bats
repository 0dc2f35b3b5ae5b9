#!/usr/bin/env bats
# Git LFS. The real git-lfs client makes and pushes the repositories; the LFS server is a stand-in.

load ../lib/common
load ../lib/git
load ../lib/same_image

setup() {
	common_setup
	need git git-lfs python3
	export DATABAKE_RETRY_SECONDS=1
	start_forge
	track_with_lfs repo '*.bin'
	echo readme >repo/README
	head -c 300000 /dev/urandom >repo/a.bin
	echo small >repo/b.bin
}

push() {
	commit_all repo
	publish repo set
	: >"$FORGE_LOG"
}

object_of() {
	sha256sum "$1" | cut -c 1-64
}

requests() {
	grep -c "$1" "$FORGE_LOG" || true
}

@test "objects replace their pointers, a hundred to a batch, with ranges for a large one" {
	mkdir repo/many
	seq 120 | split -l 1 --additional-suffix .bin - repo/many/
	cp repo/a.bin repo/twin.bin
	touch repo/empty.bin
	head -c 18000000 /dev/urandom >repo/large.bin
	push
	assert_contains "$(git -C repo cat-file blob HEAD:a.bin)" "oid sha256:"
	digest=$(digest_of "$FORGE/set.git" -o image)
	databake pull -q oci:image --extract baked
	assert diff -r --exclude .git repo baked
	assert_equal "$(requests objects/batch)" 2
	assert test "$(requests "$(object_of repo/large.bin).* 206")" -ge 3

	forge_quirk batch-limit 30
	forge_quirk no-ranges
	: >"$FORGE_LOG"
	assert_equal "$(digest_of "$FORGE/set.git")" "$digest"
	assert test "$(requests "$(object_of repo/large.bin)")" -le 2
}

@test "filters and --dry-run apply before anything is fetched" {
	push
	run databake build "$FORGE/set.git" --dry-run -o out
	assert_success
	assert_equal "$(requests objects/)" 0
	assert_same_image repo "$FORGE/set.git" --exclude a.bin
	assert_equal "$(requests "$(object_of repo/a.bin)")" 0
	assert_equal "$(requests "$(object_of repo/b.bin)")" 1
}

@test "expired links are asked for again, and cut downloads resume" {
	push
	forge_quirk dead-batches 2
	forge_quirk cut-downloads 70000
	assert_same_image repo "$FORGE/set.git"
	assert_equal "$(requests objects/batch)" 3
	assert test "$(requests ' 206 ')" -ge 4
	forge_quirk dead-batches 1000
	refuse_source "$FORGE/set.git"
	assert_error 1 403
	refute_contains "$output" expires=
}

@test "a missing or damaged object, or a spent quota, fails the build" {
	push
	head -c 300000 /dev/urandom >"$FORGE_ROOT/objects/$(object_of repo/a.bin)"
	refuse_source "$FORGE/set.git"
	assert_error 1 a.bin "hashes to"
	rm "$FORGE_ROOT/objects/$(object_of repo/a.bin)"
	refuse_source "$FORGE/set.git"
	assert_error 1 a.bin "Object does not exist" "git lfs push"
	refute_contains "$output" b.bin
	rm "$FORGE_ROOT/objects/$(object_of repo/b.bin)"
	refuse_source "$FORGE/set.git"
	assert_error 1 "object of a.bin is missing" "object of b.bin is missing"
	forge_quirk over-quota
	refuse_source "$FORGE/set.git"
	assert_error 1 "exceeded its LFS budget" "over its LFS quota"
}

@test "a pointer that no attribute covers is still resolved, unless pointers are allowed" {
	git lfs pointer --file repo/a.bin >repo/stray.dat 2>/dev/null
	push
	assert_same_image repo "$FORGE/set.git" --allow-lfs-pointers
	cp repo/a.bin repo/stray.dat
	assert_same_image repo "$FORGE/set.git"
}

@test "a pointer that needs an extension is refused" {
	git lfs pointer --file repo/a.bin 2>/dev/null | sed "2i ext-0-crypt sha256:$(object_of repo/b.bin)" >repo/secret.dat
	push
	refuse_source "$FORGE/set.git"
	assert_error 1 secret.dat extension
}

@test ".lfsconfig names another server, which gets no login" {
	local store_log=$FORGE_LOG
	git config -f repo/.lfsconfig lfs.url "$FORGE/elsewhere"
	start_forge home
	push
	refute test -e "$FORGE_ROOT/objects"
	forge_quirk token s3cret
	DATABAKE_GIT_TOKEN=s3cret assert_same_image repo "$FORGE/set.git"
	refute grep -q s3cret "$store_log"
}

@test "the login goes to the batch API, but not to a store on another host" {
	local store=$FORGE store_log=$FORGE_LOG store_root=$FORGE_ROOT
	start_forge home
	push
	cp -r "$FORGE_ROOT/objects" "$store_root/"
	forge_quirk token s3cret
	forge_quirk store "$store"
	DATABAKE_GIT_TOKEN=s3cret assert_same_image repo "$FORGE/set.git" --header "X-Team: data"
	assert_equal "$(requests 'objects/batch 200 oauth2:s3cret')" 1
	assert_equal "$(grep -c '^GET /objects/.* 200 -$' "$store_log")" 2
}

@test "a repository on this machine uses its own objects, and its origin for the rest" {
	push
	assert_same_image repo git+file://repo
	assert_equal "$(requests objects/)" 0
	git clone -q "$FORGE/set.git" pointers
	assert_contains "$(<pointers/a.bin)" "oid sha256:"
	assert_same_image repo git+file://pointers
	git -C pointers remote remove origin
	refuse_source git+file://pointers
	assert_error 1 .bin "git lfs fetch"
}

@test "over SSH, git-lfs-authenticate gives the server and a token" {
	need sshd ssh
	push
	start_sshd
	forge_quirk token from-ssh
	cat >"$SSHD_ROOT/bin/git-lfs-authenticate" <<-EOF
		#!/bin/sh
		[ "\$*" = "$FORGE_ROOT/set.git download" ] || exit 1
		[ "\$(cat "$PWD/command")" = "git-lfs-authenticate $FORGE_ROOT/set.git download" ] || exit 1
		echo '{"href": "$FORGE/set.git/info/lfs", "header": {"Authorization": "Bearer from-ssh"}, "expires_in": 600}'
	EOF
	# The command must be as git-lfs sends it, since some servers match it without a shell.
	cat >noting-ssh <<-EOF
		#!/bin/sh
		for last; do :; done
		echo "\$last" >"$PWD/command"
		exec $GIT_SSH_COMMAND "\$@"
	EOF
	chmod +x noting-ssh "$SSHD_ROOT/bin/git-lfs-authenticate"
	GIT_SSH_COMMAND=$PWD/noting-ssh
	assert_same_image repo "git+ssh://127.0.0.1$FORGE_ROOT/set.git"
}

@test "a token from git-lfs-authenticate without an address is for the server beside the repository" {
	push
	git config --global lfs.url git@127.0.0.1:ml/set
	# The forge is no proxy, so the request ends there, and the error tells where it was going.
	GIT_SSH_COMMAND="echo '{\"header\": {\"Authorization\": \"Bearer a\"}}'; :" https_proxy=$FORGE \
		refuse_source "$FORGE/set.git"
	assert_error 1 https://127.0.0.1/ml/set.git/info/lfs/objects/batch
}

@test "the path of a link that the server hands out is in no message" {
	push
	forge_quirk store "$FORGE/hush"
	run databake build "$FORGE/set.git" -o image --verbose
	assert_error 1 "$FORGE"
	refute_contains "$output" hush
}
