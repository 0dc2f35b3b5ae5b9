#!/usr/bin/env bash
# pod_cluster.sh DATABAKE DIR: starts the tests' cluster in DIR, and installs the node driver for the repositories under
# lazy/. It then prints the registry and the process id of the cluster, and stays until its input ends.
set -euo pipefail

REPO=$(realpath "${BASH_SOURCE[0]%/*}/..")
export REPO DATABAKE=$1 TEST_RUN_DIR=$2
cd "$2"
scope_dir() {
	echo "$TEST_RUN_DIR"
}
for library in servers registry cluster driver packages; do
	# shellcheck source=/dev/null
	source "$REPO/tests/lib/$library.bash"
done
trap 'stop_cluster; stop_servers' EXIT

{
	start_registry registry
	start_cluster
	helm install databake "$CHART" -n kube-system --set "image=$(push_databake_image "$REGISTRY/databake:bench")" \
		--set "policy.prefixes={$REGISTRY/lazy/}"
	await_driver
	wait_until 60 policy_rewrites "$REGISTRY/lazy/data"
} >&2
echo "$REGISTRY $CLUSTER_PID"
read -r || true
