# The fabric's daemons, and the memory of each group of processes. The GPUs' own state comes with driver.sh's query.

# ROOT WHOSE
read_imex_channels() {
  section imex-channels "$2"
  resolve "$1" /dev/nvidia-caps-imex-channels || return 0
  expand "$file/" 'channel*'
  # A host may have thousands, and one is enough.
  printf '%s\n' "${matches%%"$newline"*}"
}

# The kills and the limits of the leader's memory cgroup, and under Slurm those of its step and its job too.
read_memory() {
  mount=/sys/fs/cgroup path=
  while IFS=: read -r _ controllers line; do
    case ,$controllers, in
      *,memory,*) mount=/sys/fs/cgroup/memory path=$line && break ;;
      ,,) path=$line ;;
    esac
  done <"/proc/$leader/cgroup"
  [ -n "$path" ] || return 0
  section memory "$path"
  case $place:$path in
    # From another cgroup namespace, such as the debug pod's, only the container's own mount leads there.
    *:/..*) resolve "$root" $mount && [ -n "$root" ] && folders=$file || return 0 ;;
    container:*) if [ -d "$mount$path" ]; then folders=$mount$path; else folders=$mount; fi ;;
    *) folders=$mount$path$newline$mount${path%/task_*}$newline$mount${path%/step_*} ;;
  esac
  files=
  for folder in $folders; do
    for file in memory.events memory.max memory.oom_control memory.limit_in_bytes; do
      [ -f "$folder/$file" ] && [ ! -L "$folder/$file" ] && ! has "$files" "$folder/$file" && files=$files$newline$folder/$file
    done
  done
  [ -z "$files" ] || grep -HxE 'oom_kill [0-9]+|[0-9]+|max' $files
}

# group.sh calls this.
read_group_s_health() {
  read_memory
  read_imex_channels "$own_root" group
}

# Its errors, and the lines that it logs as it starts. The log can be very long, so only its end is read.
read_fabric_log() {
  regular "$host_root$driver_container" /var/log/fabricmanager.log || regular "$host_root" /var/log/fabricmanager.log || return 0
  [ -r "$file" ] || { section unreadable fabricmanager.log && return; }
  found=$(tail -c 1048576 "$file" |
    grep -aE 'Log initializing at|is running with the following|Successfully configured all|\[(ERROR|FATAL|CRITICAL)\]' | tail -n 64)
  section fabric-log "${file#"$host_root"}"
  printf '%s\n' "$found"
}

# It passes on the failure of a driver that is stuck.
read_health() {
  [ "$outcome" = 0 ] || return 1
  [ "$place" = host ] || return 0
  read_imex_channels "$host_root" host
  ! has "$daemons" nv-fabricmanage || read_fabric_log
  [ -z "$has_workloads" ] || read_device_users
  return 0
}
