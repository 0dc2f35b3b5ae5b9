#!/usr/bin/env bats
# The GitHub Action's steps, with nginx serving the real tarball and a real registry behind a password.
# shellcheck disable=SC2016 # dollar signs are meant as text

load ../lib/common
load ../lib/registry
load ../lib/web
load ../lib/packages

PASSWORD='hush "$(touch pwned)" x'
WORKFLOW=$REPO/examples/ci/github-nightly.yml

setup_file() {
	local tarball release
	common_setup
	have docker-registry htpasswd nginx || return 0
	tarball=$(databake_tarball)
	release=web/acme/databake/releases/download/v$(databake_version)
	mkdir -p "$release" temp
	ln -s "$tarball" "$release"
	start_nginx releases "$PWD/web"
	htpasswd -Bbc -C 4 htpasswd alice "$PASSWORD" 2>/dev/null
	start_registry REGISTRY_AUTH_HTPASSWD_REALM=test "REGISTRY_AUTH_HTPASSWD_PATH=$PWD/htpasswd"
	CHECKSUM=$(cut -c 1-64 "$tarball.sha256")
	export CHECKSUM RUNNER_TEMP=$PWD/temp CONTEXT_SERVER_URL=$WEB CONTEXT_ACTOR=alice \
		CONTEXT_ACTION_REPOSITORY=acme/databake CONTEXT_REPOSITORY=Acme/Cats CONTEXT_GITHUB_TOKEN=$PASSWORD
}

setup() {
	common_setup
	need docker-registry htpasswd nginx jq skopeo curl
	need_python_module yaml
	export GITHUB_SERVER_URL=$WEB
	make_main_job .
}

# action WORKFLOW INPUT=VALUE...
action() {
	run /usr/bin/python3 "$REPO/tests/tools/run_action.py" "$1" "checksum=$CHECKSUM" "${@:2}"
	refute_contains "$output$(cat "$RUNNER_TEMP"/{summary.md,output})" hush
	refute test -e pwned
}

with_login() {
	action - username=alice "password=$PASSWORD" "$@"
}

output_of() {
	jq -r ".$1" "$RUNNER_TEMP/outputs.json"
}

digest_in_registry() {
	skopeo inspect --tls-verify=false --creds "alice:$PASSWORD" "docker://$REGISTRY/$1" | jq -r .Digest
}

@test "actionlint accepts the example, and checks it against action.yml" {
	need actionlint git
	git init -q
	mkdir -p .github/workflows
	cp "$REPO/action.yml" .
	sed 's|uses: OWNER/databake@.*|uses: ./|' "$WORKFLOW" >.github/workflows/dataset.yml
	actionlint
	sed -i 's/outputs.changed/outputs.chnaged/; s/ recipe:/ recipee:/' .github/workflows/dataset.yml
	run actionlint
	assert_error 1 '"chnaged" is not defined' '"recipee" is not defined'
	refute grep 'run:.*\${{' action.yml "$WORKFLOW"
	assert grep -q "uses: OWNER/databake@v$(databake_version)$" "$WORKFLOW"
}

@test "three nights of the example: new, unchanged, changed" {
	local first name=$REGISTRY/acme/cats/dataset:nightly
	sed "s/tags: ghcr.io/tags: $REGISTRY/" "$WORKFLOW" >nightly.yml
	refute grep ghcr.io nightly.yml
	echo 'sources: [{from: data}]' >databake.yaml
	action nightly.yml
	assert_success
	first=$(digest_in_registry acme/cats/dataset:nightly)
	assert_equal "$(output_of reference) $(output_of digest) $(output_of changed)" "$name@$first $first true"
	assert_contains "$(<"$RUNNER_TEMP/summary.md")" "| Reference | \`$name@$first\` |"
	assert_contains "$(<"$RUNNER_TEMP/summary.md")" $'| Files | 2 |\n| Size | 100 kB |'
	assert_equal "$("$(<"$RUNNER_TEMP/path")/databake" --version)" "$(databake --version)"

	action nightly.yml
	assert_equal "$status $(output_of digest) $(output_of changed)" "0 $first false"
	assert_contains "$(<"$RUNNER_TEMP/summary.md")" unchanged

	echo ginger >data/cats/2.txt
	action nightly.yml
	assert_equal "$status $(output_of digest) $(output_of changed)" "0 $(digest_in_registry acme/cats/dataset:nightly) true"
	assert_contains "$(<"$RUNNER_TEMP/summary.md")" "| Before | \`$first\` |"
	assert_equal "$(grep -c '^200 .*tar.gz' "$WEB_LOG")" 1
}

