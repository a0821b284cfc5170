# The GPU driver's own files, its daemons, and nvidia-smi. The files and nvidia-smi can hang in the kernel.

driver_fields='^(NVRM version|Model|Video BIOS|GPU Firmware|GPU Excluded|GPU UUID|Device Minor):'

# -> $daemons, the names of NVIDIA's that run, and $readers, the status files of programs that may be reading the driver.
find_driver_processes() {
  expand /proc/ '[0-9]*/comm'
  set -- $matches
  # The shell reads a byte at a time, so among many processes it is quicker to start grep. The kernel cuts names at 15 bytes.
  [ $# -le 100 ] || matches=$(grep -lxE 'nvidia-smi|grep|nv-fabricmanage|nvidia-persiste|nvidia-imex' "$@")
  daemons='' readers=''
  for comm in $matches; do
    read -r name <"$comm" || continue
    case $name in
      nvidia-smi | grep) readers=$readers$newline${comm%comm}status ;;
      nv-fabricmanage | nvidia-persiste | nvidia-imex)
        IFS=' ' read -r _ _ state _ <"${comm%comm}stat" || continue
        # Ubuntu starts the persistence daemon with a flag under which it keeps no GPU initialised.
        read -r arguments <"${comm%comm}cmdline"
        case $arguments in *--no-persistence-mode*) continue ;; esac
        # Another probe may be asking the program for its version.
        case $arguments in '' | *--version | *nv-fabricmanager-v) continue ;; esac
        case $state in [RSD]) daemons=$daemons$newline$name ;; esac
        ;;
    esac
  done
}

# Whether a reader of the driver that an earlier probe killed is still there. Each new one would stay too.
driver_is_stuck() {
  [ -n "$readers" ] || return
  files=
  for status in $(grep -lE '^(Shd|Sig)Pnd:.*[13579bdf]..$' $readers); do
    # Someone else's grep may be stuck on anything, such as a dead mount.
    read -r name <"${status%status}comm" || continue
    [ "$name" != grep ] || grep -qF "$driver_fields" "${status%status}cmdline" || continue
    files=$files$newline$status
  done
  # A killed process that is healthy is gone within the moment between these two looks.
  [ -n "$files" ] && sleep 0.1 && grep -q '^State:.D' $files
}

# Whether a daemon that was not found is known not to run.
sees_host_processes() {
  [ "$place" = host ] && [ -e /proc/1/status ] || return
  read -r name </proc/2/comm && [ "$name" = kthreadd ] && return
  # A login can lead into a container, which has the driver's files mounted into it.
  ! grep -qE '^[^ ]+ [^ ]*(/libnvidia-ml\.so[^ ]*|/usr/local/nvidia) ' /proc/self/mounts
}

read_daemons() {
  seen=some
  ! sees_host_processes || seen=all
  section daemons $seen
  printf '%s\n' "$daemons"
}

# From HGX B200 on, NVSwitches are off the bus, behind ConnectX functions whose product data says so. Only root may read that.
read_switch_bridges() {
  expand /sys/class/infiniband/ '*/device/vpd'
  [ -n "$matches" ] || return 0
  for vpd in $matches; do [ -r "$vpd" ] || return 0; done
  found=$(grep -l SW_MNG $matches)
  section switch-bridges
  printf '%s\n' "$found"
}

