# One group of processes: what they mapped, the environment that they got, and the files beside them.

# LIST_NAME SEPARATOR TEXT [SUFFIX]: adds the absolute paths in TEXT to a list that has each once.
collect() {
  eval "list=\$$1"
  IFS=$2
  for item in $3; do
    case $item in /*) has "$list" "${item%/}${4-}" || list=$list$newline${item%/}${4-} ;; esac
  done
  IFS=$newline
  eval "$1=\$list"
}

# Notes where a setting sends us to look next.
follow_setting() {
  case $1 in
    LD_LIBRARY_PATH=*) collect search_dirs : "${1#*=}" ;;
    PYTHONPATH=*) collect sites : "${1#*=}" ;;
    VIRTUAL_ENV=* | CONDA_PREFIX=*) collect prefixes : "${1#*=}" ;;
    HOME=*) collect confs "$newline" "${1#*=}" /.nccl.conf ;;
    NCCL_CONF_FILE=*) collect confs "$newline" "${1#*=}" ;;
    PATH=*) [ -n "$path" ] || path=${1#*=} ;;
    NCCL_NET_PLUGIN=?*) has "$plugin_names" "${1#*=}" || plugin_names=$plugin_names$newline${1#*=} ;;
  esac
}

# Takes head's headers off $line -> $owner. Each process has one, so a value that holds such text stays a value.
take_header() {
  case $line in *'/environ <=='*) ;; *) return 1 ;; esac
  owner=
  for pid in $unread; do
    header="==> /proc/$pid/environ <==$start_of_heading"
    case $line in *"$header"*) owner=$pid line=${line#*"$header"} unread=$newline${unread#*"$newline$pid$newline"} ;; esac
  done
  [ -n "$owner" ]
}

read_environments() {
  files='' unread="$newline$*$newline"
  # A newline inside a value becomes \001, so that no part of a secret can pass for a variable.
  if [ $# = 1 ]; then
    found=$(tr '\n\000' '\001\n' <"/proc/$1/environ") && found="==> /proc/$1/environ <==$start_of_heading$found"
    [ ${#found} -le 1048576 ] || found=$(printf %.1048576s "$found")
  else
    for pid; do files=$files$newline/proc/$pid/environ; done
    found=$(head -c 1048576 $files | tr '\n\000' '\001\n')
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
      PATH=* | LD_LIBRARY_PATH=* | NCCL_*) follow_setting "$line" ;;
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
    resolve "$root" "$conf" && [ "$file" != "$root/dev/null" ] || continue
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

read_mappings() {
  mapped=
  for pid; do
    recall maps "$pid"
    section maps "$pid"
    printf '%s' "$value"
    case $value in */libnccl.so*) linked_in=none ;; *) linked_in=libtorch_cuda.so ;; esac
    for line in $value; do
      shown=/${line#*/}
      case $shown in *-packages/*) collect sites "$newline" "${shown%-packages/*}-packages" ;; esac
      case ${shown##*/} in
        libnccl-net*) collect search_dirs "$newline" "${shown%/*}" ;;
        libnccl.so* | librccl.so* | "$linked_in"*) ;;
        *) continue ;;
      esac
      has "$mapped" "$shown" && continue
      mapped=$mapped$newline$shown
      # map_files has the very bytes in use, even of a deleted file, but only for a privileged reader.
      range=${line%% *}
      file=/proc/$pid/map_files/${range#"${range%%[!0]*}"}
      { [ -f "$file" ] && [ -r "$file" ]; } || regular "$root" "$shown" || continue
      library mapped "$shown" "$file"
    done
  done
}

# PREFIX: adds the Python environment under it.
collect_sites() {
  resolve "$root" "$1/lib" || return 0
  lib=$file
  for pattern in '/python3*/site-packages' '/python3*/dist-packages'; do
    expand "$lib" $pattern
    for site in $matches; do collect sites "$newline" "$1/lib${site#"$lib"}"; done
  done
}

read_distributions() {
  for prefix in $prefixes; do collect_sites "$prefix"; done
  if [ -z "$sites" ]; then
    prefixes=
    collect prefixes : "$path"
    for prefix in $prefixes; do
      case $prefix in */bin) collect_sites "${prefix%/bin}" ;; esac
    done
  fi
  for site in $sites; do
    resolve "$root" "$site" && [ -d "$file" ] || continue
    section site "$site"
    [ -r "$file" ] || echo '!unreadable'
    expand "$file/" '*.*-info'
    for dist in $matches; do printf '%s\n' "${dist##*/}"; done
  done
}

# The copies of NCCL, its plugin and libcuda that the loader could find, and the profiles beside them.
read_search_path() {
  names=libnccl.so.2${newline}libnccl-net.so
  IFS=,$newline
  for name in $plugin_names; do
    case $name in
      /*) IFS=$newline && regular "$root" "$name" && library copy "$name" "$file" ;;
      *) names=$names$newline$name${newline}libnccl-net-$name.so ;;
    esac
  done
  IFS=$newline
  find_loader_dirs "$root"
  section loader-dirs
  printf '%s\n' "$loader_dirs"
  for site in $sites; do collect search_dirs "$newline" "$site" /nvidia/nccl/lib; done
  collect search_dirs "$newline" "$loader_dirs"
  for dir in $search_dirs; do
    resolve "$root" "$dir" || continue
    real_dir=${file#"$root"}
    for name in $names; do
      regular "$root" "$real_dir/$name" && library copy "$dir/$name" "$file"
    done
    for name in libcuda.so.1 libcudart.so.11.0 libcudart.so.12 libcudart.so.13; do
      [ -z "$mapped" ] && regular "$root" "$real_dir/$name" || continue
      versioned "$file"
      section link "$dir/$name"
      printf '%s\n' "${file##*/}"
    done
    expand "$root$real_dir/" 'nccl-env-profile*.sh'
    for profile in $matches; do
      regular "$root" "${profile#"$root"}" || continue
      section profile "$dir/${profile##*/}"
      read_profile <"$file"
    done
  done
}

# The script is parsed and never run. Only its assignments to NCCL's variables leave the node.
read_profile() {
  while read -r line || [ -n "$line" ]; do
    IFS=' 	;'
    for word in $line; do
      case $word in \#*) break ;; NCCL_*=*) variable "$word" ;; esac
    done
    IFS=$newline
  done
}

# PID...
read_workload() {
  leader=$1 root=/proc/$1/root
  [ ! "$root" -ef / ] || root=
  confs=/etc/nccl.conf search_dirs='' sites='' prefixes='' path='' plugin_names=''
  section workload
  read_mappings "$@"
  read_environments "$@"
  read_conf_files
  read_distributions
  read_search_path
  scan_libraries
  regular "$root" /opt/amazon/efa_installed_packages || file=/dev/null
  section surroundings
  grep -hE "^[^ ]+ /dev/shm |$efa_lines" "/proc/$leader/mounts" "$file"
  # Once the leader has ended, every file under its root looks absent. Without its end marker this part is dropped.
  if [ -d "/proc/$leader/root/." ]; then
    section workload-end
  elif shift && [ $# -gt 0 ]; then
    read_workload "$@"
  fi
}
