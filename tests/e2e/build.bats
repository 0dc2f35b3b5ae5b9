#!/usr/bin/env bats
# What `build` makes of local files and its flags.
# shellcheck disable=SC2016,SC2154 # dollar signs are meant as text, and run sets stderr

load ../lib/common
load ../lib/build

setup() {
	common_setup
	need jq tar
}

make_small() {
	put data/train/a.jpg
	put data/train/deep/b.jpg
	put data/train/notes.txt
	put data/val/c.jpg
	put data/README
}

@test "stdout is one pinned reference, and the digest is that of the tag" {
	make_small
	run --separate-stderr databake build data -o out -t example.org/team/data:v1
	assert_success
	assert_matches "$output" '^oci:out:v1@sha256:[0-9a-f]{64}$'
	need skopeo
	assert_equal "sha256:$(skopeo inspect --raw oci:out:v1 | sha256sum | cut -d ' ' -f 1)" "${output#*@}"
}

@test "--json has every promised field" {
	make_small
	bake data -o out -t v1
	assert_equal "$(field ' | keys_unsorted | join(" ")')" \
		"reference digest tags files bytes layers reused_layers fetched_bytes uploaded_bytes native_reference previous_digest changed"
	assert_equal "$(field files) $(field bytes)" "5 $(find data -type f -exec cat {} + | wc -c)"
	assert_equal "$(field 'tags[0]') $(field previous_digest) $(field changed)" "oci:out:v1 null true"
	assert_matches "$(field native_reference)" '^oci:out:v1-erofs@sha256:'
}

@test "both tags list the same blobs, for two architectures" {
	need skopeo
	make_small
	bake data -o out -t v1
	assert_equal "$(skopeo inspect --raw oci:out:v1 | jq -r '[.manifests[].platform | .os + "/" + .architecture] | join(" ")')" \
		"linux/amd64 linux/arm64"
	assert_equal "$(layout_manifest out v1 | jq -r '.layers[].mediaType')" application/vnd.oci.image.layer.v1.tar
	assert_equal "$(layout_manifest out v1-erofs | jq -r '.layers[].mediaType')" application/vnd.erofs.layer.v1
	assert_equal "$(layout_manifest out v1 | jq '.layers[].digest')" "$(layout_manifest out v1-erofs | jq '.layers[].digest')"
}

@test "--no-tar types the one tag as EROFS, and warns of the sibling that it leaves stale" {
	make_small
	bake data -o out -t v1
	put data/new
	bake data -o out -t v1 --no-tar --erofs-media-type application/vnd.oci.image.layer.v1.erofs
	assert_equal "$(layout_manifest out v1 | jq -r '.layers[].mediaType')" application/vnd.oci.image.layer.v1.erofs
	assert_contains "$stderr" "v1-erofs is stale"
}

@test "labels, annotations and SOURCE_DATE_EPOCH arrive as text" {
	need skopeo
	make_small
	SOURCE_DATE_EPOCH=86400 bake data -o out --label 'note=a "b" = ü\n' --label x=1 --label x=2 --annotation 'team=$(ml)'
	assert_equal "$(skopeo inspect --config oci:out:latest | jq -r '[.config.Labels.note, .config.Labels.x, .created] | join("|")')" \
		'a "b" = ü\n|2|1970-01-02T00:00:00Z'
	assert_equal "$(layout_manifest out | jq -r .annotations.team)" '$(ml)'
}

@test "--include and --exclude match as .gitignore does" {
	make_small
	assert_equal "$(baked_paths data --include '*.jpg')" "train/a.jpg train/deep/b.jpg val/c.jpg"
	assert_equal "$(baked_paths data --include 'train/*.jpg')" "train/a.jpg"
	assert_equal "$(baked_paths data --include 'train/**/*.jpg' --include README)" "README train/a.jpg train/deep/b.jpg"
	assert_equal "$(baked_paths data --include train --exclude deep/ --exclude '*.txt')" "train/a.jpg"
	assert_equal "$(baked_paths data --exclude /train)" "README val/c.jpg"
}

@test "only directories that were empty to begin with stay without files, from a directory as from its archive" {
	make_small
	mkdir data/unlabelled
	tar -czf data.tgz -C data .
	local source
	for source in data data.tgz; do
		assert_equal "$(baked_paths $source --exclude '*.jpg')" "README train/notes.txt"
		assert_equal "$(find baked.tree -mindepth 1 -type d -printf '%P\n' | sort | xargs)" "train unlabelled"
	done
}

