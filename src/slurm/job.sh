#!/bin/sh
# Arguments: the job's directory, and the site's scratch directory or nothing.
job=$1
exec >"$job/output" 2>&1
scratch=$(mktemp -d "${2:-${SLURM_TMPDIR:-${TMPDIR:-/tmp}}}/gpudist.XXXXXX") || exit
trap 'trap "" TERM; chmod -R u+rwX "$scratch"; rm -rf "$scratch"' EXIT
trap 'exit 143' TERM
"$job/gpudist" __job "$job" "$scratch"
