# Lists, and values by process, which the shell has no types for.

# NAME PID -> $value. Only a checked PID ever reaches eval as code.
recall() {
  eval "value=\${$1_$2-}"
}

# NAME PID VALUE
remember() {
  eval "$1_$2=\$3"
}

# NAME PID TEXT
append() {
  eval "$1_$2=\${$1_$2-}\$3"
}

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
