# The fabric's daemons, and the memory of each group of processes. The GPUs' own state comes with driver.sh's query.

# ROOT WHOSE
read_imex_channels() {
  section imex-channels "$2"
  resolve "$1" /dev/nvidia-caps-imex-channels || return 0
  expand "$file/" 'channel*'
  # A host may have thousands, and one is enough.
  printf '%s\n' "${matches%%"$newline"*}"
}

# CONTROLLER FILE...: these files of the leader's cgroup, and under Slurm those of its step and its job too -> $files, $path.
find_cgroup_files() {
  mount=/sys/fs/cgroup path='' files=''
  while IFS=: read -r _ controllers line; do
    case ,$controllers, in
      *,"$1",*) mount=/sys/fs/cgroup/$1 path=$line && break ;;
      ,,) path=$line ;;
    esac
  done <"/proc/$leader/cgroup"
  shift
  case $place:$path in
    *:) return 1 ;;
    # From another cgroup namespace, such as the debug pod's, only the container's own mount leads there.
    *:/..*) [ -n "$root" ] && resolve "$root" "$mount" && folders=$file || return 0 ;;
    container:*) if [ -d "$mount$path" ]; then folders=$mount$path; else folders=$mount; fi ;;
    *) folders=$mount$path$newline$mount${path%/task_*}$newline$mount${path%/step_*} ;;
  esac
  for folder in $folders; do
    for file; do
      [ -f "$folder/$file" ] && [ ! -L "$folder/$file" ] && ! has "$files" "$folder/$file" && files=$files$newline$folder/$file
    done
  done
  return 0
}

read_cgroup() {
  find_cgroup_files cpu cpu.stat
  of_cpu=$files
  find_cgroup_files memory memory.events memory.max memory.oom_control memory.limit_in_bytes || return 0
  section memory "$path"
  [ -z "$files$of_cpu" ] || grep -HxE '(oom_kill |nr_periods |nr_throttled )?[0-9]+|max' $files $of_cpu
}

# group.sh calls this.
read_group_s_health() {
  read_cgroup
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

# Older drivers tell of remapped rows only through a query of their own.
read_remapped_rows() {
  case $answered_fields in *remapped_rows.failure*) return ;; esac
  found=$(run_smi --query-remapped-rows=gpu_bus_id,remapped_rows.pending,remapped_rows.failure --format=csv,noheader)
  section remapped-rows
  printf '%s\n' "$found"
}

# It passes on the failure of a driver that is stuck.
read_health() {
  [ "$outcome" = 0 ] || return 1
  if [ "$place" = host ]; then
    read_imex_channels "$host_root" host
    ! has "$daemons" nv-fabricmanage || read_fabric_log
    [ -z "$has_workloads" ] || read_device_users
  fi
  [ -n "$answered_fields" ] || return 0
  section asking-links
  read_remapped_rows
  found=$(run_smi nvlink -s 2>&1)
  section nvlinks
  printf '%s\n' "$found"
}