@test "sources, tags and flags stay text, however they are written" {
	local odd='-a "b" $(touch pwned); `touch pwned` *' expected
	mkdir -p -- "sub/$odd" sub/more
	echo 1 >"sub/$odd/one"
	echo 2 | tee sub/more/two >sub/more/two.tmp
	expected=$(databake build -q "sub/$odd" sub/more --exclude '*.tmp' --label "note=$odd" -o layout)
	with_login working-directory=sub "source=$odd"$'\r\n\n  more  \n' "tags=$REGISTRY/Odd:V1, $REGISTRY/odd:v2"$'\n' \
		"args=--exclude '*.tmp'"$'\r\n-j 2\n'"--label=note=$odd"
	assert_success
	assert_equal "$(output_of reference)" "$REGISTRY/odd:V1@${expected##*@}"
	assert_equal "$(digest_in_registry odd:v2)" "${expected##*@}"
	refute test -e sub/pwned
}

@test "a line of args that holds more than one flag is refused, unless it is quoted" {
	local line
	for line in '--exclude *.tmp --dry-run' "--exclude '*.a' '*.b'" '--exclude=*.tmp # junk' "--exclude *.tmp \\"; do
		with_login source=data "tags=$REGISTRY/lines:v1" "args=$line"
		assert_error 1 "the line of --exclude has more than its value"
	done
	with_login source=data "tags=$REGISTRY/lines:v1" "args=--label note='a --b #c'"
	assert_equal "$(skopeo inspect --tls-verify=false --creds "alice:$PASSWORD" "docker://$REGISTRY/lines:v1" |
		jq -r .Labels.note)" "a --b #c"
}

@test "a recipe's own name needs the registry input, and no other host gets the login" {
	echo "{image: '$REGISTRY/named:v1', sources: [{from: data}]}" >databake.yaml
	with_login
	assert_error 1 "::error" "set registry"
	with_login "registry=localhost:1"
	assert_error 1 "::error" "databake login"
	with_login "registry=$REGISTRY"
	assert_equal "$status $(output_of digest)" "0 $(digest_in_registry named:v1)"
}

@test "tags on two hosts need the registry input" {
	with_login source=data "tags=localhost:1/two:v1, $REGISTRY/two:v1"
	assert_error 1 "::error" "localhost:1 and $REGISTRY" "set registry"
	with_login source=data "tags=$REGISTRY/two:v1" args=--tag=localhost:1/two:v1
	assert_error 1 "::error" "set registry"
}

@test "a dry run has no reference, and neither it nor a shard is summed up as unchanged" {
	action - source=data "tags=$REGISTRY/dry:v1" args=--dry-run
	assert_equal "$status $(output_of reference) $(output_of changed)" "0  false"
	assert_contains "$(<"$RUNNER_TEMP/summary.md")" "dry run"
	with_login source=data "tags=$REGISTRY/dry:v1" $'args=--shard=0/2\n--build-id=1'
	assert_contains "$(<"$RUNNER_TEMP/summary.md")" "pushed shard 0 of 2"
}

@test "a failed build fails the step, and what it prints is no command to the runner" {
	with_login 'source=##[warning]absent' "tags=$REGISTRY/data:v1"
	assert_status 1
	assert_matches "$output" '::stop-commands::([0-9a-f]{32}).*warning.absent.*::[0-9a-f]{32}::.::error'
	action - source=data "tags=$REGISTRY/data:v1" username=alice password=hush-wrong
	assert_error 1 401
	action - source=data "tags=$REGISTRY/data:v1" username=alice
	assert_error 1 "password is empty"
}

@test "a tarball is installed only with the right checksum, from the release or from download-url" {
	local name sum small=$BATS_FILE_TMPDIR/work/web/small
	export RUNNER_TEMP=$PWD/temp
	mkdir temp
	action - "checksum=$(printf %064d 0)"
	assert_error 1 "has the checksum $CHECKSUM"
	action - checksum=CHECKSUM
	assert_error 1 "64 hex digits"
	action - version=v9.9.9
	assert_error 1 "could not download $WEB/acme/databake/releases/download/v9.9.9/databake-9.9.9-linux-"
	action - $'version=1\n::warning::x'
	assert_error 1 '"1%0A::warning::x"'
	action - "download-url=${WEB/\/\////me:hush@}/absent"
	assert_error 1 "could not download $WEB/absent/"
	CONTEXT_ACTION_REPOSITORY='' action -
	assert_error 1 "set download-url"
	assert_equal "$(find temp -name 'databake*')" ""
	# The other tests install the real tarball, which is slow to unpack.
	name=databake-$(databake_version)-linux-$(uname -m)
	mkdir -p "$name/bin" "$small"
	ln -s "$DATABAKE" "$name/bin/databake"
	sum=$(tar -cz "$name" | tee "$small/$name.tar.gz" | sha256sum | cut -c 1-64)
	CONTEXT_ACTION_REPOSITORY='' with_login "download-url=$WEB/small/" "checksum=sha256:${sum^^}" source=data \
		"tags=$REGISTRY/elsewhere:v1"
	assert_success
}
