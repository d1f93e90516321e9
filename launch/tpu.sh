#!/usr/bin/env bash
# Runs a study on every host of a TPU VM or pod. Takes its name and zone, then the flags of `vivit-tackle sweep`:
#
#   launch/tpu.sh my-tpu us-central2-b --config=taguchi_l18 \
#     --labels=/mnt/data/labels.csv --videos=/mnt/data/videos --workdir=/mnt/data/out
#
# It prints the study's log and ends with its exit status. The study goes on if this script or its connection ends:
#
#   launch/tpu.sh my-tpu us-central2-b follow   # the latest study's log and exit status
#   launch/tpu.sh my-tpu us-central2-b stop     # lets it save its state, and waits for it to end
#
# Paths are the hosts' own. A pod needs them on a file system that all its hosts share.
# VIVIT_TACKLE is the command on the hosts, installed for Python 3.14.
set -euo pipefail

usage() {
  echo "Usage: $0 NAME ZONE --config=... (--labels=... --videos=... | --library=...) --workdir=..." >&2
  echo "       $0 NAME ZONE follow|stop" >&2
  exit 2
}
(($# >= 3)) || usage
name=$1 zone=$2
shift 2

if [[ $1 == -* ]]; then
  # After a dropped connection gcloud sends the same command again, and the hosts know it by this name.
  launch=$(date -u +%Y%m%d-%H%M%S)-$$-$RANDOM
  action=(start "$launch" "${VIVIT_TACKLE:-vivit-tackle/.venv/bin/vivit-tackle}" sweep --platform=tpu --distributed "$@")
  echo "Ctrl-C leaves the study running. To come back to it, or end it: $0 $name $zone follow|stop" >&2
elif [[ $* == follow || $* == stop ]]; then
  action=("$1")
else
  usage
fi

# The hosts' shell reads the command once more, so each word is quoted for it.
command=$(printf '%q ' bash -c "$(<"$(dirname "$0")/tpu_host.sh")" tpu_host.sh "${action[@]}")
exec gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --ssh-flag=-oServerAliveInterval=30 \
  --command="$command"
