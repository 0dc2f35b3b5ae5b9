# A file's mtime follows from its content. v1 and v2 hold the same names and sizes, and differ in one byte in the middle
# of `large` and of `small`. GNU tar, the kernel and the tools that cache by mtime are the oracles.

load ../lib/common
load ../lib/build
load ../lib/formats
load ../lib/git
load ../lib/minio
load ../lib/mount
load ../lib/registry
load ../lib/node
load ../lib/web

FIXED=315619200
LARGE=$((9 << 20))

# make_versions DIR BYTES
make_versions() {
	mkdir -p "$1/v1/folder"
	noise "$2" 1 >"$1/v1/large"
	noise 5000 2 >"$1/v1/small"
	noise 5000 3 >"$1/v1/folder/same"
	: >"$1/v1/empty"
	ln -s small "$1/v1/link"
	cp -a "$1/v1" "$1/v2"
	printf x | dd of="$1/v2/large" bs=1 seek=$(($2 / 2)) conv=notrunc status=none
	printf x | dd of="$1/v2/small" bs=1 seek=2500 conv=notrunc status=none
}

setup_file() {
	export V=$BATS_FILE_TMPDIR/versions
	make_versions "$V" $LARGE
}

# times_in DIR: of large, small and folder/same. Fails unless each is in the range, and all else has the fixed time.
times_in() {
	local time
	assert_equal "$(find "$1" -mindepth 1 \( ! -type f -o -empty \) -printf '%Ts\n' | sort -u)" $FIXED || return
	for time in $(cd "$1" && stat -c %Y large small folder/same); do
		assert test "$time" -gt $FIXED -a "$time" -lt 1577836800 || return
		printf '%s ' "$time"
	done
}

# baked_times BUILD_ARGUMENT...: as GNU tar unpacks them from ./image, which it leaves in ./unpacked.
baked_times() {
	rm -rf unpacked
	databake build -q -o image "$@" >/dev/null && untar_layout image unpacked && times_in unpacked
}

# assert_follow_content TIMES_OF_V1 TIMES_OF_V2
assert_follow_content() {
	local old new
	read -ra old <<<"$1" && read -ra new <<<"$2"
	assert_equal "${#old[@]} ${#new[@]}" "3 3"
	assert_not_equal "${old[0]}" "${new[0]}"
	assert_not_equal "${old[1]}" "${new[1]}"
	assert_equal "${old[2]}" "${new[2]}"
}

# source_follows_content FUNCTION BUILD_ARGUMENT...: FUNCTION DIR puts a version where the build finds it. The second
# build starts from the first one's record, and must still give the digest of a clean build.
source_follows_content() {
	local version times=()
	rm -rf image
	for version in v1 v2; do
		"$1" "$V/$version"
		times+=("$(baked_times "${@:2}")")
		assert cmp "$V/$version/large" unpacked/large
	done
	assert_follow_content "${times[@]}"
	assert_equal "$(digest_of "${@:2}" --jobs 1)" "$(databake inspect --json oci:image | jq -r .digest)"
}

@test "one byte in the middle of a 100 MB file gives it a new time, and touching it does not" {
	make_versions . 100000000
	before=$(baked_times v1)
	assert_follow_content "$before" "$(baked_times v2)"
	touch v1/large v1/small
	assert_equal "$(baked_times v1 --no-cache)" "$before"
}

@test "a directory, each kind of local archive and a pipe give the same times" {
	need zip 7z
	expected=$(baked_times "$V/v1")
	tar -C "$V/v1" -cf v1.tar . && gzip -1k v1.tar
	(cd "$V/v1" && zip -qry1 "$OLDPWD/v1.zip" . && 7z a -mx0 -snl "$OLDPWD/v1.7z" . >/dev/null)
	for archive in v1.tar v1.tar.gz v1.zip v1.7z; do
		assert_equal "$archive $(baked_times $archive)" "$archive $expected"
	done
	assert_equal "$(baked_times - <v1.tar)" "$expected"
}

