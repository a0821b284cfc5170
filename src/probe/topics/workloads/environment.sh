# The variables that each process started with, and the conf files that NCCL adds to them.

# Notes where a setting sends us to look next.
follow_setting() {
  case $1 in
    LD_LIBRARY_PATH=*) collect search_dirs : "${1#*=}" ;;
    PYTHONPATH=*) collect sites : "${1#*=}" ;;
    VIRTUAL_ENV=* | CONDA_PREFIX=*) collect prefixes : "${1#*=}" ;;
    HOME=*) collect confs "$newline" "${1#*=}" /.nccl.conf ;;
    NCCL_CONF_FILE=*) collect confs "$newline" "${1#*=}" ;;
    NCCL_NET_PLUGIN=?*) has "$plugin_names" "${1#*=}" || plugin_names=$plugin_names$newline${1#*=} ;;
  esac
  case $1 in NCCL_*) has "$nccl_names" "${1%%=*}" || nccl_names=${nccl_names:+$nccl_names$newline}${1%%=*} ;; esac
}

# Takes head's headers off $line -> $owner. Each process has one, so a value that holds such text stays a value.
take_header() {
  case $line in *'/environ <=='*) ;; *) return 1 ;; esac
  is_header=
  for pid in $unread; do
    header="==> /proc/$pid/environ <==$start_of_heading"
    case $line in *"$header"*) is_header=yes owner=$pid line=${line#*"$header"} unread=$newline${unread#*"$newline$pid$newline"} ;; esac
  done
  [ -n "$is_header" ]
}

read_environments() {
  owner=0 files='' unread="$newline$*$newline"
  # A newline inside a value becomes \001, so that no part of a secret can pass for a variable.
  # Most workloads of a container have one process, whose file needs no head to mark where it starts.
  if [ $# = 1 ]; then
    found=$(tr '\n\000' '\001\n' <"/proc/$1/environ") && found="==> /proc/$1/environ <==$start_of_heading$found"
  else
    for pid; do files=$files$newline/proc/$pid/environ; done
    # Linux allows a program 6 MiB of arguments and variables together, so this cuts nothing.
    found=$(head -c 8388608 $files | tr '\n\000' '\001\n')
  fi
  environments=$found secrets=
  for line in $found; do
    if take_header; then
      section environ "$owner"
      # A process that sets its title overwrites its environment from the start.
      case ${line%%=*} in "$line" | '' | *[!A-Za-z0-9_.%-]*) echo '!overwritten' ;; esac
    fi
    case $line in
      HOME=* | PYTHONPATH=* | VIRTUAL_ENV=* | CONDA_PREFIX=*) follow_setting "$line" && printf '!%s\n' "$line" ;;
      PATH=*) remember path "$owner" "${line#*=}" && printf '!%s\n' "$line" ;;
      PET_*=*) name=${line%%=*} && launch_option "${name#PET_}" "${line#*=}" '!' ;;
      LD_LIBRARY_PATH=* | NCCL_*) follow_setting "$line" ;;
      *RANK=* | *ID=*) if is_rank "${line%%=*}"; then remember numbered "$owner" yes; fi ;;
    esac
    variable "$line"
  done
}

read_conf_files() {
  recall user "$leader"
  if regular "$root" /etc/passwd; then
    while IFS=: read -r name _ id _ _ home _; do
      [ "$id" = "$value" ] || continue
      section home "$home"
      collect confs "$newline" "$home" /.nccl.conf
      break
    done <"$file"
  fi
  for conf in $confs; do
    if ! resolve "$root" "$conf"; then
      [ -z "$silent_mount" ] || { section unreadable-conf "$conf" && printf '%s\n' "$silent_mount"; }
      continue
    fi
    [ "$file" != "$root/dev/null" ] || continue
    if [ ! -f "$file" ] || [ ! -r "$file" ]; then
      section unreadable-conf "$conf"
      continue
    fi
    section conf "$conf"
    while IFS= read -r line || [ -n "$line" ]; do
      variable "$line" && follow_setting "$line"
    done <"$file"
  done
}
