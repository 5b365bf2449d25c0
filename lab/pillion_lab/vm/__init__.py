"""QEMU guests that run Debian's kernels on the host's files. See docs/guests.md."""