@test "every format shows the same times through tar, the kernel, FUSE and pull" {
	need_kernel_mounts
	need_fuse
	need zstd
	for version in v1 v2; do
		expected=$(baked_times "$V/$version")
		for format in erofs:none erofs:lz4 squashfs:zstd; do
			bake_as "$format" "$V/$version" -o image
			rm -rf unpacked extracted && untar_layout image unpacked
			assert_equal "$(times_in unpacked)" "$expected"
			mkdir -p mounted
			mount -t "${format%:*}" -o loop,ro "$(layer_files image "latest-${format%:*}")" mounted
			assert_equal "$(times_in mounted)" "$expected"
			umount mounted
			mount_image oci:image mounted --lazy --cache-dir cache
			assert_equal "$(times_in mounted)" "$expected"
			databake umount mounted
			databake pull -q oci:image --extract extracted
			assert_equal "$(times_in extracted)" "$expected"
			rm -rf image
		done
	done
}

@test "a single file has the same times, from build and from pull" {
	need fsck.erofs unsquashfs
	expected=$(baked_times "$V/v1")
	tar -C "$V/v1" -czf v1.tgz .
	for file in data.erofs data.sqfs; do
		for command in "build $V/v1" "build v1.tgz" "pull oci:image"; do
			# shellcheck disable=SC2086 # several words
			databake $command -q --file $file
			rm -rf unpacked && unpack_file $file unpacked
			assert_equal "$command $(times_in unpacked)" "$command $expected"
			rm $file
		done
	done
}

