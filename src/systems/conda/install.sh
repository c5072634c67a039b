shopt -s nullglob
merged=$PREFIX/.conda
# No program has its run path yet.
in_merged() { env PATH="$merged/bin:$PATH" LD_LIBRARY_PATH="$merged/lib" "$@"; }
for script in bin/.*-post-link.sh; do
  name=${script#bin/.}
  echo "running $script"
  in_merged PREFIX="$merged" CONDA_PREFIX="$merged" PKG_NAME="${name%-post-link.sh}" "$BASH" "$script"
done
for messages in .conda/.messages.tx[t] .messages.tx[t]; do cat "$messages"; rm "$messages"; done
rm -f bin/.*-{pre-link,post-link,pre-unlink}.sh
modules=(lib/python3*/)
if (( ${#modules[@]} )) && [[ -x $merged/bin/python3 ]]; then in_merged python3 -IBS "$1" "${modules[@]}"; fi
