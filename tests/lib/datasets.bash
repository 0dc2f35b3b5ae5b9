# Dataset objects. Load it after cluster.

# dataset NAME SPEC: prints one, as JSON. SPEC is jq, and is added to an image and a source that need not exist.
dataset() {
	jq -n --arg name "$1" --arg image "${DATASET_REGISTRY:-registry.test}/data/$1:v1" \
		'{apiVersion: "databake.io/v1alpha1", kind: "Dataset", metadata: {$name},
		spec: ({$image, sources: [{from: "s3://bucket/set"}]} + ('"${2:-{\}}"'))}'
}

# status_of NAME FILTER
status_of() {
	kubectl get dataset "$1" -o json | jq -r ".status | $2"
}

# status_is NAME FILTER VALUE
status_is() {
	[[ $(status_of "$1" "$2") == "$3" ]] || { sleep 0.2 && false; }
}

# children NAME KINDS: the names of what was made for it.
children() {
	kubectl get "$2" -o name -l "databake.io/dataset-uid=$(kubectl get dataset "$1" -o jsonpath='{.metadata.uid}')" | xargs
}

# start_controller [FLAG...]: outside the cluster, with the chart's account and so with its rights.
start_controller() {
	kubectl create token -n kube-system databake-controller >"$CLUSTER/token"
	start_background controller "$DATABAKE" k8s controller --databake-image tools/databake:1 \
		--server "${CONTROLLER_SERVER:-$(kubectl config view -o jsonpath='{.clusters[0].cluster.server}')}" \
		--token-file "$CLUSTER/token" --ca-file "$CLUSTER/api/apiserver.crt" "$@"
}

# The requests other than reads that the API server has had for the kinds that the controller writes.
write_count() {
	kubectl get --raw /metrics | awk '/^apiserver_request_total.*resource="(datasets|jobs|cronjobs|daemonsets|events)"/ &&
		!/verb="(GET|LIST|WATCH)"/ { sum += $NF } END { print sum }'
}
