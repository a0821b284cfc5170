# What one group of processes sees of the network, in its own namespaces. group.sh calls it.

# The routes that tie an address to its interface, and each interface's index and IPv6 addresses.
# A node of a large cluster has a route for every other, so only a few of those through a gateway are taken.
read_addresses() {
  tables=/proc/$leader/net
  section routes
  grep -hE -m 1024 '^[^	]+	(00000000|[0-9A-F]{8}	00000000)	|^[0-9a-f]{32} |^[0-9]+	' "$tables/route" "$tables/if_inet6" "$tables/igmp"
  grep -E -m 64 '	000[37]	' "$tables/route"
  section local-addresses
  grep -B2 -m 512 ' host LOCAL' "$tables/fib_trie"
  section links-down
  resolve "$own_root" /sys/class/net || return 0
  expand "$file/" '*/operstate'
  for state in $matches; do
    [ -f "$state" ] && read -r line <"$state" || continue
    state=${state%/*}
    case $line in down | lowerlayerdown) ;; *) continue ;; esac
    flags=0
    [ ! -d "$state/bridge" ] || [ ! -f "$state/flags" ] || read -r flags <"$state/flags"
    # The lowest flag says that it was set up.
    case $flags in *[13579bdf]) printf 'bridge %s\n' "${state##*/}" ;; *) printf 'link %s\n' "${state##*/}" ;; esac
  done
}

# -> $found, the lines of its hosts file that hold its host name.
read_host_name() {
  found='' name=''
  if [ "/proc/$leader/ns/uts" -ef /proc/self/ns/uts ]; then
    name=$(head -n 1 /proc/sys/kernel/hostname)
  elif regular "$own_root" /etc/hostname; then
    name=$(head -c 256 "$file")
    name=${name%%"$newline"*}
  fi
  [ -n "$name" ] && regular "$own_root" /etc/hosts || return 0
  found=$(grep -iwF -m 256 -e "$name" "$file")
  section host-name "$name"
  printf '%s\n' "$found"
}

# PID...: those that run Gloo, and where they listen if that could be on loopback.
read_listeners() {
  threads=
  for pid; do
    recall maps "$pid"
    case $value in */libtorch* | */torch/*) expand "/proc/$pid/task/" '*/comm' && threads=$threads$newline$matches ;; esac
  done
  [ -z "$threads" ] || threads=$(grep -lxE 'gloo_tcp_loop|pt_gloo_runloop' $threads)
  section gloo-threads
  printf '%s\n' "$threads"
  case $threads:$newline$found in /* | *"$newline"127.* | *"$newline"::1*) ;; *) return 0 ;; esac
  read_sockets listeners "$@"
}

# PID...
read_verbs() {
  if resolve "$own_root" /sys/class; then
    section adapters
    ! resolve "$own_root" /sys/class/infiniband || { expand "$file/" '*' && printf '%s\n' $matches; }
  fi
  section verbs
  resolve "$own_root" /dev/infiniband || return 0
  expand "$file/" 'uverbs*'
  printf '%s\n' $matches
  folders=$search_dirs files=
  for shown in $mapped; do folders=$folders$newline${shown%/*}; done
  for pid; do files=$files$newline/proc/$pid/maps; done
  section verbs-library
  if find_verbs_library "$root" $folders; then
    printf '%s\n' "$program"
  else
    grep -hoE -m 1 '/[^ ]*/libibverbs[^ /]*' $files
  fi
}

# PID...
read_namespace() {
  for pid; do
    [ "/proc/$pid/ns/net" -ef "/proc/$leader/ns/net" ] || section other-network "$pid"
  done
  [ ! "/proc/$leader/ns/net" -ef /proc/self/ns/net ] || section shares-network
  read_addresses
  read_host_name
  read_listeners "$@"
  read_verbs "$@"
}
