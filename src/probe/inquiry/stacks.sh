# Python stacks of the processes in $pids. py-spy neither pauses them nor is asked for their variables.

# -> $spy. On a host we may be root, so a copy that a job's owner could have put there is never run.
find_py_spy() {
  spy=$(command -v py-spy) && return
  [ "$place" = container ] || return
  for pid in $pids; do
    python=$(tr '\000' '\n' <"/proc/$pid/cmdline" | head -n 1)
    for python in $python $(readlink "/proc/$pid/exe"); do
      spy=${python%/*}/py-spy
      [ ! -f "$spy" ] || [ ! -x "$spy" ] || return 0
    done
  done
  return 1
}

# -> $spy, from descriptor 6. Its name is removed before its first byte is written, so nothing can be left behind.
receive_py_spy() {
  for folder in /tmp /var/tmp /dev/shm ${HOME-}; do
    spy=$(mktemp "$folder/goldiff.XXXXXXXX") || continue
    exec 7<"$spy"
    rm -f "$spy"
    spy=/proc/self/fd/7
    chmod 700 $spy && [ -x $spy ] || continue
    base64 -d <&6 >$spy
    return
  done
  return 1
}

read_stacks() {
  if [ "${is_sent?}" = true ]; then
    receive_py_spy || { section not-sent && return; }
  else
    find_py_spy || { section no-py-spy && return; }
  fi
  for pid in $pids; do
    section stack "$pid"
    RUST_BACKTRACE=0 "$spy" dump --nonblocking --json --pid "$pid" 2>&1 6<&- | head -c 1000000
  done
}
