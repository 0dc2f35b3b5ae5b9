#!/usr/bin/env bats
# Datasets that are made from others: by filters, lists and samples.

load ../lib/common
load ../lib/registry
load ../lib/proxy
load ../lib/build

# pairs DIR FIRST LAST: an image and a label for each number.
pairs() {
	mkdir -p "$1"/{images,labels}
	for ((i = $2; i <= $3; i++)); do
		echo "image $i" >"$1/images/$i.jpg"
		echo "label $i" >"$1/labels/$i.txt"
	done
}

# files_of SOURCE... [OPTION...]
files_of() {
	databake build -q --dry-run --json "$@" | jq -r '.paths[]'
}

@test "dropping files keeps the untouched layers and the labels, and the dropped bytes are in no layer" {
	need docker-registry
	start_registry
	start_proxy "$REGISTRY"
	make_files data 400 20000
	local victim layer
	victim=$(cd data && find . -type f -printf '%P\n' | sort | sed -n 150p)
	yes withdrawn-content | head -c 20000 >"data/$victim"
	databake build -q data -t "$REGISTRY/set:v1" --push --layer-size 1M --label team=vision \
		--annotation org.opencontainers.image.licenses=MIT
	databake build -q "image:$PROXY/set:v1" --exclude "/$victim" -t "$PROXY/set:v2" --push --json >result.json
	assert [ "$(jq .layers result.json)" -ge 8 ]
	assert_equal "$(jq '.layers - .reused_layers' result.json)" 1
	assert [ "$(proxy_received /blobs/)" -lt 2000000 ]
	run --separate-stderr databake diff "$REGISTRY/set:v1" "$REGISTRY/set:v2"
	assert_output "removed $victim"
	databake inspect --json "$REGISTRY/set:v2" >v2.json
	assert_equal "$(jq -r '.labels.team, .annotations["org.opencontainers.image.licenses"]' v2.json | xargs)" "vision MIT"
	assert_contains "$(jq -c .provenance v2.json)" "$victim"
	databake pull -q "$REGISTRY/set:v2" -o copy
	for layer in copy/blobs/sha256/*; do
		refute grep -q withdrawn-content "$layer"
	done
}

@test "moving tiny files reads their layers as streams" {
	need docker-registry
	start_registry
	start_proxy "$REGISTRY"
	pairs data 1 500
	databake build -q data -t "$REGISTRY/set:v1" --push --json >first.json
	databake build -q "image:$PROXY/set:v1" --into moved -o moved
	assert [ "$(proxy_count /blobs/)" -lt 15 ]
	assert [ "$(proxy_received /blobs/)" -lt $(($(jq .uploaded_bytes first.json) * 5 / 4)) ]
	assert_equal "$(databake cat oci:moved moved/labels/77.txt)" "label 77"
}

@test "a sample keeps an image with its label, follows its seed, and holds as the dataset and the share grow" {
	pairs data 1 400
	files_of data --sample 25 >quarter
	assert_equal "$(sed -n 's,images/\(.*\).jpg,\1,p' quarter)" "$(sed -n 's,labels/\(.*\).txt,\1,p' quarter)"
	assert [ "$(wc -l <quarter)" -gt 140 ]
	assert [ "$(wc -l <quarter)" -lt 260 ]
	assert_not_equal "$(files_of data --sample 25 --seed 1)" "$(<quarter)"
	assert_equal "$(files_of data --sample 50% | grep -Fxf quarter)" "$(<quarter)"
	pairs data 401 480
	assert_equal "$(files_of data --sample 25 | awk -F '[/.]' '$2 <= 400')" "$(<quarter)"
	run databake build data --sample 0 --dry-run
	assert_error 2 "no file"
}

@test "a sample keeps a case's directory whole where the files' names are only roles" {
	local case
	for case in data/case{100..199}; do
		mkdir -p "$case" && touch "$case"/{image,label}.nii.gz
	done
	files_of data --sample 50 >half
	assert_equal "$(cut -d / -f 1 half | uniq -c | awk '{ print $1 }' | sort -u)" 2
	assert [ "$(wc -l <half)" -gt 60 ]
	assert [ "$(wc -l <half)" -lt 140 ]
}

@test "replacing a base's file warns that its bytes stay, and the way round withdraws them" {
	mkdir base fix
	echo private-detail >base/a.csv
	echo kept >base/b.csv
	echo redacted >fix/a.csv
	databake build -q base -o first
	run databake build image:oci:first fix --on-conflict last -o replaced
	assert_error 0 "still hold the bytes of 1 replaced file"
	databake build -q image:oci:first --exclude a.csv -o without
	run databake build image:oci:without fix --on-conflict last -o clean
	refute_contains "$output" "still hold"
	refute grep -r private-detail clean
	assert_equal "$(databake cat oci:clean a.csv)" redacted
}

@test "a listed name with brackets stands for itself alone" {
	mkdir data && touch 'data/[1].jpg' data/1.jpg
	echo '[1].jpg' >list
	assert_equal "$(files_of data --exclude-from list)" 1.jpg
	assert_equal "$(files_of data --include-from list)" '[1].jpg'
}

@test "lists of paths read as people save them, and an empty or missing one is refused" {
	pairs data 1 5
	printf '\xef\xbb\xbf# wanted\r\nimages/1.jpg\r\n\r\n"images/2.jpg"\r\nlabels/*\r\n' >wanted
	printf 'labels/[2-5].txt' >unwanted
	assert_equal "$(files_of data --include-from wanted --exclude-from unwanted | xargs)" "images/1.jpg images/2.jpg labels/1.txt"
	: >empty
	run databake build data --include-from empty --dry-run
	assert_error 2 empty
	run databake build data --exclude-from absent --dry-run
	assert_error 2 absent
}

@test "each source gets its own --into, or all get the one, and any other count is refused" {
	mkdir a b c
	touch a/1 b/2 c/3
	assert_equal "$(files_of a b --into x --into y | xargs)" "x/1 y/2"
	assert_equal "$(files_of a b --into x | xargs)" "x/1 x/2"
	run databake build a b c --into x --into y --dry-run
	assert_error 2 --into
}
