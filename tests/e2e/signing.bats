# --key, against signatures that the real cosign made.
load ../lib/common
load ../lib/registry

# Each repository holds the same image, v1, and differs in how that is signed.
setup_file() {
	common_setup
	have docker-registry cosign crane ip openssl && ((EUID == 0)) || return 0
	export KEYS=$PWD
	mkdir data
	echo meow >data/cat.txt
	DIGEST=$(databake build -q data -o img -t v1 | cut -d@ -f2)
	echo woof >data/dog.txt
	OTHER=$(databake build -q data -o img -t v2 | cut -d@ -f2)
	export DIGEST OTHER
	start_registry
	for name in bundle legacy rsa unsigned misplaced; do
		databake push -q oci:img:v1 "$REGISTRY/$name"
		databake push -q oci:img:v2 "$REGISTRY/$name"
	done
	stop_server registry
	openssl genrsa -out rsa.pem 2048
	# With only loopback, cosign cannot reach the public services that it would use by default.
	COSIGN_PASSWORD='' unshare --net --pid --fork --mount-proc bash -eu <<-'SCRIPT'
		ip link set lo up
		env -i "$(command -v docker-registry)" serve ../registry/config.yml >/dev/null 2>&1 &
		cosign generate-key-pair --output-key-prefix ours
		cosign import-key-pair --key rsa.pem --output-key-prefix rsa
		curl -sf --retry 20 --retry-delay 1 --retry-connrefused "http://$REGISTRY/v2/"
		sign() { cosign sign --key "$1.key" --use-signing-config=false --tlog-upload=false "${@:3}" "$REGISTRY/$2@$DIGEST"; }
		sign ours bundle
		sign ours legacy --new-bundle-format=false
		sign rsa rsa
	SCRIPT
	start_registry
}

setup() {
	common_setup
	need docker-registry cosign crane ip openssl
	need_root
}

@test "both of cosign's forms pass with the signer's key, and no other" {
	for name in bundle legacy; do
		run databake verify "$REGISTRY/$name:v1" --key "$KEYS/ours.pub"
		assert_error 0 ", signed"
		run databake verify "$REGISTRY/$name:v1" --key "$KEYS/rsa.pub"
		assert_error 3 "not by this key"
		databake verify "$REGISTRY/$name@$DIGEST" --key "$KEYS/rsa.pub" --key "$KEYS/ours.pub"
		run databake verify "$REGISTRY/$name:v2" --key "$KEYS/ours.pub"
		assert_error 3 "has no cosign signature"
	done
	databake verify "$REGISTRY/rsa:v1" --key "$KEYS/rsa.pub"
	run --separate-stderr databake verify --json "$REGISTRY/unsigned:v1" --key "$KEYS/ours.pub"
	assert_status 3
	assert_equal "$(jq .ok <<<"$output")" false
}

@test "mount and k8s attach take only a signed image, and inspect says which is" {
	need /dev/fuse jq
	databake mount --lazy "$REGISTRY/bundle:v1" m --key "$KEYS/ours.pub" -- grep meow m/cat.txt
	run databake mount --lazy "$REGISTRY/unsigned:v1" m --key "$KEYS/ours.pub" -- touch ran
	assert_error 1 "has no cosign signature"
	refute test -e ran
	databake k8s attach "$REGISTRY/legacy@$DIGEST" --key "$KEYS/ours.pub"
	run databake k8s attach "$REGISTRY/legacy@$DIGEST" --key "$KEYS/rsa.pub"
	assert_error 1 "not by this key"
	assert_equal "$(for name in bundle legacy unsigned; do databake inspect --json "$REGISTRY/$name:v1" | jq .signed; done | xargs)" \
		"true true false"
}

@test "a signature for another digest signs nothing" {
	crane copy "$REGISTRY/legacy:${DIGEST/:/-}.sig" "$REGISTRY/misplaced:${OTHER/:/-}.sig"
	run databake verify "$REGISTRY/misplaced:v2" --key "$KEYS/ours.pub"
	assert_error 3 "for another digest"
	crane delete "$REGISTRY/misplaced@$(crane digest "$REGISTRY/misplaced:${OTHER/:/-}.sig")"
	crane copy "$REGISTRY/bundle:${DIGEST/:/-}" "$REGISTRY/misplaced:${OTHER/:/-}"
	run databake verify "$REGISTRY/misplaced:v2" --key "$KEYS/ours.pub"
	assert_error 3 "for another digest"
}

@test "a signature covers the sibling that its image names, and no other under that tag" {
	databake verify "$REGISTRY/legacy:v1-erofs" --key "$KEYS/ours.pub"
	databake verify "$REGISTRY/bundle@$(crane digest "$REGISTRY/bundle:v1-erofs")" --key "$KEYS/ours.pub"
	crane tag "$REGISTRY/bundle:v1" moved
	crane tag "$REGISTRY/bundle:v2-erofs" moved-erofs
	run databake pull "$REGISTRY/bundle:moved-erofs" --extract out --key "$KEYS/ours.pub"
	assert_error 1 "is not signed"
}

@test "pull writes nothing of an unsigned image, and a layout keeps the signature" {
	for way in "--extract out" "--file out.sqfs" "-o out"; do
		# shellcheck disable=SC2086
		run databake pull "$REGISTRY/unsigned:v1" $way --key "$KEYS/ours.pub"
		assert_error 1 "is not signed"
		assert_equal "$(ls -A)" ""
	done
	databake pull "$REGISTRY/bundle:v1" -o img --key "$KEYS/ours.pub"
	databake pull oci:img:v1 --extract out --key "$KEYS/ours.pub"
	assert_equal "$(<out/cat.txt)" meow
}

@test "a key file may have a BOM and CRLF, and anything but a usable public key is refused" {
	{ printf '\xef\xbb\xbf' && sed 's/$/\r/' "$KEYS/rsa.pub" "$KEYS/ours.pub"; } >both.pub
	databake verify "$REGISTRY/bundle:v1" --key both.pub
	run databake verify "$REGISTRY/bundle:v1" --key "$KEYS/ours.key"
	assert_error 2 "private key"
	openssl genpkey -algorithm ed25519 | openssl pkey -pubout >ed25519.pub
	run databake verify "$REGISTRY/bundle:v1" --key ed25519.pub
	assert_error 2 "must be ECDSA"
	touch empty.pub
	run databake verify "$REGISTRY/bundle:v1" --key empty.pub
	assert_error 2 "no public key"
	run databake verify "$REGISTRY/bundle:v1" --key absent.pub
	assert_error 1 absent.pub
	run databake verify "$REGISTRY/unsigned:v1" --key ""
	assert_not_equal "$status" 0
}
