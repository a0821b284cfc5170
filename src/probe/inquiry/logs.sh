# The ends of the files to which the processes in $pids print, and of those in $log_paths. Secrets are masked here.

# NAME FILE
print_job_log() {
  ! has "$printed" "$2" && [ -r "$2" ] || return 0
  printed=$printed$newline$2
  section job-log "$1"
  tail -c "${log_bytes?}" "$2" | sed "${log_edits?}" | grep -aE "${log_patterns?}" |
    tail -n "${log_lines?}" | cut -c1-4000 | sed -E "$masks;${log_masks?}"
}

# FILE UID: whether it is this user's, and was written since the job began. The job's owner chooses these paths, and a
# link could lead a root login to a file of someone else's.
is_of_the_job() {
  written=$(stat -Lc '%u %Y' "$1") && [ "${written% *}" = "$2" ] && [ $(($(date +%s) - ${written#* })) -le "${job_age?}" ]
}

read_logs() {
  printed=
  for tool in tail cut sed stat date; do
    command -v $tool >/dev/null || { section missing $tool && return; }
  done
  for pid in $pids; do
    enter_root_of "$pid"
    for descriptor in "/proc/$pid/fd/1" "/proc/$pid/fd/2"; do
      log=$(readlink "$descriptor")
      case $log in /dev/shm/*) ;; /dev/* | [!/]* | '' | *"$newline"*) continue ;; esac
      regular "$root" "$log" && [ "$file" -ef "$descriptor" ] || continue
      section log-of "$pid $log"
      has "$printed" "$file" || stat -c %u "$file"
      print_job_log "$log" "$file"
      # Both mostly lead to one file.
      [ ! "$descriptor" -ef "/proc/$pid/fd/2" ] || break
    done
  done
  list_remote_mounts self ''
  for log in ${log_paths?}; do
    regular '' "$log" && is_of_the_job "$log" "${job_uid?}" && print_job_log "$log" "$log"
  done
}
