#!/bin/bash
#SBATCH --job-name=train
#SBATCH --nodes=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#
# Runs COMMAND in an Apptainer container, with a dataset at /data.
#
#   sbatch train.sbatch IMAGE FILE.sqfs CONTAINER COMMAND...
#
# FILE.sqfs lies on the shared storage. Each version of the dataset is kept as FILE-DIGEST.sqfs, which is made by the
# first job that needs it. Where compute nodes cannot reach the registry, run `train.sbatch IMAGE FILE.sqfs` on a login
# node first, and give the jobs the pinned name that it prints.
set -euo pipefail

image=$1 file=$2

# A tag can move, so only the digest tells whether a file holds this version.
[[ $image == *@sha256:* ]] ||
	image+=@$(databake inspect --json "$image" | sed -n 's/^  "digest": "\(.*\)",$/\1/p')
file=${file%.sqfs}-${image##*@sha256:}.sqfs

# The file appears only when it is whole and verified, so jobs that start together cannot see half of it.
[[ -e $file ]] || databake pull "$image" --file "$file" >&2

if (($# == 2)); then
	echo "$image"
else
	apptainer exec --bind "$file:/data:image-src=/" "${@:3}"
fi
