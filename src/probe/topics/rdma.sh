# RDMA ports, their firmware and the first 16 entries of their GID tables.

read_rdma() {
  for pattern in fw_ver board_id 'ports/*/state' 'ports/*/rate' 'ports/*/link_layer' 'ports/*/gids/?' 'ports/*/gids/1[0-5]'; do
    expand /sys/class/infiniband/ "*/$pattern"
    want_files $matches
  done
  expand /sys/kernel/mm/memory_peers/ '*/version'
  want_files $matches
}
