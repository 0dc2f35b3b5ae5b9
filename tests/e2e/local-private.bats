#!/usr/bin/env bats
# What a local source holds besides data: secrets, the stores of git-annex and DVC, and the build's own outputs.

load ../lib/common
load ../lib/build

KEY=SHA256E-s5--6667b2d1aab6a00caa5aee5af8ad9f1465e567abf1c209d15727d57b3e8f6e5f.txt
OBJECT=annex/objects/Ab/Cd/$KEY/$KEY

@test "well-known secrets at the top are left out and named, and their look-alikes are baked" {
	secrets=(.env .env.production .aws/credentials .ssh/id_rsa .docker/config.json .netrc .kube/config .git-credentials
		.config/gcloud/key .dvc/config.local .dvc/cache/ab/cd sub/.dvc/tmp/lock)
	for name in "${secrets[@]}" .dvc/config .env.example .environment .dockerignore sub/.env; do
		put "data/$name"
	done
	assert_equal "$(baked_paths data 2>said)" ".dockerignore .dvc/config .env.example .environment sub/.env"
	for name in .env .aws .config/gcloud .dvc/config.local sub/.dvc/tmp; do
		assert_contains "$(<said)" "left out $name, "
	done
	assert_equal "$(baked_paths data/.env)" .env
}

@test "a secret is taken back by its name, and not by a wildcard" {
	for name in a .env .aws/config .aws/credentials .ssh/key; do
		put "data/$name"
	done
	assert_equal "$(baked_paths data --include '*' --include '.*')" a
	assert_equal "$(baked_paths data --include '*' --include .env --include .aws/config)" ".aws/config .env a"
	printf '!*\n!/.aws/\n' >data/.databakeignore
	assert_equal "$(baked_paths data)" ".aws/config .aws/credentials a"
}

@test "a followed symlink does not bring in a secret that is left out, unless either is taken back" {
	for name in app/a .env .aws/config .aws/credentials .config/gcloud/key .config/theme .dvc/cache/ab/cd ../keys/id; do
		put "data/$name"
	done
	ln -s ../.env data/app/.env
	ln -s .aws data/aws
	ln -s .config data/config
	ln -s ../keys data/.ssh
	ln -s "$PWD/data/.ssh/id" data/key
	ln -s .dvc/cache/ab/cd data/tracked
	assert_equal "$(baked_paths data --follow-symlinks 2>said)" ".config/theme app/a config/theme tracked"
	for name in app/.env aws config/gcloud key; do
		assert_contains "$(<said)" "left out $name, "
	done
	printf '!aws\n!app/.env\n' >data/.databakeignore
	assert_equal "$(baked_paths data --follow-symlinks --exclude '*config/')" \
		"app/.env app/a aws/config aws/credentials tracked"
	echo '!/.aws/config' >data/.databakeignore
	assert_equal "$(baked_paths data --follow-symlinks --exclude '*config/')" ".aws/config app/a aws/config tracked"
}

@test "a credentials file that the build would read is left out wherever it lies" {
	for name in a ci/netrc ci/aws ci/token ci/hf/token ci/docker/certs.d/host/client.key ci/deploy; do
		put "data/$name" "# nothing"
	done
	put data/ci/docker/config.json {}
	put data/ci/podman {}
	printf '[default]\nweb_identity_token_file = data/ci/token\n' >data/ci/config
	ln -s data/ci/netrc netrc
	export NETRC=netrc AWS_SHARED_CREDENTIALS_FILE=data/ci/aws AWS_CONFIG_FILE=data/ci/config HF_HOME=data/ci/hf \
		DOCKER_CONFIG=$PWD/data/ci/docker REGISTRY_AUTH_FILE=data/ci/podman GIT_SSH_COMMAND="ssh -i 'data/ci/deploy'"
	assert_equal "$(baked_paths data 2>said)" a
	assert_contains "$(<said)" "left out ci/podman, "
	echo '!ci/podman' >data/.databakeignore
	assert_equal "$(baked_paths data)" "a ci/podman"
}

@test "the file of Git's credential store is left out, wherever it is" {
	put data/a a
	put data/ci/tokens https://me:hush@host
	put "data/ci/more tokens" https://me:hush@host
	printf '[credential]\nhelper = store --file=%s\nhelper = store --file \\"%s\\"\n' \
		"$PWD/data/ci/tokens" "$PWD/data/ci/more tokens" >~/.gitconfig
	assert_equal "$(baked_paths data)" a
}

