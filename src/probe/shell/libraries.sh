# Reads versions and ABI names out of libraries, without running them or copying them off the node.

marks='==> /.* <==$|[NR]CCL version (: )?[0-9][0-9A-Za-z.+_-]*|ncclNetPlugin_v[0-9]+'
marks="$marks|aws-ofi-nccl [0-9][0-9A-Za-z._-]*|GPUDirectTCPX ver\\. [0-9][0-9.]*|gIB v[0-9][0-9.]*"
queued='' queued_nccl='' scanned=''

# BYTES PATTERN OPTIONS FILE... Busybox's grep misses matches in binary data; its lack of -b gives it away.
find_marks() {
  bytes=$1 pattern=$2 options=$3
  shift 3
  if [ -z "${needs_strings-}" ]; then
    found=$(head -c "$bytes" "$@" /dev/null | grep -ab "$options" "$pattern")
    [ $? -lt 2 ] && return
    needs_strings=yes
  fi
  found=$(head -c "$bytes" "$@" /dev/null | strings -n 10 | grep "$options" "$pattern")
}

# KIND SHOWN_PATH FILE: names a library, and has its file scanned unless that was done under another name.
library() {
  section "$1" "$2"
  for earlier in $scanned $queued; do
    [ "$earlier" -ef "$3" ] && printf '%s\n' "$earlier" && return
  done
  printf '%s\n' "$3"
  queued=$queued$newline$3
  case ${2##*/} in libnccl.so* | librccl.so* | libtorch_cuda.so*) queued_nccl=$queued_nccl$newline$3 ;; esac
}

# NCCL states its version under 2 MB into a file of hundreds, so only one that does not is searched further.
scan_libraries() {
  [ -n "$queued" ] || return 0
  find_marks 3145728 "$marks" -oE $queued
  section marks
  printf '%s\n' "$found"
  shallow=$found
  for nccl in $queued_nccl; do
    own=${shallow#*"==> $nccl <=="}
    case ${own%%'==> '*} in *'CCL version '*) continue ;; esac
    find_marks 536870912 '[NR]CCL version (: )?[0-9][0-9A-Za-z.+_-]*' -oEm1 "$nccl"
    section marks
    printf '==> %s <==\n%s\n' "$nccl" "$found"
  done
  scanned=$scanned$queued queued='' queued_nccl=''
}
