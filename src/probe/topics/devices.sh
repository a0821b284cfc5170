# What is on the PCI bus, and the network interfaces that have a device.

read_devices() {
  gpus_on_bus='' accelerators_on_bus=''
  section pci
  [ -d /sys/bus/pci/devices ] && echo /sys/bus/pci/devices
  expand /sys/bus/pci/devices/ '*'
  for device in $matches; do
    read -r vendor <"$device/vendor" && read -r class <"$device/class" || continue
    case $vendor:$class in 0x10de:* | 0x1ae0:* | 0x1002:* | 0x1d0f:* | *:0x02*) ;; *) continue ;; esac
    read -r model <"$device/device" || model=unknown
    printf '%s %s %s %s\n' "${device##*/}" "$vendor" "$model" "$class"
    case $vendor:$class in 0x10de:0x03* | 0x1002:0x03* | 0x1002:0x12*) gpus_on_bus=$gpus_on_bus$newline$device ;; esac
    case $vendor:$class in 0x10de:0x03* | 0x1002:0x03* | 0x1002:0x12* | 0x1ae0:0xff* | 0x1ae0:0x12*)
      accelerators_on_bus=$accelerators_on_bus$newline$device
      ! asks health || want_files "$device/current_link_width" "$device/current_link_speed"
      ;;
    esac
    [ "$vendor" != 0x1002 ] || want_files "$device/product_name" "$device/vbios_version" "$device/ras/umc_err_count"
  done

  if asks health; then
    want_files /proc/uptime /proc/sys/kernel/random/boot_id
    expand /sys/class/infiniband/ '*/device/current_link_*'
    want_files $matches
    section nic-addresses
    expand /sys/class/infiniband/ '*/device'
    for device in $matches; do
      ! find_place_on_bus "$device" || printf '%s %s\n' "${device%/*}" "${path##*/}"
    done
  fi

  expand /sys/class/net/ '*/device'
  for device in $matches; do want_files "${device%/*}/mtu"; done
}