@test "--into and --strip-components move the paths" {
	make_small
	assert_equal "$(baked_paths data --into /x/y/ --include val)" "x/y/val/c.jpg"
	assert_equal "$(baked_paths data --strip-components 1 --exclude '*.txt')" "a.jpg c.jpg deep/b.jpg"
	assert_equal "$(baked_paths data/README data/val)" "README c.jpg"
}

@test "a checkout's .git, the hub's download notes, the output and the scratch are left out, and reported" {
	put data/a
	put data/.git/config secret
	put data/sub/.git "gitdir: elsewhere"
	put data/.cache/huggingface/token secret
	put data/.gitignore
	put data/scratch/leftover
	cd data
	bake . -o out --scratch scratch
	assert_contains "$stderr" "left out .git"
	assert_contains "$stderr" "left out .cache/huggingface"
	assert_contains "$stderr" "left out out"
	untar_layout out ../tree
	assert_equal "$(find ../tree -mindepth 1 -printf '%P\n' | sort | xargs)" ".gitignore a"
	bake . -o out --scratch scratch
	assert_equal "$(field changed)" false
}

@test ".databakeignore reads the same however it was saved" {
	make_small
	local rules=$'# notes\n\n*.txt\ntrain/deep/\n/val/*\n!/val/c.jpg\nREADME\n' kept="train/a.jpg val/c.jpg"
	printf '%s' "$rules" >data/.databakeignore
	assert_equal "$(baked_paths data)" "$kept"
	printf '\xef\xbb\xbf%s' "${rules//$'\n'/$' \r\n'}" >data/.databakeignore
	assert_equal "$(baked_paths data)" "$kept"
	printf '%s' "${rules/train\/deep\//train\\deep}" | iconv -t UTF-16 >data/.databakeignore
	assert_equal "$(baked_paths data)" "$kept"
}

@test "symlinks that stay inside are kept, and dangling ones are named" {
	put data/real/a
	ln -s real data/folder
	ln -s ../folder/a data/real/round
	ln -s missing data/dangles
	bake data -o out
	assert_contains "$stderr" "warning: the symlink dangles dangles"
	refute_contains "$stderr" "round"
	untar_layout out tree
	same_tree data tree
}

@test "a symlink that leaves the dataset is refused, however it gets out, and --follow-symlinks stores its content" {
	put outside/file secret
	put data/sub/a
	ln -s .. data/sub/up
	local target
	for target in "$PWD/outside/file" ../outside/file sub/up/../outside/file; do
		ln -sfn "$target" data/link
		run databake build data -o out
		assert_error 1 "symlink link points outside" --follow-symlinks
		refute test -e out
	done
	rm data/sub/up
	ln -sfn ../outside data/link
	assert_equal "$(baked_paths data --follow-symlinks)" "link/file sub/a"
	assert test -f baked.tree/link/file -a ! -L baked.tree/link
}

@test "--follow-symlinks names a loop and a link that leads nowhere" {
	put data/sub/a
	ln -s .. data/sub/up
	run databake build data -o out --follow-symlinks
	assert_error 1 sub/up loop
	ln -sfn missing data/sub/up
	run databake build data -o out --follow-symlinks
	assert_error 1 sub/up "leads nowhere"
	assert_equal "$(baked_paths data --follow-symlinks --exclude up)" sub/a
}

@test "a snapshot in a Hugging Face cache is followed by itself" {
	local cache=hub/datasets--acme--pets
	put $cache/blobs/1234 content
	mkdir -p $cache/snapshots/abcd/data
	ln -s ../../../blobs/1234 $cache/snapshots/abcd/data/train.parquet
	assert_equal "$(baked_paths $cache/snapshots/abcd)" data/train.parquet
	assert_equal "$(cat baked.tree/data/train.parquet)" content
}

@test "two sources merge where they agree, and are both named where they do not" {
	put one/same equal
	put two/same equal
	put one/clash first
	put two/clash later
	run databake build one two -o out
	assert_error 1 "clash in one" "clash in two" --on-conflict
	assert_equal "$(baked_paths one two --on-conflict first) $(cat baked.tree/clash)" "clash same first"
	assert_equal "$(baked_paths one two --on-conflict last) $(cat baked.tree/clash)" "clash same later"
	put three/same/beneath
	run databake build one three -o out --on-conflict last
	assert_error 1 "same is a file, yet has a path beneath it"
}

