# The node driver on the test cluster. Load it after cluster.

export CHART=$REPO/packaging/helm/databake

# driver_pods [ROLE]: their names, those that are ending included.
driver_pods() {
	kubectl get pods -n kube-system -o name -l "app.kubernetes.io/name=databake,app.kubernetes.io/component in (${1:-driver,mounter})"
}

driver_pods_number() {
	[[ $(driver_pods | wc -l) == "$1" ]] || { sleep 0.3 && false; }
}

# policy_rewrites REFERENCE: a new policy takes a moment to reach the API server's admission.
policy_rewrites() {
	jq -n --arg reference "$1" '{apiVersion: "v1", kind: "Pod", metadata: {name: "p", namespace: "kube-system"},
		spec: {containers: [{name: "c", image: "c"}], volumes: [{name: "v", image: {$reference}}]}}' |
		api_accepts - | grep -q '"driver": "databake.io"'
}

driver_is_registered() {
	[[ $(kubectl get csinode node -o jsonpath='{.spec.drivers[*].name}') == databake.io ]] || { sleep 0.3 && false; }
}

# Waits until each DaemonSet has one pod, which is new and ready.
await_driver() {
	local role
	for role in driver mounter; do
		kubectl rollout status -n kube-system --timeout 120s "daemonset/databake-$role" >/dev/null || return
	done
	wait_until 120 driver_pods_number 2 && wait_until 60 driver_is_registered
}

# Prints the node's mounts of the driver.
driver_mounts() {
	on_node grep -e ' /var/lib/databake/' -e 'kubernetes.io~csi' -e volume-subpaths /proc/mounts || true
}

driver_logs() {
	driver_pods "$@" | xargs -rn 1 kubectl logs -n kube-system --tail 200
}
