# The ends of the files to which the processes in $pids print, and of those in $log_paths. Secrets are masked here.

# NAME FILE
print_log() {
  ! has "$printed" "$2" && [ -r "$2" ] || return 0
  printed=$printed$newline$2
  section job-log "$1"
  tail -c "${log_bytes?}" "$2" | tr '\r' '\n' | sed "${log_joins?}" | grep -aE "${log_patterns?}" |
    tail -n "${log_lines?}" | cut -c1-4000 | sed -E "$masks"
}

# FILE SECONDS: whether it was written so recently.
is_newer_than() {
  written=$(stat -c %Y "$1") && [ $(($(date +%s) - written)) -le "$2" ]
}

read_logs() {
  printed=
  for tool in tail cut sed stat date; do
    command -v $tool >/dev/null || { section missing $tool && return; }
  done
  for pid in $pids; do
    enter_root_of "$pid"
    for log in $(readlink "/proc/$pid/fd/1") $(readlink "/proc/$pid/fd/2"); do
      case $log in /dev/shm/*) ;; /dev/* | [!/]*) continue ;; esac
      regular "$root" "$log" || continue
      section log-of "$pid $log"
      print_log "$log" "$file"
    done
  done
  list_remote_mounts self ''
  for log in ${log_paths?}; do
    # The job's owner chose this path, and could since have made it a link to a file of someone else's.
    regular '' "$log" && [ ! -L "$log" ] && is_newer_than "$log" "$job_age" && print_log "$log" "$log"
  done
}
