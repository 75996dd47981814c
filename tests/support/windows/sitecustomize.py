"""Takes away what Python lacks on Windows. Python loads it when this folder is on PYTHONPATH."""

import errno
import fcntl
import os
import select
import signal
import socket
import sys

# These take their POSIX branches as they are imported, and have others for Windows.
for library in ("asyncio", "getpass", "psutil", "subprocess", "typer"):
    __import__(library)

for module in ("fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"):
    sys.modules[module] = None

for module, names in {
    os: "fchmod fork geteuid getegid getuid killpg memfd_create register_at_fork sched_getaffinity sysconf",
    select: "select",  # There it takes only sockets.
    signal: "SIGALRM SIGHUP SIGKILL SIGQUIT SIGUSR1 SIGUSR2 SIGXCPU",
    socket: "AF_UNIX",
}.items():
    for name in names.split():
        vars(module).pop(name, None)


def fsync(descriptor, sync=os.fsync):
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    sync(descriptor)


os.fsync = fsync
