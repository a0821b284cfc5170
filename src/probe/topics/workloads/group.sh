# One group of processes: what they mapped, the environment that they got, and the files beside them.

# PID... -> $members: these, and those of their ancestors that may have launched them.
add_launchers() {
  members=$*
  for pid; do
    for _ in 1 2 3 4 5 6; do
      recall parent "$pid"
      pid=${value:-0}
      recall name "$pid"
      [ -n "$value" ] || break
      may_launch "$value" && ! has "$members" "$pid" || continue
      # A process that uses an accelerator is read with its own group.
      recall maps "$pid"
      [ -z "$value" ] && [ "/proc/$pid/root" -ef "/proc/$1/root" ] && members=$members$newline$pid
    done
  done
}

# PID: the interfaces of its network namespace.
read_interfaces() {
  while IFS=': ' read -r name counters; do
    case $counters in [0-9]*) printf 'interface %s\n' "$name" ;; esac
  done <"/proc/$1/net/dev"
}

# PID...
read_workload() {
  leader=$1 root=/proc/$1/root
  [ ! "$root" -ef / ] || root=
  confs=/etc/nccl.conf search_dirs='' sites='' prefixes='' plugin_names='' nccl_names='' has_spawned=''
  if [ -z "$root" ]; then list_remote_mounts self ''; else list_remote_mounts "$leader" "$root"; fi
  section workload
  add_launchers "$@"
  read_commands $members
  sought=mapped
  read_mappings $members
  read_environments $members
  read_sockets_if_needed $members
  sought=conf
  read_conf_files
  sought=python
  read_distributions $members
  sought=findable
  read_search_path
  scan_libraries
  read_known_variables "$nccl_names"
  sought=efa
  section surroundings
  recall mounter "$leader"
  recall shm "$value"
  # The process whose mounts were read may have ended, so they are looked for again before they count as absent.
  if [ -n "$value" ]; then printf '%s' "$value"; else grep -E '^[^ ]+ /dev/shm ' "/proc/$leader/mounts"; fi
  if regular "$root" /opt/amazon/efa_installed_packages; then grep -E "$efa_lines" "$file"; fi
  case $environments$nccl_names in *_IFNAME* | *_IFACE=* | *_CTRL_DEV*) read_interfaces "$leader" ;; esac
  # A process can have mounts of its own under the host's root.
  own_root=$root
  [ "/proc/$leader/ns/mnt" -ef /proc/self/ns/mnt ] || own_root=/proc/$leader/root
  [ -z "$own_root" ] || list_remote_mounts "$leader" "$own_root"
  ! asks health || read_group_s_health
  sought=network
  ! asks network || read_namespace "$@"
  sought=storage
  ! asks storage || read_group_s_storage
  report_silences workloads
  # Once the leader has ended, every file under its root looks absent. Without its end marker this part is dropped.
  if [ -d "/proc/$leader/root/." ]; then
    section workload-end
  elif shift && [ $# -gt 0 ]; then
    read_workload "$@"
  fi
}
