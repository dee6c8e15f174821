"""Runs inside the namespaces of a Lab: sets them up, then makes sockets there on request."""

import fcntl
import socket
import struct
import subprocess
import sys

SIOCSIFFLAGS, SIOCSIFADDR, SIOCSIFNETMASK = 0x8914, 0x8916, 0x891C


def configure(request, name, value):
    with socket.socket() as handle:
        fcntl.ioctl(handle, request, struct.pack("16s24s", name.encode(), value))


def endpoint(address):
    return struct.pack("HH4s", socket.AF_INET, 0, socket.inet_aton(address))


def main(folder, *addresses):
    configure(SIOCSIFFLAGS, "lo", struct.pack("H", 1))
    # On the loopback device, every address of such a network is local.
    for number, address in enumerate(addresses):
        configure(SIOCSIFADDR, f"lo:{number}", endpoint(address))
        configure(SIOCSIFNETMASK, f"lo:{number}", endpoint("255.255.255.0"))
    for name in ("hosts", "resolv.conf", "nsswitch.conf"):
        subprocess.run(["mount", "--bind", f"{folder}/{name}", f"/etc/{name}"], check=True)
    channel = socket.socket(fileno=0)
    while order := channel.recv(8):
        with socket.socket(*struct.unpack("ii", order)) as made:
            socket.send_fds(channel, [b"."], [made.fileno()])


if __name__ == "__main__":
    main(*sys.argv[1:])
