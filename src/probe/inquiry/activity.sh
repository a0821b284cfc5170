# One sample of the ranks in $pids and of their loaders. It reads only /proc and /sys, and no mount can hold it up.

# -> $loaders: the children of the ranks that PyTorch has named as its data loaders.
find_loaders() {
  loaders='' files=''
  expand /proc/ '[0-9]*/comm'
  for name in $(grep -lx pt_data_worker $matches); do files=$files$newline${name%comm}status; done
  for line in $(grep -H '^PPid:' $files /dev/null); do
    has "${pids?}" "${line##*[!0-9]}" && take_pid "$line" && loaders=$loaders$newline$pid
  done
}

# The descriptors that the processes' system calls name, and the peers of those that are sockets.
read_waited_for() {
  files=
  for pid; do
    IFS=' ' read -r _ argument _ <"/proc/$pid/syscall" || continue
    case $argument in 0x? | 0x?? | 0x???) files=$files$newline/proc/$pid/fd/$((argument)) ;; esac
  done
  section waited-for
  [ -n "$files" ] || return 0
  # shellcheck disable=SC2045
  for line in $(ls -lq $files); do
    take_pid "$line" || continue
    target=${line#* -> }
    printf '/proc/%s/fd:%s\n' "$pid" "$target"
    case $target in socket:*) target=${target#*[} && grep -HsF " ${target%]} " "/proc/$pid/net/tcp" "/proc/$pid/net/tcp6" ;; esac
  done
}

read_activity() {
  find_loaders
  threads='' files=/proc/uptime switches=''
  for pid in $pids; do
    expand "/proc/$pid/task/" '*/comm'
    threads=$threads$newline$matches
    files=$files$newline/proc/$pid/net/dev$newline/proc/$pid/task/$pid/io
    switches=$switches$newline/proc/$pid/task/$pid/status$newline/proc/$pid/fdinfo/1$newline/proc/$pid/fdinfo/2
  done
  # Other threads, such as Gloo's event loop and the watchdogs, wake in a hang too.
  for line in $(grep -HE '^pt_(autograd|gloo_runloop)' $threads /dev/null); do
    thread=${line%%/comm:*}
    switches=$switches$newline$thread/status
    case $line in *:pt_autograd*) files=$files$newline$thread/stat$newline$thread/wchan ;; esac
  done
  for pid in $pids $loaders; do
    files=$files$newline/proc/$pid/task/$pid/stat$newline/proc/$pid/task/$pid/wchan$newline/proc/$pid/io
  done
  for port in $ports; do
    port=/sys/class/infiniband/${port%/*}/ports/${port#*/}
    if [ -e "$port/counters/port_xmit_data" ]; then port=$port/counters/port_xmit_data; else port=$port/hw_counters/tx_bytes; fi
    files=$files$newline$port
  done
  section activity
  grep -H '' $files
  grep -HE '^(voluntary_ctxt_switches|pos):' $switches
  read_waited_for $pids $loaders
}
