# The libraries that each process has mapped, and the copies that its loader could have found.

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
      may_open_mapped "$line" || continue
      # map_files has the very bytes in use, even of a deleted file, but only for a privileged reader.
      range=${line%% *}
      file=/proc/$pid/map_files/${range#"${range%%[!0]*}"}
      { [ -f "$file" ] && [ -r "$file" ]; } || regular "$root" "$shown" || continue
      library mapped "$shown" "$file"
    done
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
