#!/usr/bin/env bats
# databake's own image under runc, and the CI examples that run in it.
# shellcheck disable=SC2016 # dollar signs are meant as text, or for another shell

load ../lib/common
load ../lib/registry
load ../lib/packages

PASSWORD='hush "$(touch pwned)" x'

setup_file() {
	common_setup
	((EUID == 0)) && have docker-registry htpasswd skopeo jq busybox || return 0
	unpack_databake_image
	htpasswd -Bbc -C 4 htpasswd alice "$PASSWORD" 2>/dev/null
	start_registry locked REGISTRY_AUTH_HTPASSWD_REALM=test "REGISTRY_AUTH_HTPASSWD_PATH=$PWD/htpasswd"
	export LOCKED=$REGISTRY
	start_registry
}

setup() {
	common_setup
	need_root
	need docker-registry htpasswd skopeo jq busybox runc
	make_main_job .
	echo 'sources: [{from: data}]' >databake.yaml
	chmod 777 .
}

# example FILE: as JSON.
example() {
	need_python_module yaml
	/usr/bin/python3 -c 'import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)' <"$REPO/examples/ci/$1"
}

sha256_of() {
	openssl dgst -sha256 -r | sed 's/^/sha256:/; s/ .*//'
}

@test "the image runs the main job for a user who is not root, and its entry point is databake" {
	run --separate-stderr in_image 65532 '[]' sh main-job "$REGISTRY/from-image:v1"
	assert_main_job . "$REGISTRY/from-image:v1"
	run in_image 0 '[]' "$(jq -r '.config.Entrypoint[]' "$IMAGE_CONFIG")" --version
	assert_output "$(databake --version)"
	in_image 65532 '[]' sh -ec 'touch /tmp/a /var/tmp/a; test "$(id -un)" = nonroot; ssh -V; fusermount3 -V'
}

@test "the image is the same from another directory, umask and time zone, and its layer is gzipped" {
	local layer blob
	mkdir elsewhere
	cp "$DATABAKE" elsewhere
	COMPRESSION=1 TZ=Asia/Tokyo sh -c 'umask 077; "$0" elsewhere/databake again' "$REPO/packaging/image"
	# The config holds the digest of the layer before compression.
	assert_equal "$(skopeo inspect --config "oci:again:$(databake_version)")" "$(<"$IMAGE_CONFIG")"
	layer=$(skopeo inspect --raw "oci:again:$(databake_version)" | jq -r '.layers[] | "\(.mediaType) \(.size) \(.digest)"')
	blob=again/blobs/sha256/${layer##*:}
	assert_equal "$layer" "application/vnd.oci.image.layer.v1.tar+gzip $(wc -c <"$blob") $(sha256_of <"$blob")"
	assert_equal "$(gzip -dc "$blob" | sha256_of)" "$(jq -r '.rootfs.diff_ids[]' "$IMAGE_CONFIG")"
}

@test "the image resolves names by DNS and knows other charsets" {
	need ip
	mkdir "$IMAGE_ROOT/work/web" -p
	python3 "$REPO/tests/tools/make_archive.py" "$IMAGE_ROOT/work/web/a.tar" "$(iconv -t GBK <<<'数据=1')"
	echo 'nameserver 127.0.0.1' >"$IMAGE_ROOT/etc/resolv.conf"
	with_private_dns "$IMAGE_ROOT/work/web" in_root "$IMAGE_ROOT" 0 \
		databake build http://data.test/a.tar --charset GBK -o layout
	assert_equal "$(databake cat "oci:$IMAGE_ROOT/work/layout" 数据)" 1
}

@test "the image trusts Mozilla's authorities and none of this machine's own, and names every licence" {
	local package
	assert_equal "$(openssl storeutl -noout -certs "$IMAGE_ROOT/etc/ssl/certs/ca-certificates.crt" | tail -n 1)" \
		"Total found: $(dpkg -L ca-certificates | grep -c 'mozilla/.*crt$')"
	for package in libc6 busybox-static libcurl4 libarchive13 openssh-client ca-certificates; do
		assert test -s "$IMAGE_ROOT/usr/share/doc/databake/bundled/$package.copyright"
		assert grep -q "^$package .*=[0-9]" "$IMAGE_ROOT/usr/share/doc/databake/bundled/README"
		dpkg-query --admindir="$IMAGE_ROOT/var/lib/dpkg" -W "$package"
	done
}

@test "the GitLab example's script pushes with the job's login, and passes the pinned name on" {
	local job variables
	job=$(example gitlab-ci.yml | jq .bake)
	variables=$(jq -c --arg host "$LOCKED" --arg password "$PASSWORD" '
		{CI_REGISTRY: $host, CI_REGISTRY_IMAGE: "\($host)/group/project", CI_REGISTRY_USER: "alice",
		 CI_REGISTRY_PASSWORD: $password, CI_COMMIT_REF_SLUG: "main"} as $given
		| $given + (.variables | map_values($given[ltrimstr("$")])) | to_entries | map("\(.key)=\(.value)")' <<<"$job")
	run in_image 0 "$variables" sh -ec "$(jq -r '.script[]' <<<"$job")"
	assert_success
	refute_contains "$output" hush
	assert_equal "$(<"$(jq -r .artifacts.reports.dotenv <<<"$job")")" "DATASET=$LOCKED/group/project/dataset:main@$(
		skopeo inspect --tls-verify=false --creds "alice:$PASSWORD" "docker://$LOCKED/group/project/dataset:main" | jq -r .Digest
	)"
}

# tekton_step TAG RECIPE LOGIN_PATH FLAG...: the Task's step, after Tekton's substitutions.
tekton_step() {
	local step
	step=$(example tekton-task.yaml | jq --arg tag "$1" --arg recipe "$2" --arg login "$3" '
		{"params.tag": $tag, "params.recipe": $recipe, "workspaces.login.path": $login} as $values
		| (reduce .spec.results[].name as $name ($values; .["results.\($name).path"] = "/work/\($name)")) as $values
		| .spec.steps[0] | walk(if type == "string" then
			gsub("\\$\\((?<name>[A-Za-z_.]+)\\)"; $values[.name] // "$(\(.name))") else . end)')
	jq -r .script <<<"$step" | install /dev/stdin script
	in_image 65532 "$(jq -c '.env | map("\(.name)=\(.value)")' <<<"$step")" ./script "${@:4}"
}

@test "the Tekton example's script takes a pull secret and fills its results" {
	local digest recipe='my $(touch pwned) recipe.yaml'
	mv databake.yaml "$recipe"
	mkdir secret
	jq -n --arg host "$LOCKED" --arg login "alice:$PASSWORD" '{auths: {($host): {auth: ($login | @base64)}}}' \
		>secret/.dockerconfigjson
	run tekton_step "$LOCKED/tekton:v1" "$recipe" ""
	assert_error 1 "databake login"
	tekton_step "$LOCKED/tekton:v1" "$recipe" /work/secret --label "a=b c"
	skopeo inspect --tls-verify=false --creds "alice:$PASSWORD" "docker://$LOCKED/tekton:v1" >found.json
	digest=$(jq -r .Digest found.json)
	assert_equal "$(jq -r .Labels.a found.json)" "b c"
	assert_equal "$(cat REFERENCE IMAGE_URL IMAGE_DIGEST)" "$LOCKED/tekton:v1@$digest$LOCKED/tekton:v1$digest"
	refute test -e pwned
}