@test "links to content that git-annex or DVC holds are followed, from a subdirectory and in a submodule too" {
	put "data/.git/$OBJECT" main
	put "data/.git/modules/module/$OBJECT" part
	put data/.dvc/cache/ab/cd cached
	mkdir data/sub data/module
	ln -s "../.git/$OBJECT" data/sub/scan
	ln -s ../.git/modules/module data/module/.git
	ln -s ".git/$OBJECT" data/module/scan
	ln -s "$PWD/data/.dvc/cache/ab/cd" data/tracked
	ln -s sub/scan data/plain
	assert_equal "$(baked_paths data)" "module/scan plain sub/scan tracked"
	assert_equal "$(cat baked.tree/{sub/scan,module/scan,tracked} | xargs) $(readlink baked.tree/plain)" \
		"main part cached sub/scan"
	assert_equal "$(baked_paths data/sub) $(<baked.tree/scan)" "scan main"
}

@test "an annex link whose content is absent, or is itself a link, is refused with the command that fetches it" {
	put data/a
	ln -s ".git/$OBJECT" data/scan
	for source in data "data --follow-symlinks" data/scan; do
		# shellcheck disable=SC2086 # it holds a flag
		run databake build $source -o out
		assert_error 1 "git annex get"
	done
	put private
	mkdir -p "$(dirname "data/.git/$OBJECT")"
	ln -s "$PWD/private" "data/.git/$OBJECT"
	run databake build data -o out
	assert_error 1 scan
}

@test "no output replaces a file that the build reads, under any name" {
	need mksquashfs
	put data/labels.csv
	touch data/_SUCCESS
	put outside/file
	ln -s ../outside data/linked
	ln -s data/labels.csv symlink
	ln data/labels.csv hard
	mksquashfs outside data/theirs.sqfs -quiet -no-progress
	databake build -q outside --file ours.sqfs -o base
	ln -s ../ours.sqfs data/latest.sqfs
	echo http://127.0.0.1:9/file >list
	echo file,moved >map.csv
	echo 'sources: [outside]' >recipe.yaml
	cp -a . ../before
	while read -ra words; do
		run databake "${words[@]}" </dev/null
		assert_error 2 "would replace"
		assert diff -r --no-dereference . ../before
	done <<-COMMANDS
		build ours.sqfs --file ./ours.sqfs
		build data --file data/theirs.sqfs
		build data --file data/latest.sqfs
		build data -o out --digest-file data/../data/labels.csv
		build data -o out --digest-file data/_SUCCESS
		build data -o out --digest-file symlink
		build data -o out --digest-file hard
		build data -o out --follow-symlinks --digest-file outside/file
		build urls:list -o out --digest-file list
		build outside --path-map map.csv -o out --digest-file map.csv
		build -f recipe.yaml -o out --digest-file recipe.yaml
		build image:oci:base -o out --digest-file base/index.json
		build base -o base
		build base/blobs -t oci:base:v2
		push oci:base oci:out --digest-file base/index.json
		assemble -f recipe.yaml -o out --shards 1 --build-id x --digest-file outside/file
	COMMANDS
}

@test "a command whose outputs lie in its source runs again, and gives the same image" {
	put data/a
	cd data
	for flags in "--digest-file digest.txt" "--digest-file layout/digest" "--file out.sqfs" "--file out.erofs"; do
		read -ra words <<<"$flags"
		bake . -o ./layout "${words[@]}"
		bake . -o ./layout "${words[@]}"
		assert_equal "$(field files) $(field changed)" "1 false"
		rm "${words[1]}"
	done
}

@test "a scratch directory that hides files of the source is warned of" {
	put data/a
	mkdir data/work
	bake data -q -o out --scratch data/work
	assert_equal "${stderr-}" ""
	put data/work/b
	bake data -q -o out --scratch data/work
	assert_contains "${stderr-}" "the files in data/work are left out"
}

@test "a layout in the source that holds the user's data is neither written to nor left out" {
	put data/a
	put data/theirs/oci-layout '{"imageLayoutVersion":"1.0.0"}'
	put manifest '{"schemaVersion":2}'
	hash=$(sha256sum manifest | cut -c-64)
	install -D manifest "data/theirs/blobs/sha256/$hash"
	jq -n --arg digest "sha256:$hash" '{schemaVersion: 2, manifests: [{mediaType: "a/b", size: 20, $digest}]}' \
		>data/theirs/index.json
	run databake build data -o data/theirs
	assert_error 2 "would replace theirs in data"
	bake data -o data/ours
	put data/ours/notes.txt
	run databake build data -o data/ours
	assert_error 2 "would replace ours in data"
}