# -> $program, and $smi_root, the GPU Operator's driver container if the program is there.
find_smi() {
  smi_root=
  if find_program nvidia-smi $gke/bin /usr/local/nvidia/bin /usr/bin /usr/local/bin /var/lib/nvidia/bin /bin; then
    case $program in */nvidia/bin/*)
      export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${program%/bin/*}/lib64" ;;
    esac
    return 0
  fi
  smi_root=$host_root$driver_container
  [ "$place" = host ] && regular "$smi_root" /usr/bin/nvidia-smi && [ -x "$file" ] && program=$file
}

# -> $way to run nvidia-smi. The driver container's needs that container's library and device files, and only root may enter it.
choose_way() {
  if [ -z "$smi_root" ]; then
    way=native
  elif chroot "$smi_root" /bin/sh -c :; then
    way=entered
  else
    way=borrowed nvml=
    ! find_library "$smi_root" libnvidia-ml.so.1 $system_libraries || nvml=$file
  fi
}

# It takes the place of the subshell that captures its output.
run_smi() {
  case $way in
    native) exec "$program" "$@" ;;
    entered) exec chroot "$smi_root" "${program#"$smi_root"}" "$@" ;;
    borrowed) LD_PRELOAD=$nvml "$program" "$@" ;;
  esac
}

# Whether the probe was given a GPU. Testing a device file heeds the cgroup's rules, and does not open it.
was_given_a_gpu() {
  [ -z "${SLURM_STEP_GPUS-}" ] || return 0
  expand /dev/nvidia '[0-9]*'
  for device in $matches; do [ -r "$device" ] && return; done
  return 1
}

# A refused query can take as long as one that is answered, so one look at the help spares several of them.
keep_fields_in_help() {
  help=$(run_smi --help-query-gpu)
  case $help in *'"driver_version"'*) ;; *) return ;; esac
  IFS=,
  set -- $fields
  IFS=$newline fields=$basic_fields
  shift 3
  for field; do
    case $help in *"\"$field\""*) fields=$fields,$field ;; esac
  done
}

# -> $found and $status, for the $fields that this driver knows. One that it does not know fails the whole query.
query_gpus() {
  basic_fields=name,driver_version,vbios_version
  fields=$basic_fields has_seen_help=''
  ! asks health || fields=$fields,$gpu_fields
  while :; do
    found=$(run_smi --query-gpu=$fields --format=csv,noheader 2>&1)
    status=$?
    [ $status = 2 ] && [ $fields != $basic_fields ] || return 0
    unknown=${found#*Field \"}
    unknown=${unknown%%\"*} fields=$fields,
    case ${fields#"$basic_fields"} in
      *",$unknown,"*) fields=${fields%%",$unknown,"*},${fields#*",$unknown,"} && fields=${fields%,} ;;
      *) fields=$basic_fields && continue ;;
    esac
    [ -n "$has_seen_help" ] || keep_fields_in_help
    has_seen_help=yes
  done
}

read_smi() {
  find_smi || return 0
  choose_way
  section asking-smi "$program"
  query_gpus
  # These say that it lacks rights, device files, its library or its loader, which outside its own root is no fault.
  case $way:$status in borrowed:4 | borrowed:9 | borrowed:12 | borrowed:12[67]) section smi-out-of-place && return ;; esac
  if { [ $status != 0 ] || [ -z "${found##No devices*}" ]; } && ! was_given_a_gpu; then
    section own-cgroup
    while read -r line; do printf '%s\n' "$line"; done </proc/$$/cgroup
  fi
  [ $status != 0 ] || answered_fields=$fields
  section smi-fields $fields
  section smi $status
  printf '%s\n' "$found"

  # Only the banner states the driver's CUDA, and only a branch that our table lacks needs it.
  read -r version </sys/module/nvidia/version
  [ $status = 0 ] && ! has "$known_branches" "${version%%.*}" || return 0
  section smi-banner
  found=$(run_smi)
  for line in $found; do
    case $line in *CUDA*Version*) printf '%s\n' "$line" && break ;; esac
  done
}

# Output is captured, so that a process that cannot be killed does not hold the connection's pipes.
# It fails if the driver is stuck. A shell that is kept for another read remembers that the last read succeeded.
read_driver() {
  daemons='' answered_fields=''
  [ -d /proc/driver/nvidia ] || [ -d /sys/module/nvidia ] || [ -e /dev/nvidiactl ] || return 0
  find_driver_processes
  read_daemons
  if [ -z "${last_step_succeeded-}" ] && driver_is_stuck; then
    section stuck
    return 1
  fi
  for line in $steps; do
    case $line in *' driver '*) section asking-driver "${line%% *}" ;; esac
  done
  expand /proc/driver/nvidia/gpus/ '*/information'
  found=$(grep -HE "$driver_fields" /proc/driver/nvidia/version $matches)
  section nvidia
  printf '%s\n' "$found"
  section driver-answered
  case $seen:$found in all:*' B'[123]00*) has "$daemons" nv-fabricmanage || read_switch_bridges ;; esac

  if [ "$has_devices" = true ]; then read_smi; else section smi-withheld; fi
}
