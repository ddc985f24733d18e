"""Types a line and a Tab into psql on a terminal, and prints the screen once it shows the awaited text."""

import os
import pty
import select
import sys

psql, typed, awaited = sys.argv[1:]
pid, terminal = pty.fork()
if pid == 0:
    os.execve(psql, [psql, "--no-psqlrc", "--quiet"], {**os.environ, "TERM": "dumb", "PSQL_HISTORY": os.devnull})


def read_until(text):
    screen = b""
    while text.encode() not in screen and select.select([terminal], [], [], 20)[0]:
        screen += os.read(terminal, 4096).replace(b"\a", b"")
    return screen.decode()


read_until("=> ")
os.write(terminal, f"{typed}\t".encode())
print(read_until(awaited))
os.close(terminal)
os.waitpid(pid, 0)
