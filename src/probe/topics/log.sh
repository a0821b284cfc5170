# The lines of the kernel's log that may be events. It is read first, since reading counters can add to it, and never consumed.

print_log() {
  if command -v dmesg >/dev/null; then
    dmesg -r
  elif [ -r /dev/kmsg ]; then
    # It ends with an error when it has read all, so only a first record shows that it may read.
    dd if=/dev/kmsg iflag=nonblock bs=8192 | grep -a ''
  else
    return 1
  fi
}

# The priority and the time of a line of the kernel's own, in both raw forms, and the indent of a message's further lines.
log_head='^(<[0-7]>\[[ 0-9.]*\](\[[ TC0-9]*\])? *|[0-7],[^;]*;| +)'
# One such fault can write hundreds of lines.
program_s_xid='NVRM: Xid \(PCI:[^,]*: (13|31|43|45),'

# $found -> $found, in which a flood of a program's Xids has not pushed other lines out.
thin_out_log() {
  found=$(
    printf '%s\n' "$found" | grep -avE "$program_s_xid" | tail -c 1048576
    printf '%s\n' "$found" | grep -aE "$program_s_xid" | tail -n 100
  )
}

# -> $restricted_ports, the NICs whose firmware refuses to be asked for counters.
read_log() {
  restricted_ports=
  found=$({ print_log || echo "$nonce-refused"; } |
    grep -aE "$log_head($log_fragments|NVRM: fallen off the bus|traps: .* ip:.* sp:|mlx5_core .*ACCESS_REG.* failed)|^$nonce-refused")
  case $found in *"$nonce-refused") section unreadable kernel-log && return ;; esac
  [ ${#found} -lt 131072 ] || thin_out_log
  read -r line </proc/uptime
  section kernel-log "${line%% *}"
  for line in $found; do
    case $line in
      *']: segfault at '*' ip '*' in libnccl.so'*) printf '%s\n' "$line" ;;
      # These hold a file's name, in which a tenant can start a line of its own. Only their time leaves the node.
      *']: segfault at '*' ip '* | *'traps: '*' ip:'*' sp:'*) printf '%s\n' "${line%%[];]*}]!" ;;
      *'NVRM: '* | *'leak of a command resource'*) printf '%s\n' "$line" ;;
      *mlx5_core*ACCESS_REG*' failed'*)
        line=${line#*mlx5_core }
        has "$restricted_ports" "${line%%: *}" || restricted_ports=$restricted_ports$newline${line%%: *}
        ;;
      *) printf '%s\n' "$line" ;;
    esac
  done
}
