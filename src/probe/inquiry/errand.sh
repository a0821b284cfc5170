# What `why` reads of one job, after the audit has found its processes. It uses the probe's functions.
# errand.rs sends only the file that an errand needs, with its settings.

# STEP
run_errand() {
  section start
  bounded "$1"
  section end
}

# PID -> $root, as the probe reaches it, with its mounts listed so that one which hangs is avoided.
enter_root_of() {
  root=/proc/$1/root
  [ ! "/proc/$1/ns/mnt" -ef /proc/self/ns/mnt ] || [ ! "$root" -ef / ] || root=
  list_remote_mounts "$1" "$root"
}
