#!/usr/bin/env bash
# pod_start.sh DATABAKE DATASET FILE: pushes a directory as three images. For each, on an empty node, prints when a pod was
# created, when it had read FILE, and that file's SHA-256. It works in the current directory's `pods`.
set -euo pipefail

REPO=$(realpath "${BASH_SOURCE[0]%/*}/..")
export REPO
mkdir pods
cd pods
home=$PWD
scope_dir() {
	echo "$home"
}
# shellcheck source=tests/lib/servers.bash
source "$REPO/tests/lib/servers.bash"
# shellcheck source=tests/lib/registry.bash
source "$REPO/tests/lib/registry.bash"
# shellcheck source=tests/lib/node.bash
source "$REPO/tests/lib/node.bash"
trap 'stop_servers; rm -rf "$home"' EXIT

# pod NAME COMMAND VOLUME
pod() {
	jq -n --arg name "$1" --arg command "$2" --argjson volume "$3" '{apiVersion: "v1", kind: "Pod", metadata: {$name},
		spec: {hostNetwork: true, restartPolicy: "Never", volumes: [{name: "data"} + $volume], containers: [
			{$name, image: "busybox:1.37", command: ["sh", "-c", $command], volumeMounts: [{name: "data", mountPath: "/data"}]}
		]}}' >"$1.json"
}

start_registry registry
push_busybox >&2
tar -C "$2" -cf layer.tar .
crane append --oci-empty-base -f layer.tar -t "$REGISTRY/data:gzip" >&2
crane mutate --set-platform "linux/$(dpkg --print-architecture)" "$REGISTRY/data:gzip" >&2
rm layer.tar
read -ra options <<<"$(erofs_media_type_flag)"
"$1" build -q "$2" -t "$REGISTRY/data:v1" --push "${options[@]}" >&2
pod first 'echo ready' '{"emptyDir": {}}'
for trial in overlayfs:gzip overlayfs:v1 erofs:v1-erofs; do
	pod second "sha256sum </data/$3" "{\"image\": {\"reference\": \"$REGISTRY/data:${trial#*:}\"}}"
	sync --file-system .
	on_empty_node "${trial%:*}" time_pod first.json second.json | xargs
done
