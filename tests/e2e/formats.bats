#!/usr/bin/env bats
# Building the compressed formats: tags, layers, reproducibility and rebuilds.

load ../lib/common
load ../lib/archives
load ../lib/build
load ../lib/formats
load ../lib/registry
load ../lib/proxy
load ../lib/node

setup_file() {
	common_setup
	export DATA=$PWD/data
	make_mixed "$DATA"
	if have docker-registry; then start_registry; fi
	let_files_age
}

layer_type() {
	layout_manifest "$1" "$2" | jq -r '[.layers[].mediaType] | unique[] | sub("application/vnd.(oci.image.layer.v1.)?"; "")'
}

@test "every format and codec has its tags and media types, from one pass over the source" {
	for format in "${!LAYER_TYPES[@]}"; do
		rm -rf out
		bake_as "$format" "$DATA" -o out -t v1 --layer-size 1M
		assert_equal "$(field fetched_bytes)" "$(field bytes)"
		if [[ $format == tar:* ]]; then
			assert_equal "$(layout_tags out) $(layer_type out v1)" "v1 ${LAYER_TYPES[$format]}"
			continue
		fi
		sibling=v1-${format%:*}
		assert_equal "$(layout_tags out) $(layer_type out v1) $(layer_type out "$sibling")" "v1 $sibling ${LAYER_TYPES[$format]}"
		bake_as "$format" "$DATA" -o "alone-${format/:/}" -t v1 --layer-size 1M --no-tar
		assert_equal "$(layout_tags "alone-${format/:/}")" v1
		assert_equal "$(layout_manifest "alone-${format/:/}" v1)" "$(layout_manifest out "$sibling")"
	done
}

@test "a codec that the format lacks is refused before anything is written" {
	run databake build "$DATA" -o out --compress gzip
	assert_error 2 "erofs cannot be compressed with gzip" "--format squashfs"
	run databake build "$DATA" -o out --format tar --compress lz4
	assert_error 2 "tar cannot be compressed with lz4"
	run databake build "$DATA" -o out --compress zstd:99
	assert_error 2 19
	refute test -e out
}

@test "GNU tar, bsdtar and skopeo read tar+zstd and tar+gzip layers, whose diff_ids are true" {
	need bsdtar skopeo zstd
	cp -a "$DATA" data
	cat "$DATA"/text/* "$DATA"/noise/*/* "$DATA"/both{,,,,,,,} >data/several-frames
	for codec in zstd gzip; do
		rm -rf out gnu bsd plain
		mkdir bsd
		bake_as "tar:$codec" data -o out -t v1 --layer-size 1M
		untar_layout out gnu v1 2>/dev/null
		same_tree data gnu
		diff_ids=()
		for layer in $(layer_files out v1); do
			bsdtar -C bsd -xf "$layer"
			diff_ids+=("sha256:$("$codec" -dc <"$layer" | sha256sum | cut -d ' ' -f 1)")
		done
		same_tree data bsd
		assert_equal "$(skopeo inspect --config oci:out:v1 | jq -r '.rootfs.diff_ids | join(" ")')" "${diff_ids[*]}"
		skopeo copy -q --dest-decompress oci:out:v1 dir:plain
		assert_equal "$(jq -r '[.layers[].digest] | join(" ")' plain/manifest.json)" "${diff_ids[*]}"
	done
}

@test "the digest is the same for any --jobs" {
	cp -a "$DATA" data
	seq 1000000 >data/long
	for format in "${MAIN_FORMATS[@]}" erofs:lz4; do
		bake_as "$format" data -o "one-${format/:/}" --layer-size 1M -j1
		first=$(field digest)
		bake_as "$format" data -o "many-${format/:/}" --layer-size 1M -j7
		assert_equal "$(field digest)" "$first"
	done
}

@test "text shrinks, and noise is stored at its own size" {
	make_files noise 20 100000
	for format in "${MAIN_FORMATS[@]}" erofs:lz4; do
		rm -rf out
		bake_as "$format" noise -o out -t noise
		bake_as "$format" "$DATA/text" -o out -t text
		for tag in $(layout_tags out); do
			percent=$(databake inspect --json "oci:out:$tag" | jq '.stored_bytes * 100 / .bytes | floor')
			if [[ $tag == noise* ]]; then
				assert test "$percent" -ge 100 -a "$percent" -le 103
			else
				assert test "$percent" -lt 90
			fi
		done
	done
}

@test "an uncompressed build says in one line that text would shrink, and nothing of noise" {
	mkdir text
	seq -f 'row %g,cat,train' 200000 >text/labels.csv
	bake text -o out -t text
	assert_equal "$(grep -c -- '--compress' <<<"${stderr-}")" 1
	bake text -o out -t packed --compress lz4
	refute_contains "$stderr" "compresses well"
	make_files noise 20 100000
	bake noise -o out -t noise
	refute_contains "$stderr" --compress
}

@test "a rebuild reads nothing when nothing changed, and one layer when one file did" {
	for format in "${MAIN_FORMATS[@]}"; do
		rm -rf out clean extra
		options=(-t v1 --layer-size 200K)
		bake_as "$format" "$DATA" -o out "${options[@]}"
		bake_as "$format" "$DATA" -o out "${options[@]}"
		assert_equal "$(field changed) $(field fetched_bytes) $(field reused_layers)" "false 0 $(field layers)"
		put extra/text/25.txt
		options+=(extra --on-conflict last)
		bake_as "$format" "$DATA" -o out "${options[@]}"
		assert test "$(field fetched_bytes)" -le 400000 -a "$(field reused_layers)" -ge $(($(field layers) - 2))
		rebuilt=$(field digest)
		bake_as "$format" "$DATA" -o clean "${options[@]}"
		assert_equal "$rebuilt" "$(field digest)"
		databake verify oci:out:v1
	done
}

