# Which processes hold the GPUs or the TPU chips, and whose they are.

# -> $users. It fails unless nvidia-smi answers in the form that was asked for.
ask_for_compute_apps() {
  [ -n "$answered_fields" ] || return
  section asking-users
  found=$(run_smi --query-compute-apps=pid,gpu_bus_id --format=csv,noheader) || return
  for line in $found; do
    case $line in [0-9]*', '*:*) take_pid "/proc/${line%%,*}" && users=$users$newline$pid ;; *) return 1 ;; esac
  done
  section compute-apps
  printf '%s\n' "$found"
}

# -> $users, from every process's open files. That takes root.
find_open_devices() {
  [ -r /proc/1/fd ] || return
  for pattern in 'nvidia[0-9]*' 'accel[0-9]*' 'vfio/[0-9]*' ''; do
    [ -n "$pattern" ] || return
    expand "$host_root/dev/" "$pattern"
    [ -z "$matches" ] || break
  done
  expand /proc/ '[0-9]*/fd/'
  # shellcheck disable=SC2010
  found=$(ls -lq $matches | grep -oE '^/proc/[0-9]+/fd/|> /dev/(nvidia[0-9]+|nvidia-uvm|accel[0-9]+|vfio/[0-9]+)$')
  section open-devices
  for line in $found; do
    case $line in
      /proc/*) take_pid "$line" ;;
      *) printf '%s %s\n' "$pid" "${line#* /dev/}" && { has "$users" "$pid" || users=$users$newline$pid; } ;;
    esac
  done
}

read_device_users() {
  users='' files=''
  sees_host_processes && { ask_for_compute_apps || { users='' && find_open_devices; }; } || return 0
  for pid in $users; do
    has "$files" "/proc/$pid/stat" || files=$files$newline/proc/$pid/stat$newline/proc/$pid/status$newline/proc/$pid/cgroup
  done
  found=
  [ -z "$files" ] || found=$(grep -HE '^(Name|PPid|Uid):|^[0-9]+[ :]' $files)
  section device-users
  printf '%s\n' "$found"
  # The password file is read as it is, since a directory service may not answer.
  ids=
  for line in $found; do
    case $line in */status:Uid:*) ids=$ids$newline${line##*[!0-9]} ;; esac
  done
  section user-names
  [ -n "$ids" ] && regular "$host_root" /etc/passwd || return 0
  while IFS=: read -r name _ id _; do
    ! has "$ids" "$id" || printf '%s %s\n' "$id" "$name"
  done <"$file"
}
