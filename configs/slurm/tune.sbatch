#!/usr/bin/env bash
# Tunes one shard in each task of an array, then merges the shards' logs into LOG in a job of its own:
#
#   sbatch --array=1-8 --gres=gpu:1 configs/slurm/tune.sbatch LOG WORK... [flags of kernfit tune]
#
# Submit the same again to resume. KERNFIT names the program, if it is not on the PATH.
#SBATCH --job-name=kernfit
#SBATCH --cpus-per-task=8
#SBATCH --output=kernfit-%A-%a.out
set -euo pipefail
kernfit=${KERNFIT:-kernfit}

fail() {
  echo "$*" >&2
  exit 2
}

# merge LOG ARRAY_JOB COUNT
merge() {
  local log=$1 logs=() status=0
  for ((shard = 1; shard <= $3; ++shard)); do
    local part=$log.shards/$shard-of-$3
    [[ -e $part.db ]] && logs+=("$part.db")
    [[ $(cat "$part.finished" 2>/dev/null) == "$2" ]] && continue
    echo "Shard $shard of $3 did not finish; see its output, and submit the array again to resume." >&2
    status=1
  done
  ((${#logs[@]} == 0)) || "$kernfit" log merge --log "$log" -- "${logs[@]}"
  return $status
}

if [[ ${1:-} == --merge ]]; then
  merge "${@:2}"
  exit
fi

(($# >= 2)) || fail "Give the log, then the work and the flags of 'kernfit tune'."
[[ -n ${SLURM_ARRAY_TASK_ID:-} ]] || fail "Submit this as an array, such as with --array=1-8."
count=$SLURM_ARRAY_TASK_COUNT
shard=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))
((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1 == count)) || fail "The array's indices must have no gaps."
log=$1
shift

# It runs however the shards end, so that what they did finish is in the log.
if ((shard == 1)); then
  sbatch --dependency="afterany:$SLURM_ARRAY_JOB_ID" --job-name=kernfit-merge --cpus-per-task=1 \
    --partition="$SLURM_JOB_PARTITION" ${SLURM_JOB_ACCOUNT:+--account="$SLURM_JOB_ACCOUNT"} \
    --output="kernfit-$SLURM_ARRAY_JOB_ID-merge.out" "$0" --merge "$log" "$SLURM_ARRAY_JOB_ID" "$count"
fi

# A log for each shard, since SQLite cannot share a file between machines.
part=$log.shards/$shard-of-$count
mkdir -p -- "$log.shards"
"$kernfit" tune "$@" --shard "$shard/$count" --log "$part.db"
echo "$SLURM_ARRAY_JOB_ID" >"$part.finished"
