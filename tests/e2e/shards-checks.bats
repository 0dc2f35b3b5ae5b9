#!/usr/bin/env bats
# What shards and `assemble` refuse: shards that disagree, are lost or stale, or together make a bad tree.
# shellcheck disable=SC2154,SC2030,SC2031

load ../lib/common
load ../lib/readers
load ../lib/web
load ../lib/build
load ../lib/shards

setup_file() {
	common_setup
	make_shard_sources
}

setup() {
	common_setup
	work_in_memory
}

# pack NAME: ./NAME.tgz from the directory NAME, too large to share a group.
pack() {
	make_files "$1/$1" 10 10000 "$1"
	tar -czf "$1.tgz" -C "$1" .
}

@test "the shard that saw another source or had other options is named" {
	cp -r "$DATA" data
	shards 3 data -o out
	while IFS='|' read -r change flag complaint; do
		rm -rf data && cp -r "$DATA" data
		(cd data && eval "$change")
		shard 0/3 data -o out "$flag"
		assemble 3 -o out
		assert_unpublished "shard 0 followed another plan than shard 1" "$complaint"
	done <<-'CASES'
		put new|-q|saw 61 files of 1,200,004 bytes in
		echo >>class1/00001.bin|-q|1,200,001 bytes
		mv class1/00001.bin class1/00001.bim|-q|other names
		chmod +x class1/00001.bin|-q|other paths or modes
		true|--into=x|other paths
		true|--label=a=b|another --label
		true|--compress=zstd|another --compress
	CASES
	shard 0/4 data -o out
	assemble 3 -o out
	assert_unpublished "shard 0: it was made as one of 4, not of 3"
	shard 0/3 data -o out -t other
	assemble 3 -o out
	assert_unpublished "shard 0 was made for the tag other"
	shard 0/3 "$DATA" -o out
	assemble 3 -o out
	assert_as_one_machine "$DATA"
	assert_contains "$stderr" "other file times or inodes"
}

@test "a file that is rewritten at the same size between two shards is caught" {
	cp -r "$DATA" data
	shard 0/2 data -o out
	noise 20000 1 >data/class7/00017.bin
	shard 1/2 data -o out
	assemble 2 -o out
	assert_unpublished "class7/00017.bin" "changed between the starts of shard 0 and shard 1"
	shard 0/2 data -o out
	assemble 2 -o out
	assert_as_one_machine data
}

@test "a copy with other content at the same sizes is caught" {
	make_files other 60 20000 other
	shard 0/2 "$DATA" -o out
	shard 1/2 other -o out
	assemble 2 -o out
	assert_unpublished "shards 0 and 1 saw different content in class0/00000.bin"
}

@test "writes are caught when they touch every part of a source, and between shards other than the first" {
	mkdir data
	for number in {100..739}; do echo a >"data/$number"; done
	cp -r data copy
	shard 0/3 copy -o out
	shard 1/3 data -o out
	for number in {100..739..5}; do echo b >"data/$number"; done
	shard 2/3 data -o out
	assemble 3 -o out
	assert_unpublished "100, or a file soon after it, changed between the starts of shard 1 and shard 2"
}

@test "a source may lie partly on shared storage and partly on each node" {
	local shared=$BATS_TEST_TMPDIR/shared
	# Another filesystem than that of $shared; teardown removes what the link names.
	[[ -L $(scope_dir)/memory ]] || ln -s "$(mktemp -d -p /dev/shm)" "$(scope_dir)/memory"
	cd -P "$(scope_dir)/memory"
	cp -r "$DATA" "$shared"
	for number in 0 1; do
		put "node$number/labels" same
		ln -s "$shared" "node$number/images"
		shard $number/2 node$number --follow-symlinks -o out
	done
	noise 20000 1 >"$shared/class7/00017.bin"
	shard 1/2 node1 --follow-symlinks -o out
	assemble 2 -o out
	assert_unpublished "images/class7/00017.bin" "changed between"
	shard 0/2 node0 --follow-symlinks -o out
	assemble 2 -o out
	assert_as_one_machine node0 --follow-symlinks
}

