#!/usr/bin/env bats
# Rebuilds send only what changed, and an interrupted push goes on. The proxy's log is the witness.
# shellcheck disable=SC2030,SC2031,SC2154 # each test has its own NAME, and run sets stderr

load ../lib/common
load ../lib/readers
load ../lib/build
load ../lib/registry
load ../lib/proxy

setup_file() {
	common_setup
	if have docker-registry; then start_registry; fi
	export AGED=$PWD
	make_files data 400 10000
	make_files rewritten 400 10000
	make_files edited 400 10000
	mkdir shards
	local class
	for class in 0 1 2 3; do tar -czf shards/part$class.tgz -C data class$class; done
	cp -r shards changing-shards
	tar -czf data.tgz -C data .
	tar -cf data.tar -C data .
	let_files_age
}

setup() {
	common_setup
	need docker-registry jq
	NAME=test$BATS_TEST_NUMBER
	start_proxy "$REGISTRY"
}

# push SOURCE [FLAG...]: to the test's tag, with a fresh log.
push() {
	: >"$PROXY_LOG"
	bake "$@" -t "$PROXY/$NAME:${TAG:-v1}" --push --layer-size 200K
}

# How many uploads closed with the digest of one of the image's layers.
layers_sent() {
	databake inspect --json "$REGISTRY/$NAME:${TAG:-v1}" | jq -er '.layers[].digest[7:]' >digests || return
	grep '^PUT .*/uploads/' "$PROXY_LOG" | grep -cFf digests
}

assert_equals_clean_build() {
	local digest
	digest=$(field digest)
	rm -rf clean
	assert_equal "$(databake build -q "$@" -o clean --layer-size 200K --json | jq -r .digest)" "$digest"
	assert databake verify -q "$REGISTRY/$NAME:${TAG:-v1}"
}

@test "an unchanged source is neither read nor sent" {
	need strace
	push "$AGED/data"
	assert_equal "$(layers_sent)" "$(field layers)"
	local digest
	digest=$(field digest)
	: >"$PROXY_LOG"
	run --separate-stderr strace -f -o calls -e trace=open,openat env LSAN_OPTIONS=detect_leaks=0 \
		databake build --json "$AGED/data" -t "$PROXY/$NAME:v1" --push --layer-size 200K
	assert_success
	assert grep -q class3 calls
	refute grep -q '\.bin' calls
	assert_equal "$(proxy_sent blobs/uploads) $(field fetched_bytes) $(field uploaded_bytes)" "0 0 0"
	assert_equal "$(field reused_layers) $(field changed) $(field previous_digest)" "$(field layers) false $digest"
}

@test "a fresh copy is read once but not sent, and the build says why" {
	push "$AGED/data"
	push "$AGED/rewritten"
	assert_equal "$(layers_sent) $(field fetched_bytes) $(field changed)" "0 4000000 false"
	assert_contains "$stderr" "read but not sent: the content is the same"
	push "$AGED/rewritten"
	assert_equal "$(field fetched_bytes)" 0
}