@test "--on-conflict follows the order of the sources, where directories and archives alternate and some agree" {
	put one/clash ours
	put two/clash theirs
	cp -r one three
	tar -cf one.tar -C one clash
	tar -cf two.tar -C two clash
	assert_equal "$(baked_paths one two.tar three --on-conflict first) $(cat baked.tree/clash)" "clash ours"
	assert_equal "$(baked_paths one.tar two.tar three --unpack --layer-size 5K --on-conflict last) $(cat baked.tree/clash)" \
		"clash ours"
}

@test "many directories as sources take one descriptor each" {
	mkdir -p data/{1..300}
	local folder
	for folder in data/*; do echo x >"$folder/${folder#*/}.txt"; done
	ulimit -n 400
	bake data/* -o out
	assert_equal "$(field files)" 300
}

@test "no layer passes --max-layer-size, but for a larger file on its own" {
	make_files data 300 3000
	head -c 300000 /dev/urandom >data/class5/large
	bake data -o out --max-layer-size 100K
	assert_equal "$(layout_manifest out | jq -r '[.layers[] | select(.size > 100000) | .annotations["io.databake.files"]] | join(" ")')" 1
	untar_layout out tree
	same_tree data tree
}

@test "no packed layer of several files passes --max-layer-size either" {
	mkdir data
	local number
	for number in {1..40}; do head -c $((number * 97)) /dev/urandom >"data/f$number"; done
	bake data -o out --compress lz4 --no-tar --max-layer-size 16K
	assert test "$(databake inspect --json oci:out | jq '[0, (.layers[] | select(.files > 1) | .size)] | max')" -le 16000
}

@test "more layers than runtimes mount get a warning, and more than a manifest holds are refused at once" {
	make_files data 130 10
	bake data --dry-run --layer-size 4KiB
	assert_contains "$stderr" "the image has 130 layers"
	make_files data 5001 0
	run databake build data -o out --layer-size 4KiB
	assert_error 1 "5001 layers" --layer-size
	refute test -e out
}

@test "--dry-run foretells the layers, and writes and reaches nothing" {
	make_files data 200 1000
	bake data --layer-size 200K --dry-run -o out -t "127.0.0.1:$(free_port)/data:v1" --push
	local sizes
	sizes=$(field 'plan[].size')
	assert_equal "$(field scratch_bytes) $(field files) $(field 'paths[0]')" "0 200 class0/00000.bin"
	refute test -e out
	bake data --layer-size 200K -o out
	assert_equal "$(layout_manifest out | jq '.layers[].size')" "$sizes"
	run databake build data --dry-run
	assert_error 0 /class0/00000.bin "and 150 more" "200 files"
}

@test "image: reuses the layers of a dataset, and adds to them" {
	make_files data 100 2000
	put more/class1/new
	bake data -o base --layer-size 100K
	local layers
	layers=$(field layers)
	bake image:oci:base more -o out
	assert_equal "$(field reused_layers) $(field layers) $(field files)" "$layers $((layers + 1)) 101"
	assert_equal "$(field fetched_bytes)" "$(wc -c <more/class1/new)"
	untar_layout out tree
	cp -r more/. data
	same_tree data tree
}

@test "image: takes part in conflicts and filters like any source" {
	put data/a old
	put data/b
	put more/a new
	bake data -o base
	run databake build image:oci:base more -o out
	assert_error 1 "a in image:oci:base:latest" "a in more"
	assert_equal "$(baked_paths image:oci:base more --on-conflict last) $(cat baked.tree/a)" "a b new"
	assert_equal "$(baked_paths image:oci:base more --on-conflict first) $(cat baked.tree/a)" "a b old"
	assert_equal "$(baked_paths image:oci:base --exclude a --into moved)" moved/b
	assert_equal "$(cat baked.tree/moved/b)" data/b
}

@test "a terminal gets a progress bar, and a name cannot act on it" {
	need script
	mkdir data
	mkfifo $'data/\e]0;title\a\n::error::'
	put data/a
	tar -cf data.tar data/a
	run script -qec "(sleep 0.5; cat data.tar) | TERM=xterm databake build - data -o out" /dev/null
	assert_success
	assert_contains "$output" $'\r\e[Kdatabake: baking'
	assert_contains "$output" 'skipped \x1b]0;title\x07\n::error::'
}