@test "an id that is used again never passes the earlier image off as the new one" {
	local waiter
	cp -r "$DATA" data
	shards 2 data -o out
	assemble 2 -o out
	assemble 2 -o out --wait 1s
	assert_error 1 "shards 0-1 of build job have not finished" "since an image was assembled" "without --wait"
	noise 20000 1 >data/class7/00017.bin
	shard 0/2 data -o out
	assemble 2 -o out
	assert_error 1 "shard 1 of build job has not finished"

	databake assemble -o out --shards 2 --build-id job --wait 1m >result 2>messages 3>&- &
	waiter=$!
	wait_until 10 grep -q "waiting for shard 1" messages
	# Of a shard that runs again during the wait, the last run counts.
	put data/new
	shard 0/2 data -o out
	shard 1/2 data -o out
	wait $waiter
	assert_equal "$(<result)" "oci:out:latest@$(digest_of data --layer-size 100K)"
}

@test "a lost layer is blamed on its shard, which then stores it again" {
	local manifest blob
	shards 3 "$DATA" -o out --format squashfs
	manifest=$(jq -r '.reference | sub(".*@sha256:"; "")' shard-2.json)
	for blob in $(jq -r '.layers[1, 2].digest' "out/blobs/sha256/$manifest"); do
		rm "out/blobs/${blob/://}"
		assemble 3 -o out
		assert_unpublished "shard 2: its layer $blob is no longer stored"
		shard 2/3 "$DATA" -o out --format squashfs
	done
	assemble 3 -o out
	assert_as_one_machine "$DATA" --format squashfs
	refute_contains "$stderr" "file times"
	databake verify -q oci:out
}

@test "paths that clash between shards are refused by name, or settled as one machine settles them" {
	put a/same equal && put b/same equal && put a/label cat && put b/label dog
	pack a && pack b
	shards 2 a.tgz b.tgz --unpack -o out
	assemble 2 -o out
	assert_unpublished "label is given different content" "a.tgz (shard " "b.tgz (shard "
	for rule in first:cat last:dog; do
		ID=$rule shards 2 a.tgz b.tgz --unpack -o out --on-conflict "${rule%:*}"
		ID=$rule assemble 2 -o out
		assert_as_one_machine a.tgz b.tgz --unpack --on-conflict "${rule%:*}"
		untar_layout out "tree-${rule%:*}"
		assert_equal "$(<"tree-${rule%:*}/label")" "${rule#*:}"
	done
}

@test "symlinks and emptiness are judged on the tree of all shards" {
	mkdir -p a b/deep/er
	ln -s deep/er/up/b a/inside && ln -s ../.. b/deep/er/up
	pack a && pack b
	shards 2 a.tgz b.tgz --unpack -o good
	assemble 2 -o good
	assert_as_one_machine a.tgz b.tgz --unpack
	refute_contains "$stderr" dangles
	ln -s deep/er/up/.. a/outside
	pack a
	shards 2 a.tgz b.tgz --unpack -o out
	assemble 2 -o out
	assert_unpublished "a.tgz (shard " "the symlink outside points outside"
	shards 3 "$ARCHIVES" --extract --exclude '*.bin' -o out
	assemble 3 -o out
	assert_unpublished "is empty"
	shards 3 "$ARCHIVES" --extract --include '**/p4/**' -o out
	assemble 3 -o out
	assert_as_one_machine "$ARCHIVES" --extract --include '**/p4/**'
}

@test "--max-shrink holds for the whole of the shards' archives" {
	databake build -q "$ARCHIVES" --extract -o out
	shards 2 "$ARCHIVES" --extract --exclude part0.tgz -o out --max-shrink 10
	assemble 2 -o out
	assert_error 1 "shrank from 60 to 50 files"
	assemble 2 -o out --max-shrink 20
	assert_equal "$(field files)" 50
}

@test "what cannot work is a usage error, and writes nothing" {
	while IFS='|' read -r words complaint; do
		read -ra words <<<"$words"
		run databake "${words[@]}" <"$ARCHIVES/part0.tgz"
		assert_error 2 "$complaint"
	done <<-CASES
		build $DATA -o out --shard 0/2|needs --build-id
		build $DATA -o out --build-id x|needs --shard
		build $DATA -o out --build-id x --shard 2/2|the last of 2 is 1/2
		build $DATA -o out --build-id x --shard /2|not I/N
		build $DATA -o out --build-id x --shard 0/0|1 to 4096
		build $DATA -o out --build-id x --shard 0/2 --digest-file d|belongs to assemble
		build $DATA --file x.sqfs --build-id x --shard 0/2|cannot be written by shards
		build - -o out --build-id x --shard 0/2|is a pipe
		assemble -o out --shards 2|needs --shards N and --build-id
		assemble --shards 2 --build-id x|where the shards are
		assemble -o out --shards 2 --build-id x --wait soon|not a time
	CASES
	assert_equal "$(ls -A)" ""
}
