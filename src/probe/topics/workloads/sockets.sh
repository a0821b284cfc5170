# The TCP connections of ranks that no variable numbers. They show which processes work, and which belong together.

# PURPOSE PID...
read_sockets() {
  purpose=$1 folders='' inodes=''
  shift
  for pid; do folders=$folders$newline/proc/$pid/fd/; done
  # With a second folder, ls heads each list with the folder's name.
  # shellcheck disable=SC2010
  found=$(ls -l $folders /proc/self/fdinfo/ | grep -oE '^/proc/[0-9]+/fd/|socket:\[[0-9]+')
  section descriptors "$purpose"
  printf '%s\n' "$found"
  for line in $found; do
    case $line in socket:*) inodes=${inodes:+$inodes$newline}" ${line#*[} " ;; esac
  done
  [ -n "$inodes" ] || return 0
  section connections "$purpose"
  grep -hF -m 4096 "$inodes" "/proc/$1/net/tcp" "/proc/$1/net/tcp6"
}

# PID...: a job on a thousand ranks has a thousand sockets a rank, so they are read only where they are needed.
read_sockets_if_needed() {
  is_needed=$has_spawned holders=
  for pid; do
    recall maps "$pid"
    [ -n "$value" ] || continue
    recall forks "$pid"
    holders=$holders$newline$pid$value
    recall numbered "$pid"
    [ -z "$value" ] || continue
    recall name "$pid"
    [ "$value" = pt_elastic ] || is_needed=yes
  done
  [ -z "$is_needed" ] || [ -z "$holders" ] || read_sockets roles $holders
}
