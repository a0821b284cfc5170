# The Flight Recorder dumps that were written since the job began. None is asked for.

# ROOT PATH UID
print_dump() {
  regular "$1" "$2" && is_of_the_job "$file" "$3" || return 0
  section dump "$2"
  size=$(stat -Lc %s "$file")
  [ "$size" -le "${dump_bytes?}" ] && [ "$size" -le "$dump_room" ] && [ "$dumps_left" -gt 0 ] || { echo '!' && return; }
  dumps_left=$((dumps_left - 1)) dump_room=$((dump_room - size))
  head -c "${dump_bytes?}" "$file" | base64
}

# PID -> $prefixes: the names, without the rank, that this process's PyTorch may give a dump.
find_dump_prefixes() {
  home='' cache='' chosen=''
  for entry in $(tr '\n\000' '\001\n' <"/proc/$1/environ"); do
    case $entry in
      HOME=*) home=${entry#*=} ;;
      XDG_CACHE_HOME=*) cache=${entry#*=} ;;
    esac
    case ${entry%%=*} in TORCH_*_TEMP_FILE) ;; *) continue ;; esac
    case ${entry#*=} in
      /*) chosen=$chosen$newline${entry#*=} ;;
      *) chosen=$chosen$newline$(readlink "/proc/$1/cwd")/${entry#*=} ;;
    esac
  done
  cache=${cache:-$home/.cache}/torch
  prefixes=${chosen:-$cache/comm_lib_trace_rank_$newline$cache/nccl_trace_rank_$newline/tmp/nccl_trace_rank_}
}

# Each line of $numbered is a pid and its rank. A job that has ended has only $dump_prefixes to go by.
read_dumps() {
  for process in ${numbered?}; do
    enter_root_of "${process% *}"
    find_dump_prefixes "${process% *}"
    for prefix in $prefixes; do
      dump=$prefix${process#* }
      regular "$root" "$dump" && print_dump "$root" "$dump" "$(stat -c %u "/proc/${process% *}")"
    done
  done
  for prefix in ${dump_prefixes?}; do
    case $prefix in
      "~"*)
        home=${prefix%%/*}
        home=$(getent passwd "${home#?}" | cut -d: -f6)
        prefix=$home/${prefix#*/}
        ;;
    esac
    resolve '' "${prefix%/*}" || continue
    expand "$prefix" '[0-9]*'
    for dump in $matches; do print_dump '' "$dump" "${job_uid?}"; done
  done
}
