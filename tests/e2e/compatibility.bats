# What a release wrote opens in every later one. The fixtures were written by the first release: never make them again.
# Each line of images-v1.txt has a tag, its digest, and the arguments of its build.

load ../lib/common
load ../lib/build
load ../lib/forge
load ../lib/formats
load ../lib/mount
load ../lib/released

setup() {
	common_setup
	tar -xf "$REPO/tests/fixtures/images-v1.tar.xz"
	make_released_tree data
	mapfile -t IMAGES <"$REPO/tests/fixtures/images-v1.txt"
	assert_equal "${#IMAGES[@]}" 13
}

@test "each image of format 1 verifies, lists and gives back its files" {
	for line in "${IMAGES[@]}"; do
		read -r tag digest _ <<<"$line"
		echo "image $tag"
		databake verify -q "oci:images:$tag@$digest"
		extracts_to "oci:images:$tag" data
		assert_equal "$(databake ls "oci:images:$tag" text | wc -l)" 12
		assert cmp data/blocks <(databake cat "oci:images:$tag" blocks)
	done
}

@test "each image of format 1 can be added to" {
	put more/new
	cp -a data both
	cp more/new both
	for line in "${IMAGES[@]}"; do
		read -r tag _ <<<"$line"
		echo "image $tag"
		databake build -q "image:oci:images:$tag" more -o added
		extracts_to oci:added both
	done
}

@test "each filesystem image of format 1 mounts, in full and lazily" {
	need_fuse
	for tag in "${IMAGES[@]%% *}"; do
		[[ $tag != tar* ]] || continue
		echo "image $tag"
		databake mount -q "oci:images:$tag" full --cache-dir whole 3>&-
		databake mount -q "oci:images:$tag" lazy --lazy --cache-dir cache 3>&-
		for folder in full lazy; do
			diff -r --no-dereference data "$folder"
			test -x "$folder/copy.sh"
			databake umount "$folder"
		done
	done
}

# It holds the chunks of the image "layers", and the whole blob of "sqfs-lz4".
@test "a cache of format 1 keeps its size and counts, and serves its chunks and blobs with no request" {
	need_fuse
	tar -xf "$REPO/tests/fixtures/cache-v1.tar.xz"
	counts() { databake cache info --json --cache-dir cache | jq -c '[.size, .blobs, .requests, .fetched_bytes]'; }
	assert_equal "$(counts)" '[4000000,1,18,176480]'
	for blob in images/blobs/sha256/*; do
		[[ $(head -c 1 "$blob" | tr -d '\0') == '{' ]] || : >"$blob"
	done
	run databake mount oci:images:layers mnt --lazy --cache-dir empty
	assert_error 1 "layer sha256:"
	for way in "layers --lazy" "sqfs-lz4 --lazy" "sqfs-lz4 --quiet"; do
		mount_image "oci:images:${way% *}" mnt "${way#* }" --cache-dir cache
		refute grep -i damaged <<<"${stderr-}"
		same_tree data mnt
		databake umount mnt
	done
	assert_equal "$(counts)" '[4000000,1,18,176480]'
}

# The digests in digests.txt change only together with a line in the changelog.
@test "uncompressed builds give their known digests, and take no layer that lacks file times" {
	(cd data && find . -mindepth 1 | sort -r | tar --no-recursion -T - -czf ../data.tgz)
	while read -r tag digest arguments; do
		# shellcheck disable=SC2086 # several words
		bake $arguments -o images -t "$tag"
		assert_equal "$tag $(field digest) $(field previous_digest)" "$tag $digest $(golden "$tag")"
	done <"$REPO/tests/fixtures/digests.txt"
}

# golden TAG [FILE]: its digest in images-v1.txt, or in that file.
golden() {
	awk -v tag="$1" '$1 == tag { print $2 }' "$REPO/tests/fixtures/${2:-images-v1.txt}"
}

# The layout ./img, with two finished shards and their checkpoints for each of three images.
unpack_shards() {
	tar -xf "$REPO/tests/fixtures/shards-v1.tar.xz"
	mv shards img
}

@test "shards of format 1 are assembled to the digests of format 1" {
	unpack_shards
	for build in listed:layers unpacked:archive packed:sqfs-zstd; do
		tag=${build#*:}
		run databake assemble -q -o img -t "$tag" --shards 2 --build-id "${build%:*}"
		assert_output "oci:img:$tag@$(golden "$tag")"
		extracts_to "oci:img:$tag" data
	done
}

@test "a shard of a newer format is refused, and kept" {
	unpack_shards
	rm img/.checkpoint-shard-listed-1
	edited checkpoint-shard-listed-1 checkpoint-shard-listed-1 '.annotations["io.databake.shard"] = "2"'
	cp img/index.json before.json
	run timeout 20 databake assemble -o img -t layers --shards 2 --build-id listed --wait 1h
	assert_error 1 "shard 1" "of shard format 2, and this databake reads format 1" "the databake that made the shards"
	assert cmp before.json img/index.json
}

resume_shard() {
	bake data --layer-size 16KiB -o img -t layers --shard 0/2 --build-id again
}

@test "a checkpoint of format 1 is read, and its layers are made again with file times" {
	unpack_shards
	let_files_age
	resume_shard
	assert_error 0 "1 layer sent: files changed"
	assert_equal "$(field reused_layers)" 0
	resume_shard
	assert_error 0 "resuming an interrupted build"
	assert jq -e '.layers > 0 and .reused_layers == .layers' <<<"$output"
	bake data --layer-size 16KiB -o img -t layers --shard 1/2 --build-id again
	run databake assemble -q -o img -t layers --shards 2 --build-id again
	assert_output "oci:img:layers@$(golden layers digests.txt)"
}

@test "a checkpoint of another format, or with layers of one, is not resumed from" {
	local tag=checkpoint-layers.0-of-2
	let_files_age
	resume_shard
	edited $tag $tag '.annotations |= with_entries(.key |= sub("pending"; "pending.v2"))'
	resume_shard
	assert_error 0 "$tag is not a checkpoint that this databake reads"
	assert_equal "$(field reused_layers)" 0
	edited $tag $tag '.layers[].annotations["io.databake.format"] = "2"'
	resume_shard
	assert_equal "$(field reused_layers)" 0
}

# edit_blob LAYOUT DESCRIPTOR JQ_ARGUMENT...: stores a changed copy of a JSON blob, and prints its descriptor.
edit_blob() {
	local hash
	jq -c "${@:3}" "$1/blobs/sha256/$(jq -r '.digest[7:]' <<<"$2")" >blob
	read -r hash _ < <(sha256sum blob)
	jq -c ".digest = \"sha256:$hash\" | .size = $(wc -c <blob)" <<<"$2"
	mv blob "$1/blobs/sha256/$hash"
}

@test "a build record of a newer format is not believed, and the build says so" {
	local referrer statement hash
	hash=$(grep -l "\"subject\":.*$(golden layers)" images/blobs/sha256/*)
	referrer=$(jq -c ".manifests[] | select(.digest == \"sha256:${hash##*/}\")" images/index.json)
	statement=$(edit_blob images "$(jq '.layers[0]' "$hash")" '.predicate.buildDefinition.buildType |= sub("v1"; "v2")')
	jq "(.manifests[] | select(. == $referrer)) = $(edit_blob images "$referrer" ".layers[0] = $statement")" \
		images/index.json >index.json
	mv index.json images
	bake data --layer-size 16KiB -o images -t layers
	assert_error 0 "of the type urn:databake:build:v2" "so all files are read"
	assert_equal "$(field digest) $(field fetched_bytes)" "$(golden layers digests.txt) $(field bytes)"
}
