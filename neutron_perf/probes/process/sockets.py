"""What Linux knows of a socket's queue.

The calls go through libc. Python's own would let go of the GIL, and wrapping another's
descriptor in a socket object can make it non-blocking.
"""

import ctypes
import os
import socket
import struct

_LIBC = ctypes.PyDLL(None)

# Of struct tcp_info: state, unacked, sacked and last_data_recv.
_TCP_INFO = struct.Struct("=B23xII20xI")
_TcpInfo = ctypes.c_char * _TCP_INFO.size
_SIZE = ctypes.byref(ctypes.c_uint(_TCP_INFO.size))  # Linux writes the same number back.
_LISTENING = 10

# A netlink header and unix_diag_req. Then the answer's type, and its attribute of two lengths.
_QUESTION = struct.Struct("=IHH8xB3xIIIq")
_ANSWER = struct.Struct("=4xH26x2xHII")
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST, _SHOW_LENGTHS, _LENGTHS, _NO_COOKIE = 4, 20, 1, 16, 4, -1


def _tcp_info(descriptor: int) -> tuple[int, ...] | None:
    info = _TcpInfo()
    failed = _LIBC.getsockopt(descriptor, socket.IPPROTO_TCP, socket.TCP_INFO, info, _SIZE)
    return None if failed else _TCP_INFO.unpack(info)


def since_last_data_us(descriptor: int) -> int | None:
    """In whole ticks of 1 to 10 ms, whose errors cancel in a sum. None unless it is TCP."""
    info = _tcp_info(descriptor)
    return info[3] * 1000 if info else None


def backlog(listener: int) -> tuple[int, int] | None:
    """How many connections wait to be accepted, and how many may."""
    if info := _tcp_info(listener):
        return (info[1], info[2]) if info[0] == _LISTENING else None
    return _unix_backlog(os.fstat(listener).st_ino)


def _unix_backlog(inode: int) -> tuple[int, int] | None:
    """None where the kernel lacks unix_diag, or the service may not use netlink."""
    kernel = _LIBC.socket(
        socket.AF_NETLINK, socket.SOCK_DGRAM | socket.SOCK_CLOEXEC, _NETLINK_SOCK_DIAG
    )
    if kernel < 0:
        return None
    try:
        header = _QUESTION.size, _BY_FAMILY, _REQUEST
        which = socket.AF_UNIX, 1 << _LISTENING, inode & 0xFFFFFFFF
        question = _QUESTION.pack(*header, *which, _SHOW_LENGTHS, _NO_COOKIE)
        answer = ctypes.create_string_buffer(_ANSWER.size)
        _LIBC.send(kernel, question, ctypes.c_size_t(len(question)), 0)
        _LIBC.recv(kernel, answer, ctypes.c_size_t(len(answer)), socket.MSG_DONTWAIT)
    finally:
        _LIBC.close(kernel)
    kind, attribute, waiting, limit = _ANSWER.unpack(answer)
    return (waiting, limit) if (kind, attribute) == (_BY_FAMILY, _LENGTHS) else None
