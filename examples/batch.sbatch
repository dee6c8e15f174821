#!/bin/sh
# Runs a file of tasks as a Slurm job array, one shard for each element, then merges the results:
#
#     job=$(sbatch --parsable --array=1-8 batch.sbatch tasks.jsonl results --max-steps 40)
#     sbatch --dependency=afterany:"$job" --wrap 'cordon batch --merge -o results'
#
# Submit it again to resume. The output folder may be on a shared file system.
#SBATCH --job-name=cordon
#SBATCH --cpus-per-task=1
set -eu

tasks=$1 output=$2
shift 2

# Boxes need a local disk: NFS and its like cannot hold an overlay.
export CORDON_STATE_DIR="${CORDON_STATE_DIR:-/var/tmp/cordon-$(id -u)}"
# The shards share their images, so each layer is pulled and stored once.
export CORDON_IMAGE_DIR="${CORDON_IMAGE_DIR:-$output/images}"

# SHARDS is for running only some elements again, such as --array=3.
exec cordon batch "$tasks" -o "$output" -j "${SLURM_CPUS_PER_TASK:-1}" \
    --shard "$SLURM_ARRAY_TASK_ID/${SHARDS:-$SLURM_ARRAY_TASK_MAX}" "$@"
