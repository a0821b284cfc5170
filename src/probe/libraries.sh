# Reads versions and ABI names out of libraries, without running them or copying them off the node.

# A library's strings are followed by the name of an ELF section table: that of its first GPU binary, or else its own.
strings_end=.shstrtab
marks="==> /.* <==\$|[NR]CCL version (: )?[0-9][0-9A-Za-z.+_-]*|ncclNetPlugin_v[0-9]+|\\$strings_end"
marks="$marks|aws-ofi-nccl( [0-9][0-9A-Za-z._-]*)?|GPUDirectTCPX( ver\\. [0-9][0-9.]*)?|gIB v[0-9][0-9.]*|FasTrak|IBext"
# Every match has one of these texts.
clues="==> /${newline}CCL version ${newline}ncclNetPlugin_v$newline$strings_end${newline}aws-ofi-nccl${newline}DirectTCPX${newline}gIB v"
clues="$clues${newline}FasTrak${newline}IBext"
# A file is searched in windows of these blocks. The first window is 2.5 MiB, and the search gives up at 512 MiB.
block=65536 first_window=40 largest_window=512 last_block=8192
queued='' queued_nccl='' scanned='' newer_nccls='' has_small_grep=''

# Busybox's grep misses matches among NULs, and its regular expressions are slow, so it sifts by fixed texts first.
sift_with_small_grep() {
  tr '\000' '\001' | grep -aF "$clues" | grep -aoE "$marks"
}

# FILE... -> $found, the marks in the first window of each.
search_first_windows() {
  [ ! /bin/grep -ef /bin/busybox ] || [ -e /usr/bin/grep ] || has_small_grep=yes
  if [ -z "$has_small_grep" ]; then
    # Only a small grep refuses -b.
    found=$(head -c $((block * first_window)) "$@" /dev/null | grep -aboE "$marks")
    [ $? -lt 2 ] && return
    has_small_grep=yes
  fi
  found=$(command -v dd >/dev/null && for each; do
    { printf '\n==> %s <==\n' "$each" && dd bs=$block count=$first_window; } <"$each"
  done | sift_with_small_grep)
}

# FILE START COUNT -> $found, the marks in those blocks, and dd's own count of the blocks that the file had.
search_window() {
  if [ -z "$has_small_grep" ]; then
    found=$({ dd if="$1" bs=$block skip="$2" count="$3" | grep -aoE "$marks"; } 2>&1)
  else
    found=$({ dd if="$1" bs=$block skip="$2" count="$3" | sift_with_small_grep; } 2>&1)
  fi
}

# MARKS: whether they reach past NCCL's strings.
has_all_strings() {
  case $1 in
    *'CCL version '*ncclNetPlugin_v*"$strings_end"* | *ncclNetPlugin_v*'CCL version '*"$strings_end"*) ;;
    *) return 1 ;;
  esac
}

# FILE MARKS -> $end and $own. NCCL's strings follow its code, which grows with each release, in a file of hundreds of
# megabytes. So the search goes on from the marks of the first window, in growing windows, only until the strings end.
search_nccl() {
  own=$2 end=$first_window count=$first_window
  until has_all_strings "$own"; do
    [ $end -lt $last_block ] || return 0
    # The windows overlap, so that no mark is cut in two.
    search_window "$1" $((end - 1)) $count
    section marks
    printf '==> %s <==\n%s\n' "$1" "$found"
    own=$own$newline$found end=$((end - 1 + count))
    case $found in
      *"$count+0 records in"*) count=$((count * 2 < largest_window ? count * 2 : largest_window)) ;;
      *'records in'*) break ;;
      *) return 0 ;;
    esac
  done
  section searched "$1"
}

# MARKS: whether they are those of a newer NCCL than our list of variables covers.
is_newer_nccl() {
  case $1 in *'NCCL version '[0-9]*) ;; *) return 1 ;; esac
  version=${1#*NCCL version }
  IFS=.
  set -- $newest_nccl ${version%%[!0-9.]*} 0 0
  IFS=$newline
  [ "$4" -gt "$1" ] || { [ "$4" -eq "$1" ] && { [ "$5" -gt "$2" ] || { [ "$5" -eq "$2" ] && [ "$6" -gt "$3" ]; }; }; }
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

scan_libraries() {
  [ -n "$queued" ] || return 0
  search_first_windows $queued
  section marks
  printf '%s\n' "$found"
  first_marks=$found
  for nccl in $queued_nccl; do
    own=${first_marks#*"==> $nccl <=="}
    search_nccl "$nccl" "${own%%'==> '*}"
    if is_newer_nccl "$own"; then newer_nccls=$newer_nccls$newline$end:$nccl; fi
  done
  scanned=$scanned$queued queued='' queued_nccl=''
}

# NAMES: prints those of these variables that each newer NCCL has in its own bytes, and so reads.
read_known_variables() {
  [ -n "$1" ] || return 0
  for entry in $newer_nccls; do
    section known-variables "${entry#*:}"
    # A name ends in a NUL, and may follow any byte.
    head -c $((block * ${entry%%:*})) "${entry#*:}" | tr -cs 'A-Z0-9_' '\n' | grep -oE 'NCCL_.*' | grep -xF "$1"
  done
}
