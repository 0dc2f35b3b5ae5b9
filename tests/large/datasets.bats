#!/usr/bin/env bats
# The controller with 500 Datasets, on a real API server with no node.

load ../lib/common
load ../lib/cluster
load ../lib/datasets

all_have_jobs() {
	(($(kubectl get jobs -o name | wc -l) == 500)) || { sleep 2 && false; }
}

@test "500 Datasets take under 100 MiB, and cause no writes while nothing changes" {
	need_api_server
	need helm
	start_api_server
	helm install databake "$REPO/packaging/helm/databake" -n kube-system --set image=tools/databake:1
	wait_until 60 crd_is_established crd/datasets.databake.io
	dataset set '{schedule: "@daily"}' | jq '. as $one | range(500) as $i | $one | .metadata.name += "\($i)"' | kubectl create -f - >/dev/null
	start_controller
	wait_until 300 all_have_jobs
	sleep 5
	local writes peak
	writes=$(write_count)
	sleep 30
	assert_equal "$(write_count)" "$writes"
	peak=$(awk '/^VmHWM/ { print int($2 / 1024) }' "/proc/$SERVER_PID/status")
	echo "# peak: $peak MiB; writes to get there: $writes" >&3
	assert [ "$peak" -lt 100 ]
}
