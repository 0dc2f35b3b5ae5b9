#!/usr/bin/env bats
# --include and --exclude that match nothing, and names whose accents are spelt in two ways.
# shellcheck disable=SC2154 # bats sets stderr.

load ../lib/common
load ../lib/archives
load ../lib/build
load ../lib/git
load ../lib/shards

COMPOSED=$'priv\xc3\xa9'
DECOMPOSED=$'prive\xcc\x81'

setup() {
	common_setup
	put set/train/a.jpg
	put set/test/b.jpg
	put set/test/b.tmp
}

@test "an --include without wildcards that matches nothing is an error, in every kind of source" {
	local source
	tar -C set -czf set.tar.gz .
	databake build set -o base -t v1
	for source in set set.tar.gz image:oci:base:v1; do
		refused "--include tset matches nothing" "$source" --include train --include tset
		refused "--include tset matches nothing" "$source" --include train --include tset --dry-run
	done
	refused tset set --include tset
}

@test "any other pattern that matches nothing is a warning" {
	unpack set --include '*.jpg' --include '*.png' --exclude tset -q
	assert_contains "$SAID" "--include *.png matches nothing"
	assert_contains "$SAID" "--exclude tset matches nothing"
	refute_contains "$SAID" jpg
}

@test "a pattern has matched even if another decides, or keeps the walk out of its directory" {
	put set/.git/config
	put set/notes
	echo notes >set/.databakeignore
	unpack set --include train --include a.jpg --include test/b.jpg --exclude test --exclude 'test/*.tmp' \
		--exclude .git --exclude notes
	refute_contains "$SAID" "matches nothing"
}

@test "a flag need match in one source, and a recipe's list in its own" {
	put more/extra.csv
	unpack set more --include train --include extra.csv
	refute_contains "$SAID" "matches nothing"
	cat >databake.yaml <<-'EOF'
		sources:
		  - {from: set, include: [train, extra.csv]}
		  - {from: more}
	EOF
	refused "--include extra.csv matches nothing"
}

@test "reused archives remember which patterns they matched" {
	mkdir tars
	tar -C set -czf tars/one.tgz train
	tar -C set -czf tars/two.tgz test
	put tars/README
	let_files_age
	for _ in 1 2; do
		bake tars --extract --include a.jpg --include test --exclude '*.tmp' --exclude '*.png' -o layout
		assert_contains "$stderr" "--exclude *.png matches nothing"
		refute_contains "$stderr" tmp
	done
	assert_equal "$(field fetched_bytes)" 0
	bake tars --extract --include a.jpg --include README -o layout
	rm tars/README
	run databake build tars --extract --include a.jpg --include README -o layout
	assert_error 1 "--include README matches nothing"
	unpack tars --extract --include one.tgz
	refute_contains "$SAID" "matches nothing"
}

@test "a pattern need match in one shard, and assemble refuses one that matched in none" {
	mkdir tars
	tar -C set -czf tars/one.tgz train
	tar -C set -czf tars/two.tgz test
	export ID=good
	shards 2 tars --extract --include a.jpg --include b.jpg -o out
	assemble 2 -o out
	assert_success
	rm -r out
	export ID=bad
	shards 2 tars --extract --include a.jpg --include c.jpg -o out
	assemble 2 -o out
	assert_unpublished "--include c.jpg matches nothing"
}

@test "composed and decomposed accents match each other, and stored names keep their bytes" {
	local pair stored typed
	need git
	for pair in "$COMPOSED $DECOMPOSED" "$DECOMPOSED $COMPOSED"; do
		read -r stored typed <<<"$pair"
		rm -rf names
		put "names/$stored/$stored.jpg" 1
		put names/other 2
		unpack names --exclude "$typed"
		assert_files other=2
		unpack names --include "$typed/$typed.*"
		assert_files "$stored/$stored.jpg=1"
		echo "$typed/$typed.jpg,sorted/" >map.csv
		unpack names --path-map map.csv
		assert_files other=2 "sorted/$stored.jpg=1"
		commit_all names
		unpack "git+file://$PWD/names#path=$typed/$typed.jpg"
		assert_files "$stored.jpg=1"
		echo "$typed/" >names/.databakeignore
		unpack names
		assert_files other=2
	done
}

@test "a path map can tell two names apart by their accents alone" {
	put "names/$COMPOSED" 1
	put "names/$DECOMPOSED" 2
	printf '%s\n' "$COMPOSED,a.txt" "$DECOMPOSED,b.txt" >map.csv
	unpack names --path-map map.csv
	assert_files a.txt=1 b.txt=2
}

@test "a row of a path map that matches nothing is an error when archives are reused too" {
	mkdir tars
	tar -C set -czf tars/one.tgz train
	put tars/README
	printf '%s\n' one/train/a.jpg,cats/ README,docs/ >map.csv
	let_files_age
	for _ in 1 2; do
		bake tars --extract --path-map map.csv --into x -o layout
	done
	assert_equal "$(field fetched_bytes)" 0
	rm tars/README
	run databake build tars --extract --path-map map.csv --into x -o layout
	assert_error 1 "1 row matched no file: README"
}
