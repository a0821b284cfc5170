# The Python environment of each process, and the distributions in it. No Python is run.

# PREFIX: adds the folders of distributions under it. conda links python3.1 to the real python3.12.
collect_sites() {
  resolve "$root" "$1/lib" || return 0
  lib=$file
  for pattern in '/python3*/site-packages' '/python3*/dist-packages'; do
    expand "$lib" $pattern
    for site in $matches; do
      [ -L "${site%/*}" ] || collect sites "$newline" "$1/lib${site#"$lib"}"
    done
  done
}

# PID -> $prefix, that of the Python which the process was started as. Its program is no guide, since a virtual
# environment's Python is a link to another's.
find_interpreter() {
  recall command "$1"
  prefix=${value%%/bin/python*}
  case $value in
    python*)
      recall path "$1"
      folders=
      collect folders : "$value"
      for folder in $folders; do
        [ -z "$remote_mounts" ] || resolve "$root" "$folder" || continue
        [ -L "$root$folder/python3" ] || [ -f "$root$folder/python3" ] && prefix=${folder%/bin} && return
      done
      return 1
      ;;
    /*/bin/python*) ;;
    */bin/python*) prefix=$(readlink "/proc/$1/cwd")/${prefix#./} ;;
    *) return 1 ;;
  esac
  case $prefix in *"$newline"*) return 1 ;; esac
  resolve "$root" "$prefix/bin"
}

# PID...
read_distributions() {
  for pid; do
    recall maps "$pid"
    case $value in *-packages/*) is_proven=yes ;; *) is_proven= ;; esac
    if find_interpreter "$pid"; then
      if regular "$root" "$prefix/pyvenv.cfg"; then kind=virtual; else kind=plain; fi
      section interpreter "$pid"
      printf '%s\n%s\n' $kind "$prefix"
      collect prefixes "$newline" "$prefix"
    elif [ -z "$is_proven" ]; then
      recall path "$pid"
      folders=
      collect folders : "$value"
      for folder in $folders; do
        case $folder in */bin) collect prefixes "$newline" "${folder%/bin}" ;; esac
      done
    fi
  done
  for prefix in $prefixes; do collect_sites "$prefix"; done
  for site in $sites; do
    resolve "$root" "$site" && [ -d "$file" ] || continue
    section site "$site"
    [ -r "$file" ] || echo '!unreadable'
    expand "$file/" '*.*-info'
    for dist in $matches; do printf '%s\n' "${dist##*/}"; done
  done
}
