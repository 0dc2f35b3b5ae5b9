# A real registry (CNCF Distribution, Debian's docker-registry) on loopback. Load it after common.

# start_registry [NAME] [REGISTRY_SETTING=VALUE...]
#
# Exports REGISTRY (127.0.0.1:PORT), REGISTRY_ROOT (its storage) and REGISTRY_LOG. Settings are Distribution's
# environment overrides, such as REGISTRY_HTTP_TLS_KEY=key.pem. Starting a stopped NAME again keeps its port and data.
start_registry() {
	local name=registry dir port
	[[ ${1:-=} == *=* ]] || { name=$1 && shift; }
	dir=$(scope_dir)/$name
	mkdir -p "$dir/data"
	[[ -e $dir/port ]] || free_port >"$dir/port"
	port=$(<"$dir/port")
	cat >"$dir/config.yml" <<-YAML
		version: 0.1
		log: {level: warn}
		storage: {filesystem: {rootdirectory: "$dir/data"}, delete: {enabled: true}}
		http: {addr: "127.0.0.1:$port", secret: test}
	YAML
	# The server takes every REGISTRY_* variable for a setting.
	start_server "$name" "$port" env -i "$@" "$(command -v docker-registry)" serve "$dir/config.yml" || return
	export REGISTRY=127.0.0.1:$port REGISTRY_ROOT=$dir/data REGISTRY_LOG=$SERVER_LOG
}

# registry_blob DIGEST: the file in which the registry keeps a blob.
registry_blob() {
	local hex=${1#sha256:}
	echo "$REGISTRY_ROOT/docker/registry/v2/blobs/sha256/${hex:0:2}/$hex/data"
}

# registry_tags REPOSITORY: its tags, one a line, or nothing.
registry_tags() {
	curl -sS "http://$REGISTRY/v2/$1/tags/list" | jq -r '.tags // [] | sort[]'
}

# registry_manifest REPOSITORY TAG_OR_DIGEST
registry_manifest() {
	curl -fsS -H 'Accept: application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json' \
		"http://$REGISTRY/v2/$1/manifests/$2"
}

# checkpoint_holds REPOSITORY TAG COUNT: the checkpoint of TAG lists at least so many blobs.
checkpoint_holds() {
	registry_manifest "$1" "checkpoint-$2" 2>/dev/null | jq -se ".[0].layers | length >= $3" >/dev/null
}
