#!/usr/bin/env bash
# Runs a study on this machine's GPU. Takes the flags of `vivit-tackle sweep`:
#
#   launch/gpu.sh --config=taguchi_l18 --labels=labels.csv --videos=videos --workdir=out
#   launch/gpu.sh --config=taguchi_l18 --library=season --workdir=out
#
# It needs vivit-tackle on the PATH, installed for Python 3.14.
# With several GPUs, start one of these for each, with CUDA_VISIBLE_DEVICES=1 and so on: they share out the trials.
set -euo pipefail

export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-0}
# Without --platform, JAX would fall back to the CPU and the study would take months.
exec vivit-tackle sweep --platform=gpu "$@"
