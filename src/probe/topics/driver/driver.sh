# The GPU driver's own files, and nvidia-smi. Either can hang in the kernel.

# Whether a reader of the driver that an earlier probe killed is still there. Each new one would stay too.
driver_is_stuck() {
  expand /proc/ '[0-9]*/comm'
  set -- $matches
  # The shell reads a byte at a time, so among many processes it is quicker to start grep.
  [ $# -le 100 ] || matches=$(grep -lxE 'nvidia-smi|grep' "$@")
  files=
  for comm in $matches; do
    read -r name <"$comm" || continue
    case $name in nvidia-smi | grep) files=$files$newline${comm%comm}status ;; esac
  done
  [ -n "$files" ] && files=$(grep -lE '^(Shd|Sig)Pnd:.*[13579bdf]..$' $files)
  # A killed process that is healthy is gone within the moment between these two looks.
  [ -n "$files" ] && sleep 0.1 && grep -q '^State:.D' $files
}

# Output is captured, so that a process that cannot be killed does not hold the connection's pipes.
# It fails if the driver is stuck. A shell that is kept for another read remembers that the last read succeeded.
read_driver() {
  [ -d /proc/driver/nvidia ] || [ -d /sys/module/nvidia ] || [ -e /dev/nvidiactl ] || return 0
  if [ -z "${last_step_succeeded-}" ] && driver_is_stuck; then
    section stuck
    return 1
  fi
  section asking-driver
  expand /proc/driver/nvidia/gpus/ '*/information'
  found=$(grep -HE '^(NVRM version|Model|Video BIOS|GPU Firmware|GPU Excluded):' /proc/driver/nvidia/version $matches)
  section nvidia
  printf '%s\n' "$found"

  [ "$has_devices" = true ] || return 0
  find_program nvidia-smi $gke/bin /usr/local/nvidia/bin /usr/bin /usr/local/bin /var/lib/nvidia/bin /bin || return 0
  case $program in */nvidia/bin/*)
    export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${program%/bin/*}/lib64" ;;
  esac
  section asking-smi "$program"
  found=$("$program" --query-gpu=name,driver_version,vbios_version --format=csv,noheader 2>&1)
  status=$?
  if [ $status != 0 ] || [ -z "${found##No devices*}" ]; then
    section own-cgroup
    while read -r line; do printf '%s\n' "$line"; done </proc/$$/cgroup
  fi
  section smi $status
  printf '%s\n' "$found"

  # Only the banner states the driver's CUDA, and only a branch that our table lacks needs it.
  read -r version </sys/module/nvidia/version
  [ $status = 0 ] && ! has "$known_branches" "${version%%.*}" || return 0
  section smi-banner
  found=$("$program")
  for line in $found; do
    case $line in *CUDA*Version*) printf '%s\n' "$line" && break ;; esac
  done
}
