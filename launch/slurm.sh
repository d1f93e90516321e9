#!/usr/bin/env bash
# Submits a study to Slurm: a job that prepares the data, an array with a task for each trial, and the report.
# Takes the flags of `vivit-tackle sweep`:
#
#   launch/slurm.sh --config=taguchi_l18 --labels=labels.csv --videos=videos --workdir=out
#   launch/slurm.sh --config=taguchi_l18 --library=season --workdir=out
#
# It needs vivit-tackle on the PATH, installed for Python 3.14 where every node can read it.
# TRIAL_SBATCH and CPU_SBATCH hold the sbatch options of the trials and of the two other jobs.
# Submit again after a failure or a time limit: finished trials are skipped, and the others go on.
set -euo pipefail

read -ra trial_options <<<"${TRIAL_SBATCH:---gres=gpu:1 --cpus-per-task=8 --mem=32G --time=4:00:00}"
read -ra cpu_options <<<"${CPU_SBATCH:---cpus-per-task=8 --mem=16G --time=2:00:00}"

# This also checks the flags, before anything is queued.
trials=$(vivit-tackle sweep --count "$@")

sweep_flags=("$@")
prepare_flags=()
while (($#)); do
  case $1 in
    --workdir=*) workdir=${1#*=} ;;
    --workdir) workdir=$2 ;;
    --runs=*) shift; continue ;;
    --runs) shift 2; continue ;;
  esac
  prepare_flags+=("$1")
  shift
done
workdir=${workdir/#\~\//$HOME/}
mkdir -p "$workdir/logs"
logs=${workdir//%/%%}/logs

job=$(dirname "$0")/slurm_job.sh
submit() {
  sbatch --parsable --requeue --open-mode=append --kill-on-invalid-dep=yes "$@" | cut -d';' -f1
}
prepare=$(submit --job-name=tackle-prepare --output="$logs/prepare.log" "${cpu_options[@]}" \
  "$job" prepare "${prepare_flags[@]}")
# SIGTERM comes two minutes before the time limit, so that the trial can save its state.
array=$(submit --job-name=tackle-trial --output="$logs/trial_%a.log" --array="0-$((trials - 1))" --signal=TERM@120 \
  --dependency="afterok:$prepare" "${trial_options[@]}" "$job" sweep "${sweep_flags[@]}")
# After any ending, since the report says which trials are missing.
report=$(submit --job-name=tackle-report --output="$logs/report.log" --dependency="afterany:$array" \
  "${cpu_options[@]}" "$job" report --workdir="$workdir")

echo "Submitted jobs $prepare (prepare), $array ($trials trials) and $report (report). Logs go to $workdir/logs."
