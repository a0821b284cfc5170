# The error counters of the active RDMA ports and of the PCIe links. Few files are read, since each costs a command to the firmware.

read_counters() {
  files=
  expand /sys/class/infiniband/ '*/ports/*'
  for port in $matches; do
    read -r state <"$port/state" && [ "${state#*ACTIVE}" != "$state" ] || continue
    # Each read of a restricted port fails, and logs a line that can push an Xid out of the kernel's log.
    if find_place_on_bus "${port%/ports/*}/device" && has "${restricted_ports-}" "${path##*/}"; then continue; fi
    [ ! -e "$port/counters/link_downed" ] || read -r _ <"$port/counters/link_downed" || continue
    for name in $port_counters; do
      [ ! -e "$port/$name" ] || files=$files$newline$port/$name
    done
  done
  for device in $accelerators_on_bus; do
    [ ! -e "$device/aer_dev_fatal" ] || files=$files$newline$device/aer_dev_fatal$newline$device/aer_dev_nonfatal
  done
  section counters
  [ -z "$files" ] || grep -HE '^[0-9]+$|^TOTAL_ERR_' $files
}
