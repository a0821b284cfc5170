# Reads versions and ABI names out of libraries, without running them or copying them off the node.

banner='[NR]CCL version (: )?[0-9][0-9A-Za-z.+_-]*'
marks="==> /.* <==\$|$banner|ncclNetPlugin_v[0-9]+"
marks="$marks|aws-ofi-nccl [0-9][0-9A-Za-z._-]*|GPUDirectTCPX ver\\. [0-9][0-9.]*|gIB v[0-9][0-9.]*"
# Every match of those two patterns has one of these texts.
banner_clues="CCL version 2${newline}CCL version 3${newline}CCL version : "
clues="==> /${newline}CCL version ${newline}ncclNetPlugin_v${newline}aws-ofi-nccl ${newline}TCPX ver${newline}gIB v"
queued='' queued_nccl='' scanned=''

# MIB PATTERN CLUES OPTIONS FILE... -> $found. Busybox's grep misses matches among NULs; its lack of -b gives it away.
find_marks() {
  size=$1 pattern=$2 texts=$3 options=$4
  shift 4
  [ ! /bin/grep -ef /bin/busybox ] || [ -e /usr/bin/grep ] || has_small_tools=yes
  if [ -z "${has_small_tools-}" ]; then
    found=$(head -c $((size * 1048576)) "$@" /dev/null | grep -boE "$options" "$pattern")
    [ $? -lt 2 ] && return
    has_small_tools=yes
  fi
  # Its head, strings and regular expressions each take longer than all of this.
  found=$(command -v dd >/dev/null && for each; do
    { printf '\n==> %s <==\n' "$each" && dd bs=65536 count=$((size * 16)); } <"$each"
  done | tr '\000' '\001' | grep -F "$options" "$texts" | grep -oE "$options" "$pattern")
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
  find_marks 3 "$marks" "$clues" -a $queued
  section marks
  printf '%s\n' "$found"
  shallow=$found
  for nccl in $queued_nccl; do
    own=${shallow#*"==> $nccl <=="}
    case ${own%%'==> '*} in *'CCL version '*) continue ;; esac
    find_marks 512 "$banner" "$banner_clues" -am1 "$nccl"
    section marks
    printf '==> %s <==\n%s\n' "$nccl" "$found"
  done
  scanned=$scanned$queued queued='' queued_nccl=''
}