@test "a change of format makes every layer again, says why, and warns of the old sibling" {
	bake_as erofs:lz4 "$DATA" -o out -t v1
	bake_as erofs:zstd "$DATA" -o out -t v1
	assert_matches "$stderr" 'format went from "erofs lz4.*" to "erofs zstd'
	assert_equal "$(field reused_layers)" 0
	bake_as squashfs:zstd "$DATA" -o out -t v1
	assert_contains "$stderr" "v1-erofs is stale"
}

@test "a killed push resumes with both blobs of each finished layer" {
	need docker-registry
	start_proxy "$REGISTRY" --rule 'method=PATCH|PUT path=blobs/uploads from=22 do=hold'
	options=("$DATA" --format squashfs --layer-size 100K --push -j1)
	DATABAKE_CHECKPOINT_SECONDS=0.1 databake build "${options[@]}" -t "$PROXY/resumed:v1" 3>&- &
	wait_until 60 test -e "$PROXY_LOG.held"
	wait_until 30 checkpoint_holds resumed v1 2
	kill -KILL $!
	wait $! || true
	bake "${options[@]}" -t "$REGISTRY/resumed:v1"
	assert_contains "$stderr" resuming
	assert test "$(field reused_layers)" -gt 0 -a "$(field fetched_bytes)" -lt "$(field bytes)"
	resumed=$(field digest)
	bake "${options[@]}" -t "$REGISTRY/clean:v1"
	assert_equal "$resumed" "$(field digest)"
	databake verify "$REGISTRY/resumed:v1"
}

@test "an image: base of the same format lends its layers, and one of another format its files" {
	put new/added
	cp -a "$DATA" expected
	cp new/added expected
	for from in "${MAIN_FORMATS[@]}"; do
		rm -rf out
		bake_as "$from" "$DATA" -o out -t base --layer-size 500K
		layers=$(field layers)
		for to in "${MAIN_FORMATS[@]}" erofs:none; do
			bake_as "$to" image:oci:out:base new -o out -t "${to/:/}" --layer-size 500K
			if [[ $from == "$to" ]]; then
				assert_equal "$(field reused_layers) $(field fetched_bytes)" "$layers 10"
			else
				assert_contains "$stderr" "another format"
			fi
			databake verify "oci:out:${to/:/}"
			extracts_to "oci:out:${to/:/}" expected
		done
	done
}

@test "a base of tar layers is not downloaded again for each file, in whatever order it holds them" {
	need docker-registry
	make_files files 300 3000
	(cd files && find . -type f | sort -t / -k 3 -r | tar -czf ../shuffled.tgz -T -)
	for source in files shuffled.tgz; do
		bake_as tar:zstd "$source" -t "$REGISTRY/base:v1" --push
		start_proxy "$REGISTRY"
		bake "image:$PROXY/base:v1" -o "out-$source"
		assert test "$(proxy_received '^GET .*/blobs/')" -lt $((12 * $(field bytes)))
		extracts_to "oci:out-$source" files
	done
}

@test "an archive's hard links, repeats and conflicts reach across layers, and the path index finds them" {
	members=()
	for i in {1..9}; do
		members+=("a$i*60000" "z$i*60000")
	done
	make_archive data.tgz first=one same=kept changed=old "${members[@]}" 'link=>first' 'big=>a1' same=kept changed=new
	mkdir expected
	tar -C expected -xf data.tgz
	for format in "${MAIN_FORMATS[@]}" squashfs:none; do
		rm -rf out
		bake_as "$format" data.tgz -o out -t v1 --layer-size 150K --on-conflict last
		databake verify oci:out:v1
		for tag in $(layout_tags out); do
			extracts_to "oci:out:$tag" expected
			assert_equal "$(databake cat "oci:out:$tag" changed)" new
			databake cat "oci:out:$tag" big | cmp - expected/a1
		done
		[[ $format == tar:* ]] || assert_contains "$(layout_manifest out "v1-${format%:*}")" io.databake.index.offset
	done
}

# pod_reads SNAPSHOTTER TAG BUILD_OPTION...
pod_reads() {
	need_node
	need docker-registry kubelet crane busybox
	push_busybox
	bake "$DATA" -t "$REGISTRY/pod:v1" --push --layer-size 1M "${@:3}"
	example_pod "$REGISTRY/pod:$2" >pod.yaml
	run --separate-stderr on_empty_node "$1" run_pod pod.yaml
	assert_success
	assert_output "$(expected_pod_output "$DATA")"
}

@test "a pod reads the tar+zstd TAG" {
	pod_reads overlayfs v1 --format squashfs
}

@test "a pod reads the compressed TAG-erofs, whose blobs are mounted as they are" {
	need containerd
	read -ra options <<<"--compress zstd $(erofs_media_type_flag)"
	pod_reads erofs v1-erofs "${options[@]}"
	mounted=$(sha256sum node/containerd/io.containerd.snapshotter.v1.erofs/snapshots/*/layer.erofs)
	digests=$(crane manifest --platform linux/amd64 "$REGISTRY/pod:v1-erofs" | jq -er '.layers[].digest[7:]')
	for digest in $digests; do
		assert_contains "$mounted" "$digest"
	done
}
