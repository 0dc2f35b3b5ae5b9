#!/bin/bash
#SBATCH --job-name=databake
#SBATCH --requeue
#
# Bakes a dataset on several nodes: an array of shards, then a job that assembles them. Run it on a login node.
#
#   sharded-build.sh SHARDS IMAGE SOURCE... [BUILD FLAGS]
#   SBATCH_TIMELIMIT=8:00:00 sharded-build.sh 16 oci:/shared/images/laion:v1 /shared/laion --format squashfs
#
# IMAGE is HOST/REPO:TAG, or oci:DIR:TAG on shared storage. It prints the id of the last job, whose log
# (assemble-ID.out) ends with the image's pinned name. After a failure, run it again: stored layers are reused.
# Logs go to the working directory, so that must lie outside the sources.
set -euo pipefail

case ${1-} in
shard)
	exec databake build "${@:3}" -t "$2" --push \
		--shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" --build-id "slurm-$SLURM_ARRAY_JOB_ID"
	;;
assemble)
	exec databake assemble -t "$2" --shards "$3" --build-id "slurm-$4"
	;;
[1-9]*)
	shards=$1 image=$2
	array=$(sbatch --parsable --array="0-$((shards - 1))" --cpus-per-task="${CPUS_PER_SHARD:-8}" \
		--output=shard-%A-%a.out "$0" shard "$image" "${@:3}")
	array=${array%%;*}
	# Also after a failed shard, which assemble then names.
	sbatch --parsable --dependency="afterany:$array" --output=assemble-%j.out "$0" assemble "$image" "$shards" "$array"
	;;
*)
	echo "usage: $0 SHARDS IMAGE SOURCE... [BUILD FLAGS]" >&2
	exit 2
	;;
esac