@test "files that are too new to trust are read again" {
	make_files data 20 1000
	touch -d '1 day ago' data/*/*
	push data
	chmod -R u+w data
	push data
	assert_equal "$(layers_sent) $(field fetched_bytes)" "0 20000"
	assert_contains "$stderr" "within 2 s"
}

@test "two mounted images with the same inodes and times are told apart" {
	need_filesystem erofs
	need mkfs.erofs
	local version
	mkdir mounted empty
	for version in one two; do
		put data/file $version
		mkfs.erofs --quiet -T 1700000000 $version.erofs data
		unshare --mount sh -ec "mount -o ro,loop $version.erofs mounted
			databake build -q mounted -o direct
			mount -t overlay -o lowerdir=mounted:empty overlay mounted
			databake build -q mounted -o overlaid"
		assert_equal "$(databake cat oci:direct file) $(databake cat oci:overlaid file)" "$version $version"
	done
}

@test "a new SOURCE_DATE_EPOCH or label changes no layer" {
	push "$AGED/data"
	SOURCE_DATE_EPOCH=1700000000 push "$AGED/data" --label a=b
	assert_equal "$(layers_sent) $(field fetched_bytes) $(field changed)" "0 0 true"
}

@test "a file that is rewritten with its size and mtime, added or removed costs its own layers" {
	local data=$AGED/edited file=$AGED/edited/class4/00204.bin
	push "$data"
	touch -r "$file" times
	echo changed | dd of="$file" conv=notrunc status=none
	touch -r times "$file"
	let_files_age
	push "$data"
	assert_equal "$(layers_sent) $(field changed)" "1 true"
	assert_contains "$stderr" "1 layer sent: files changed"
	assert_equals_clean_build "$data"

	rm "$data/class7/00107.bin"
	put "$data/class2/00152-new.bin"
	push "$data"
	assert test "$(field uploaded_bytes)" -lt 800000 -a "$(field fetched_bytes)" -lt 800000
	assert_contains "$stderr" "files were added, removed"
	assert_equals_clean_build "$data"
}

@test "layers are found through any tag, :latest and --cache-from" {
	TAG=latest push "$AGED/data"
	TAG=monday push "$AGED/data"
	assert_equal "$(TAG=monday layers_sent) $(field fetched_bytes)" "0 0"
	NAME=$NAME-other
	push "$AGED/data" --cache-from "$PROXY/${NAME%-other}:monday" --cache-from "$PROXY/nothing:here"
	assert_equal "$(layers_sent) $(field fetched_bytes)" "0 0"
	assert_contains "$stderr" "nothing is reused from $PROXY/nothing:here"
	TAG=tuesday push "$AGED/data" -t "$PROXY/$NAME:v1"
	assert_equal "$(TAG=tuesday layers_sent) $(field fetched_bytes)" "0 0"
	TAG=tuesday assert_equals_clean_build "$AGED/data"
}

@test "--no-cache reads everything again" {
	push "$AGED/data"
	push "$AGED/data" --no-cache
	assert_equal "$(field fetched_bytes) $(field reused_layers) $(field changed)" "4000000 0 false"
}

@test "a blob that the registry has lost is sent again" {
	push "$AGED/data"
	local lost
	lost=$(databake inspect --json "$REGISTRY/$NAME:v1" | jq -r '.layers[3].digest')
	curl -fsS -X DELETE "http://$REGISTRY/v2/$NAME/blobs/$lost"
	push "$AGED/data"
	assert_equal "$(layers_sent)" 1
	assert_contains "$stderr" "no longer stored"
	assert_equals_clean_build "$AGED/data"
}

@test "an image that was copied without its record still spares the upload" {
	need skopeo
	bake "$AGED/data" -o layout --layer-size 200K
	skopeo copy -q --all --preserve-digests --dest-tls-verify=false oci:layout:latest "docker://$REGISTRY/$NAME:v1"
	push "$AGED/data"
	assert_equal "$(layers_sent)" 0
	assert_contains "$stderr" "no build record"
}

@test "image: takes no layer on the word of a build record that was attached to it" {
	need oras
	local format=(--format tar --compress zstd) name record
	for name in other base; do
		put $name/file $name
		TAG=$name push $name "${format[@]}"
	done
	record=$(oras discover --plain-http --format json "$REGISTRY/$NAME:other" | jq -r '(.referrers // .manifests)[0].digest')
	record=$(oras manifest fetch --plain-http "$REGISTRY/$NAME@$record" | jq -r '.layers[0].digest')
	cp "$(registry_blob "$record")" statement
	bake "image:$REGISTRY/$NAME:base" -o before "${format[@]}"
	refute_contains "$stderr" "not reused"
	oras attach --plain-http --artifact-type application/vnd.in-toto+json -a io.databake.record=1 \
		-a org.opencontainers.image.created=2999-01-01T00:00:00Z "$REGISTRY/$NAME:base" statement
	bake "image:$REGISTRY/$NAME:base" -o after "${format[@]}"
	assert_equal "$(databake cat oci:after file)" base
	assert_contains "$stderr" "not reused"
}

@test "an unchanged archive is not unpacked again, unless an option changes what it gives" {
	push "$AGED/data.tgz"
	push "$AGED/data.tgz"
	assert_equal "$(layers_sent) $(field fetched_bytes) $(field files)" "0 0 400"
	push "$AGED/data.tgz" --exclude class3
	assert_equal "$(field files)" 360
	assert_equals_clean_build "$AGED/data.tgz" --exclude class3
	echo "class1/00001.bin,first/" >map.csv
	push "$AGED/data.tgz" --path-map map.csv
	echo "class1/00001.bin,other/" >map.csv
	push "$AGED/data.tgz" --path-map map.csv
	assert_equal "$(databake ls "$REGISTRY/$NAME:v1" other)" 00001.bin
}

@test "--file beside an image has the same bytes when the layers are reused" {
	find "$AGED/data" -type f -printf '%P\n' | sort -r | tar -czf data.tgz -C "$AGED/data" -T -
	let_files_age
	push data.tgz --file first.erofs
	push data.tgz --file second.erofs
	assert_equal "$(layers_sent)" 0
	assert cmp first.erofs second.erofs
}

@test "of many archives only the changed one is fetched" {
	local shards=$AGED/changing-shards
	push "$shards" --extract
	tar -czf "$shards/part2.tgz" -C "$AGED/data" class8
	push "$shards" --extract
	assert_equal "$(field fetched_bytes)" "$(wc -c <"$shards/part2.tgz")"
	assert_equals_clean_build "$shards" --extract
}

@test "a layout is a cache too, and -o with --push reads the source once" {
	bake "$AGED/data" -o layout -t "$PROXY/$NAME:v1" --push --layer-size 200K
	assert_equal "$(field fetched_bytes) $(layers_sent)" "4000000 $(field layers)"
	assert_matches "$(field reference)" "^$PROXY/"
	bake "$AGED/data" -o layout -t v1 --layer-size 200K
	assert_equal "$(field fetched_bytes) $(field changed)" "0 false"
}

@test "--max-shrink keeps a half-written source from replacing a good tag" {
	push "$AGED/data"
	local digest
	digest=$(field digest)
	: >"$PROXY_LOG"
	run databake build "$AGED/data" --exclude 'class[0-4]' --max-shrink 10% -t "$PROXY/$NAME:v1" --push
	assert_error 1 "shrank from 400 to 200 files, by 50.0%"
	assert_equal "$(proxy_sent uploads)" 0
	run databake build "$AGED/data.tgz" --exclude 'class[0-4]' --max-shrink 10 -t "$PROXY/$NAME:v1" --push
	assert_error 1 shrank
	make_files cut 400 100
	run databake build cut --max-shrink 10 -t "$PROXY/$NAME:v1" --push
	assert_error 1 "4,000,000 to 40,000 bytes"
	assert_equal "$(databake inspect --json "$REGISTRY/$NAME:v1" | jq -r .digest)" "$digest"
	push "$AGED/data" --exclude class0 --max-shrink 10
}

# kill_at RULE SOURCE...: kills a push when the proxy holds it and its checkpoint has RECORDED layers (1), which
# it lists in ./finished.
kill_at() {
	local proxy=$PROXY log=$PROXY_LOG build
	start_proxy "$REGISTRY" --rule "$1 do=hold"
	DATABAKE_CHECKPOINT_SECONDS=0.1 databake build -q "${@:2}" -t "$PROXY/$NAME:v1" --push --layer-size 200K 3>&- &
	build=$!
	wait_until 30 test -e "$PROXY_LOG.held"
	wait_until 30 checkpoint_holds "$NAME" v1 "${RECORDED:-1}"
	kill -KILL $build
	wait $build || true
	stop_server "proxy-${PROXY#*:}"
	PROXY=$proxy PROXY_LOG=$log
	sleep 0.2
	registry_manifest "$NAME" checkpoint-v1 | jq -r '.layers[].digest' >finished
}

assert_sends_only_the_rest() {
	local digests finished
	push "$@"
	digests=$(databake inspect --json "$REGISTRY/$NAME:v1" | jq -r '.layers[].digest')
	finished=$(grep -cFf finished <<<"$digests" || true)
	assert test "$finished" -gt 0
	assert_equal "$(layers_sent)" $(($(field layers) - finished))
	assert_equals_clean_build "$@"
}

@test "after kill -9 at any kind of request the old tag is intact, and only unrecorded layers are read and sent" {
	local rule before
	put old/file
	for rule in "method=PATCH from=9" "method=PUT path=uploads from=9" "method=POST from=14" \
		"method=PUT path=manifests/sha256" 'method=PUT path=manifests/v1$'; do
		NAME=${NAME}x
		push old
		before=$(field digest)
		kill_at "$rule" "$AGED/data" -j2
		assert_equal "$(databake inspect --json "$REGISTRY/$NAME:v1" | jq -r .digest)" "$before"
		assert_sends_only_the_rest "$AGED/data"
		assert test "$(field fetched_bytes)" -le "$(field uploaded_bytes)"
		refute_contains "$(registry_tags "$NAME")" checkpoint
	done
}

@test "another machine, with its own copy of the files, resumes too" {
	kill_at "method=PATCH from=9" "$AGED/data"
	assert_sends_only_the_rest "$AGED/rewritten"
}

@test "archives resume: a plain tar reads only the rest, a compressed one sends only the rest" {
	kill_at "method=PATCH from=9" "$AGED/data.tar"
	assert_sends_only_the_rest "$AGED/data.tar"
	assert test "$(field fetched_bytes)" -le "$(field uploaded_bytes)"
	NAME=${NAME}x
	kill_at "method=PATCH from=9" "$AGED/data.tgz"
	assert_sends_only_the_rest "$AGED/data.tgz"
	NAME=${NAME}x
	RECORDED=7 kill_at "method=PATCH from=8" "$AGED/shards" --extract -j1
	assert_sends_only_the_rest "$AGED/shards" --extract
	assert test "$(field fetched_bytes)" -le $(($(cat "$AGED"/shards/part[23].tgz | wc -c)))
}

@test "the layers of an archive that failed its hash are not taken for those of the sound one" {
	local archive hash
	tar -cf sound.tar --sort=name -C "$AGED/data" .
	cp sound.tar damaged.tar
	printf damage | dd of=damaged.tar bs=1 seek=5000 conv=notrunc status=none
	for archive in sound damaged; do
		python3 -c 'import gzip, sys; sys.stdout.buffer.write(gzip.compress(sys.stdin.buffer.read(), 0))' \
			<$archive.tar >$archive.tgz
	done
	hash=$(sha256sum sound.tgz | cut -d ' ' -f 1)
	cp damaged.tgz data.tgz
	run databake build data.tgz --sha256 "$hash" -j1 -t "$PROXY/$NAME:v1" --push --layer-size 200K
	assert_error 1 "hashes to"
	cp sound.tgz data.tgz
	push data.tgz --sha256 "$hash"
	assert_contains "$stderr" resuming
	assert_equals_clean_build data.tgz
}

@test "where a checkpoint cannot be removed, it is emptied" {
	start_registry keeps REGISTRY_STORAGE_DELETE_ENABLED=false
	kill_at "method=PATCH from=9" "$AGED/data"
	PROXY=$REGISTRY push "$AGED/data"
	run curl -fsS -H 'Accept: application/vnd.oci.image.manifest.v1+json' "http://$REGISTRY/v2/$NAME/manifests/checkpoint-v1"
	assert_equal "$(field 'layers | map(.size) | add < 1000')" true
}

@test "a registry that refuses the EROFS tag, the record or the checkpoint still gets the image" {
	start_proxy "$REGISTRY" --rule 'method=PUT path=checkpoint do=status:400' \
		--rule 'method=PUT path=manifests/sha256 from=4 do=status:400' --latency 10
	DATABAKE_CHECKPOINT_SECONDS=0.01 push "$AGED/data"
	assert_contains "$stderr" "sibling tag was refused"
	assert_contains "$stderr" "the build record was refused"
	assert_contains "$stderr" "no checkpoint can be kept"
	assert_equal "$(registry_tags "$NAME") $(field native_reference)" "v1 null"
	assert_equals_clean_build "$AGED/data"
}
