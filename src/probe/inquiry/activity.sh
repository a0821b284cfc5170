# One sample of the ranks in $pids and of their loaders. It reads only /proc and /sys, and no mount can hold it up.

# -> $of_pytorch: the processes that PyTorch has named as data loaders, and the ranks' threads that work in a step.
# Other threads, such as Gloo's event loop and the watchdogs, wake in a hang too.
find_pytorch_s_tasks() {
  expand /proc/ '[0-9]*/comm'
  files=$matches
  for pid in ${pids?}; do
    expand "/proc/$pid/task/" '*/comm'
    files=$files$newline$matches
  done
  of_pytorch=$(grep -HE '^pt_(data_worker$|autograd|gloo_runloop)' $files /dev/null)
}

# -> $loaders: those that are children of the ranks.
find_loaders() {
  loaders='' files=''
  for line in $of_pytorch; do
    case $line in */task/*) ;; *:pt_data_worker) files=$files$newline${line%%/comm:*}/status ;; esac
  done
  [ -n "$files" ] || return 0
  for line in $(grep -H '^PPid:' $files); do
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
  find_pytorch_s_tasks
  find_loaders
  files=/proc/uptime
  for pid in $pids; do
    files=$files$newline/proc/$pid/net/dev$newline/proc/$pid/task/$pid/io
    files=$files$newline/proc/$pid/task/$pid/status$newline/proc/$pid/fdinfo/1$newline/proc/$pid/fdinfo/2
  done
  for line in $of_pytorch; do
    case $line in /proc/*/task/*/comm:pt_autograd* | /proc/*/task/*/comm:pt_gloo*) ;; *) continue ;; esac
    thread=${line%%/comm:*}
    files=$files$newline$thread/status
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
  # This leaves out most of a thread's status, of which only the count of its switches is needed.
  grep -Hv '^[A-Z][A-Za-z_]*:	' $files
  read_waited_for $pids $loaders
}
