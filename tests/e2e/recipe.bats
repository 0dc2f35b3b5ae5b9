#!/usr/bin/env bats
# Recipes and lock files over local sources.
# shellcheck disable=SC2016 # ${NAME} in single quotes is for databake to read

load ../lib/common
load ../lib/registry

setup() {
	common_setup
	mkdir -p project/{images,labels}
	echo cat >project/images/cat.jpg
	echo dog >project/images/dog.jpg
	echo note >project/images/note.txt
	echo cat,dog >project/labels/all.csv
	cat >project/databake.yaml <<-'EOF'
		label:
		  title: Pets für alle
		sources:
		  - from: images
		    include: "*.jpg"
		    into: train
		  - labels
	EOF
}

build_recipe() {
	databake build -q -f project/databake.yaml -o out "$@"
}

@test "a recipe gives the image that its flags give, from any directory" {
	printf 'label: {a: 1.10}\nsources:\n- {from: images, include: "*.jpg", into: no}\n' >project/databake.yaml
	expected=$(databake build -q project/images --include '*.jpg' --into no --label a=1.10 -o out)
	assert_equal "$(build_recipe)" "$expected"
	cd project
	assert_equal "$(databake build -q -o out)" "$expected"
}

@test "each source keeps its own options" {
	databake pull "$(build_recipe)" --extract got
	mkdir -p want/train
	cp project/images/*.jpg want/train
	cp project/labels/all.csv want
	same_tree got want
}

@test "image names are pushed, and flags override the recipe" {
	need docker-registry jq skopeo
	start_registry
	printf 'image:\n- ${REGISTRY}/pets:a\n- ${REGISTRY}/pets:b\npush: true\nlabel: {x: 1, y: 2}\nsources: [labels]\n' \
		>project/databake.yaml
	cd project
	databake build -q
	assert_equal "$(registry_tags pets | grep -v -e erofs -e sha256 | sort | xargs)" "a b"
	databake build -q -t "$REGISTRY/other:c" --label y=3 --into moved
	assert_equal "$(skopeo inspect --tls-verify=false "docker://$REGISTRY/other:c" | jq -r '.Labels | .x + .y')" 13
	assert_equal "$(databake cat "$REGISTRY/other:c" moved/all.csv)" cat,dog
	assert_equal "$(databake cat "$REGISTRY/pets:a" all.csv)" cat,dog
}

@test "a recipe and lock file saved on Windows read like clean ones" {
	expected=$(build_recipe)
	cp project/databake.{yaml,lock} .
	for encoding in UTF-8 UTF-16LE UTF-16BE; do
		for file in databake.{yaml,lock}; do
			sed '1s/^/\xef\xbb\xbf/; s/$/\r/' "$file" | iconv -t "$encoding" >"project/$file"
		done
		assert_equal "$(build_recipe --locked)" "$expected"
	done
}

@test "a mistake exits with 2, gives the place and the nearest key, and writes nothing" {
	sed -i s/include/inculde/ project/databake.yaml
	run build_recipe
	assert_error 2 project/databake.yaml:5: 'did you mean `include`?'
	refute test -e out -o -e project/databake.lock
}

@test "a recipe that is absent, a directory, a pipe or too large is refused" {
	run databake build -f absent.yaml -o out
	assert_error 2 absent.yaml
	mkfifo pipe.yaml
	for recipe in project pipe.yaml; do
		run databake build -f "$recipe" -o out
		assert_error 2 "$recipe is not a regular file"
	done
	truncate -s 1G big.yaml
	run databake build -f big.yaml -o out
	assert_error 2 big.yaml
	mv big.yaml project/databake.lock
	run build_recipe
	assert_error 2 databake.lock "larger than the limit"
}

@test "only a successful, real build writes the lock file, and only when it changes" {
	build_recipe --dry-run
	run build_recipe --locked
	assert_error 2 "project/databake.lock, which does not exist" "without --locked"
	run build_recipe --include nothing
	refute test "$status" = 0 -o -e project/databake.lock
	build_recipe
	before=$(stat -c '%i %y' project/databake.lock)
	touch -d 2001-01-01 project/images/*
	build_recipe
	assert_equal "$(stat -c '%i %y' project/databake.lock)" "$before"
	echo bird >project/images/bird.jpg
	build_recipe
	assert_contains "$(<project/databake.lock)" '"files": 3'
}

@test "the lock file is the same in another checkout, and holds no variable's value" {
	printf 'sources:\n- labels\n- ${IMAGES}\n' >project/pets.yml
	cp -r project elsewhere
	IMAGES=$PWD/project/images databake build -q -f project/pets.yml -o out
	IMAGES=$PWD/elsewhere/images databake build -q -f "$PWD/elsewhere/pets.yml" -o out
	assert cmp project/pets.lock elsewhere/pets.lock
	refute_contains "$(<project/pets.lock)" "$PWD"
}

@test "a recipe that bakes its own directory matches its own lock file" {
	cd project
	printf 'output: out\nsources: [.]\n' >databake.yaml
	first=$(databake build -q)
	assert_equal "$(databake build -q --locked)" "$first"
}

@test "--locked names each source that changed, came or went, and publishes nothing" {
	build_recipe
	cp project/databake.lock before.lock
	rm -r out
	echo bird >project/images/bird.jpg
	cp -r project/labels project/extra
	sed -i 's/- labels/- extra/' project/databake.yaml
	run build_recipe --locked
	assert_error 1 "images moved from 2 files of 8 bytes" "to 3 files of 13 bytes" "extra is not in the lock file" \
		"labels is no longer in the recipe" "without --locked"
	assert cmp project/databake.lock before.lock
	refute databake inspect oci:out
}

@test "--locked notices a renamed file and reordered sources, and blames no other source" {
	echo 'sources: [images, labels]' >project/databake.yaml
	build_recipe
	echo 'sources: [labels, images]' >project/databake.yaml
	run build_recipe --locked
	assert_error 1 "order has changed"
	mv project/images/{cat,cow}.jpg
	run build_recipe --locked
	assert_error 1 "images moved"
	refute_contains "$output" labels
}

@test "a damaged lock file stops --locked, and is mended by a build without it" {
	build_recipe
	cp project/databake.lock good.lock
	for damage in '3i <<<<<<< HEAD' s/listing/other/ '$d' d; do
		sed -i "$damage" project/databake.lock
		run build_recipe --locked
		assert_error 2 project/databake.lock damaged
		build_recipe
		assert cmp project/databake.lock good.lock
	done
}

@test "a newer lock file, or another program's, is never overwritten" {
	echo '{"databake-lock": 3}' >project/databake.lock
	run build_recipe
	assert_error 2 "format version 3" upgrade
	echo "schema: '2.0'" >project/databake.lock
	run build_recipe
	assert_error 2 "not a databake lock file"
	assert_equal "$(<project/databake.lock)" "schema: '2.0'"
}

@test "the version 1 recipe builds under its lock file, and writes the same one" {
	fixture=$REPO/tests/fixtures/recipe-v1
	cp -r "$fixture" copy
	databake pull "$(databake build -q -f copy/databake.yaml --locked -o out)" --extract got
	assert_equal "$(cd got && find . -type f | sort | xargs)" "./all/a.txt ./all/sub/b.txt ./b.txt"
	assert cmp copy/databake.lock "$fixture/databake.lock"
}

@test "an edited path map takes effect in the next build" {
	tar -C project/images -czf project/flat.tgz cat.jpg
	echo 'sources: [{from: flat.tgz, path-map: map.csv}]' >project/databake.yaml
	# Only a file that has been at rest for two seconds can have its layer reused.
	sleep 3
	for class in one two; do
		echo "cat.jpg,$class/" >project/map.csv
		assert_equal "$(databake ls "$(build_recipe)")" "$class"
	done
}
