"""refuse.py CALL,CALL... PROGRAM...: runs a program to which Linux refuses some calls, as a sandbox or a file system may."""

import ctypes
import errno
import os
import platform
import struct
import sys

# The numbers on x86-64 and on Arm, and the first argument if only that one is refused.
CALLS = {
    "subreaper": ([157], [167], 36),
    "pidfd": ([434], [434], None),
    "chmod": ([90, 91, 268], [52, 53], None),
    "flock": ([73], [32], None),
    "setsid": ([112], [157], None),
    "bind": ([49], [200], None),
    "link": ([86, 265], [37], None),
}
LOAD, JUMP_IF_EQUAL, RETURN, ALLOW, FAIL = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000 | errno.EPERM

rules = []
for name in sys.argv[1].split(","):
    x86, arm, argument = CALLS[name]
    for number in x86 if platform.machine() == "x86_64" else arm:
        check = [] if argument is None else [(LOAD, 0, 0, 16), (JUMP_IF_EQUAL, 0, 1, argument)]
        rules += [(LOAD, 0, 0, 0), (JUMP_IF_EQUAL, 0, len(check) + 1, number), *check, (RETURN, 0, 0, FAIL)]
rules.append((RETURN, 0, 0, ALLOW))

code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2
assert prctl(NO_NEW_PRIVILEGES, word(1), word(0), word(0), word(0)) == 0
assert prctl(SET_SECCOMP, word(FILTER), struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
os.execvp(sys.argv[2], sys.argv[2:])
