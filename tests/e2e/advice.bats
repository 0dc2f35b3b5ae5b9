#!/usr/bin/env bats
# What a build foresees of a large image, on sparse files. tests/large/plan.bats does it for 22 million small ones.
# shellcheck disable=SC2154 # bats sets stderr

load ../lib/common
load ../lib/build

# sparse_files COUNT SIZE
sparse_files() {
	rm -rf data && mkdir data
	seq -f data/%04g.tar "$1" | xargs truncate -s "$2"
}

advised_size() {
	sed -n 's/.*--max-layer-size \([0-9]*G\).*/\1/p' <<<"$stderr"
}

@test "a dry run of 10 TB says what mounts it and how to spread it, and the size that it suggests works" {
	local size
	sparse_files 2500 4G
	bake data --dry-run
	assert test "$(field layers)" -gt 1000 -a "$(field manifest_bytes)" -lt 4000000
	assert_error 0 "--shard I/N" "mount --lazy" "more than 500"
	size=$(advised_size)
	bake data --dry-run --max-layer-size "$size" --format tar --shard 0/1
	assert test "$(field layers)" -le 120
	refute_contains "$stderr" "--shard"
	refute_contains "$stderr" warning
}

@test "a small dry run gives no advice, and foretells the size of the manifest" {
	local size
	make_files data 60 20000
	bake data --dry-run --layer-size 30K
	refute_contains "$stderr" "--"
	size=$(field manifest_bytes)
	bake data -o out --layer-size 30K
	assert_equal "$size" "$(layout_manifest out latest-erofs | wc -c)"
}

@test "a manifest that would pass 4 MB is refused before a layer is stored" {
	mkdir data
	seq -f "data/%04g$(printf '数%.0s' {1..80})" 2500 | xargs touch
	for flags in --dry-run "-o out" "-o out --shard 0/2 --build-id job"; do
		read -ra flags <<<"$flags"
		run databake build data --layer-size 4KiB "${flags[@]}"
		assert_error 1 "the manifest of 2500 layers is larger than the 4 MB"
		assert_equal "$(find . -path '*/blobs/*' -type f)" ""
	done
}

@test "the suggested size also works for files that fill layers badly" {
	for shape in "130 12G" "250 6G" "400 100G"; do
		sparse_files "${shape% *}" "${shape#* }"
		bake data --dry-run
		bake data --dry-run --max-layer-size "$(advised_size)"
		assert test "$(field layers)" -le 120
		refute_contains "$stderr" warning
	done
}

@test "no size is suggested that --max-layer-size would refuse" {
	sparse_files 200 1500G
	bake data --dry-run
	assert_error 0 "the image format takes no layers that are large enough for 120"
}

@test "the advice on --compress gives the size that is then stored" {
	local flags said stored
	mkdir text
	seq -f 'sample %g,a cat on a mat' 200000 | shuf --random-source="$DATABAKE" >text/labels.csv
	for flags in --format=erofs --no-tar; do
		said=$(databake build text "$flags" -o "plain$flags" 2>&1 | grep -oP 'would store about \K[0-9]+')
		stored=$(databake build -q text "$flags" --compress zstd -o "packed$flags" --json | jq .uploaded_bytes)
		stored=$((stored * 100 / $(stat -c %s text/labels.csv)))
		assert [ $((said * 10)) -gt $((stored * 7)) ]
		assert [ $((said * 10)) -lt $((stored * 13)) ]
	done
}
