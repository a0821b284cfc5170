# Runs a step under its deadline, and leaves none of its processes behind.

# PID -> $children
find_children() {
  children=
  expand /proc/ '[0-9]*/status'
  for child in $(grep -l "^PPid:.$1\$" $matches); do
    child=${child%/status}
    children=$children$newline${child#/proc/}
  done
}

# PID PARENT WITH_PARENTS: kills those below it that have no children, so that their parents can reap them.
kill_leaves() {
  find_children "$1"
  if [ -z "$children" ]; then
    [ "$1" = "$job" ] || kill -KILL ${3:+"$2"} "$1"
  else
    for child in $children; do kill_leaves "$child" "$1" "$3"; done
  fi
}

kill_tree() {
  kill -STOP "$1"
  find_children "$1"
  for child in $children; do kill_tree "$child"; done
  kill -KILL "$1"
}

# SECONDS STEP TOPIC...: reads the topics in a process of their own, and ends it when the time is up.
# This waits for the timer, which the step ends, because a step that is stuck in the kernel cannot be waited for.
bounded() {
  sleep "$1" >/dev/null &
  timer=$! step=$2
  shift 2
  (
    trap 'kill $timer' EXIT
    trap exit PIPE TERM
    wanted_files=
    for topic; do
      "read_$topic"
      outcome=$?
    done
    read_wanted_files
    section finished "$step"
    exit $outcome
  ) &
  job=$!
  if wait $timer; then
    end_job
    section late "$step"
    return 1
  fi
  wait $job
}

# From the bottom up: the first process of a container may never reap an orphan.
end_job() {
  kill -TERM $job
  for with_parents in '' yes; do
    kill_leaves $job '' "$with_parents"
    sleep 0.1
    kill -0 $job || return
  done
  kill_tree $job
  sleep 0.01
}
