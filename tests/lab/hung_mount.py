#!/usr/bin/env python3
"""hung_mount.py FOLDER killable|unkillable: covers the folder with a FUSE mount that answers nothing, until TERM.

A request that the server has not taken can be killed, as on a hard NFS mount. One that it has taken cannot, as on gcsfuse.
"""

import ctypes
import os
import signal
import struct
import sys

folder, waiters = sys.argv[1].encode(), sys.argv[2]
libc = ctypes.CDLL(None, use_errno=True)
device = os.open("/dev/fuse", os.O_RDWR)
if libc.mount(b"silent", folder, b"fuse", 0, b"fd=%d,rootmode=40755,user_id=0,group_id=0,allow_other" % device):
    raise OSError(ctypes.get_errno(), "cannot mount")
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
try:
    # The kernel's first request is FUSE_INIT. The reply names protocol 7.26, and no feature.
    (request,) = struct.unpack_from("Q", os.read(device, 1 << 20), 8)
    reply = struct.pack("II", 7, 26).ljust(64, b"\0")
    os.write(device, struct.pack("IiQ", 16 + len(reply), 0, request) + reply)
    while waiters == "unkillable":
        os.read(device, 1 << 20)
    signal.pause()
finally:
    detach = 2
    libc.umount2(folder, detach)