# Each is put in place with a time of its own, from which nginx makes its ETag.
serve_files() {
	cp "$1"/{large,small,folder/same} www
	tar -C "$1" -cf www/all.tar .
	rm -f www/all.zip && (cd "$1" && zip -qry0 "$OLDPWD/www/all.zip" .)
	touch -d "200${1: -1}-01-01" www/*
}

sent_bytes() {
	awk '{ sum += $2 } END { print sum + 0 }' "$WEB_LOG"
}

# web_follows_content SCRATCH [NGINX_DIRECTIVES]: a list, a tar and a zip, each downloaded once.
web_follows_content() {
	need nginx zip
	mkdir www extra && : >extra/empty
	start_nginx web "$PWD/www" "${2-}"
	printf '%s\n' "$WEB/large" "$WEB/small" "$WEB/same folder/same" >links.txt
	for source in "urls:links.txt extra" "$WEB/all.tar" "$WEB/all.zip"; do
		echo "source $source"
		# shellcheck disable=SC2086 # several words
		source_follows_content serve_files $source
		serve_files "$V/v1"
		: >"$WEB_LOG"
		# shellcheck disable=SC2086
		bake $source -o image
		assert test "$(sent_bytes)" -lt $((LARGE * 5 / 4))
	done
	bake urls:links.txt --dry-run
	assert_equal "$(field scratch_bytes)" "$1"
}

@test "a web server's large file takes its time from the ETag or a zip's CRC, with no scratch" {
	web_follows_content 0
}

@test "a large file with no ETag is downloaded once, into scratch" {
	web_follows_content $LARGE "etag off;"
}

@test "the twin of a packed layer has the times of a large download too" {
	need nginx unsquashfs zstd
	for directive in "etag on;" "etag off;"; do
		start_nginx "web${directive//[^a-z]/}" "$V/v1" "$directive"
		bake "$WEB/large" -o image --format squashfs
		rm -rf unpacked packed && untar_layout image unpacked
		unsquashfs -quiet -no-progress -dest packed "$(layer_files image latest-squashfs)"
		assert cmp "$V/v1/large" packed/large
		assert_equal "$(stat -c %Y packed/large)" "$(stat -c %Y unpacked/large)"
		assert test "$(sent_bytes)" -lt $((LARGE * 5 / 4))
	done
}

@test "a bucket's files get new times" {
	need minio rclone
	start_minio
	upload() { minio_upload "$1" data 2>/dev/null; }
	source_follows_content upload s3://data
}

@test "files of Git, of LFS and of the hub get new times" {
	need git git-lfs
	start_forge
	# With its old times and size, Git would take a file that changes twice in a second for unchanged.
	commit() { cp -R "$1"/{large,small,folder,empty} "$repository" && commit_all "$repository"; }
	repository=plain && mkdir plain
	source_follows_content commit "git+file://$PWD/plain"
	start_standin hub_server "$PWD/plain"
	HF_ENDPOINT=$STANDIN source_follows_content commit hf://datasets/acme/pets
	repository=lfs && mkdir lfs && track_with_lfs lfs large
	commit_and_push() { commit "$1" && publish lfs data; }
	source_follows_content commit_and_push "git+$FORGE/data.git"
}

@test "files that are laid out again from an image keep their times" {
	need docker-registry
	start_registry
	expected=$(baked_times "$V/v1")
	for format in erofs squashfs tar; do
		databake build -q "$V/v1" --format $format -t "$REGISTRY/base:$format" --push
		assert_equal "$(baked_times "image:$REGISTRY/base:$format" --include '*')" "$expected"
	done
}

@test "a hard link to a large file of an earlier layer has that file's time" {
	cp -a "$V/v1" tree && ln tree/large tree/zlast
	tar -C tree --sort=name -czf tree.tgz .
	baked_times tree.tgz --layer-size 1MiB
	assert_equal "$(stat -c %Y unpacked/zlast)" "$(stat -c %Y unpacked/large)"
}

@test "the files of an image that has no times get one from their layer, in FUSE and in a new image" {
	need_fuse
	tar -xf "$REPO/tests/fixtures/images-v1.tar.xz"
	for tag in erofs layers; do
		mount_image "oci:images:$tag" $tag --lazy --cache-dir cache
		assert test "$(stat -c %Y $tag/blocks)" -gt $FIXED
	done
	assert_not_equal "$(stat -c %Y erofs/blocks)" "$(stat -c %Y layers/blocks)"
	bake image:oci:images:erofs -o image
	assert_error 0 "their files have no times yet"
	assert_equal "$(field digest)" "$(digest_of erofs)"
}

# with_each_version COMMAND...: runs it while v1, and then v2, is mounted at ./data.
with_each_version() {
	for version in v1 v2; do
		databake build -q "$1/$version" -o image -t $version
		mount_image "oci:image:$version" data --cache-dir cache
		"${@:2}"
		databake umount data
	done
}

@test "rsync copies what changed, and nothing else" {
	need rsync
	need_fuse
	copy() { rsync -a --out-format=%n data/ copy >copied; }
	with_each_version "$V" copy
	same_tree "$V/v2" copy
	assert_equal "$(xargs <copied)" "large small"
}

@test "Python's zipfile takes a mount in any time zone" {
	need_fuse
	zip_it() { for zone in UTC+12 UTC-14; do TZ=$zone python3 -m zipfile -c data.zip data/{small,folder,empty}; done; }
	with_each_version "$V" zip_it
	python3 -m zipfile -e data.zip unzipped
	assert cmp "$V/v2/small" unzipped/small
}

@test "Hugging Face datasets gives the rows of the version that is mounted" {
	need conda-python
	need_fuse
	put v1/train.csv $'text,label\na,0' && put v2/train.csv $'text,label\na,1'
	load_label() {
		HF_HUB_OFFLINE=1 HF_DATASETS_OFFLINE=1 conda-python -c 'import datasets, os
print(datasets.load_dataset("csv", data_files=os.path.abspath("data/train.csv"))["train"][0]["label"])' >>labels
	}
	with_each_version . load_label
	assert_equal "$(xargs <labels)" "0 1"
}

@test "a pod sees the times, on the overlayfs and EROFS snapshotters" {
	need_node
	need_filesystem erofs
	need docker-registry kubelet crane busybox
	start_registry
	push_busybox
	read -ra options <<<"$(erofs_media_type_flag)"
	for way in v1:overlayfs: v2:erofs:-erofs; do
		IFS=: read -r version snapshotter suffix <<<"$way"
		databake build -q "$V/$version" -t "$REGISTRY/data:$version" --push "${options[@]}"
		example_pod "$REGISTRY/data:$version$suffix" |
			sed 's|echo "user.*|stat -c %Y large small folder/same \| xargs|' >pod.yaml
		run --separate-stderr on_empty_node "$snapshotter" run_pod pod.yaml
		assert_equal "$output " "$(baked_times "$V/$version")"
	done
}
