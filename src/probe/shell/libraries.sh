# Reads versions and ABI names out of libraries, without running them or copying them off the node.

banner='[NR]CCL version (: )?[0-9][0-9A-Za-z.+_-]*'
marks="==> /.* <==\$|$banner|ncclNetPlugin_v[0-9]+"
marks="$marks|aws-ofi-nccl [0-9][0-9A-Za-z._-]*|GPUDirectTCPX ver\\. [0-9][0-9.]*|gIB v[0-9][0-9.]*"
# Every match has one of these texts.
clues="==> /${newline}CCL version ${newline}ncclNetPlugin_v${newline}aws-ofi-nccl ${newline}TCPX ver${newline}gIB v"
queued='' queued_nccl='' scanned='' has_small_grep=''

# BYTES OPTIONS PATTERN FILE... -> $found. It fails under busybox, whose grep misses matches among NULs and lacks -b.
search() {
  [ ! /bin/grep -ef /bin/busybox ] || [ -e /usr/bin/grep ] || has_small_grep=yes
  [ -z "$has_small_grep" ] || return
  bytes=$1 options=$2 pattern=$3
  shift 3
  found=$(head -c "$bytes" "$@" /dev/null | grep -ab "$options" "$pattern")
  [ $? -lt 2 ] && return
  has_small_grep=yes
  return 1
}

# FILE... -> $found. Busybox's head, strings and regular expressions each take longer than all of the second way.
find_marks() {
  search 3145728 -oE "$marks" "$@" || found=$(command -v dd >/dev/null && for each; do
    { printf '\n==> %s <==\n' "$each" && dd bs=65536 count=48; } <"$each"
  done | tr '\000' '\001' | grep -aF "$clues" | grep -aoE "$marks")
}

# FILE -> $found. Only strings keeps its memory small over so many bytes.
find_banner() {
  search 536870912 -oEm1 "$banner" "$1" || found=$(head -c 536870912 "$1" | strings -n 10 | grep -oEm1 "$banner")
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
  find_marks $queued
  section marks
  printf '%s\n' "$found"
  shallow=$found
  for nccl in $queued_nccl; do
    own=${shallow#*"==> $nccl <=="}
    case ${own%%'==> '*} in *'CCL version '*) continue ;; esac
    find_banner "$nccl"
    section marks
    printf '==> %s <==\n%s\n' "$nccl" "$found"
  done
  scanned=$scanned$queued queued='' queued_nccl=''
}
