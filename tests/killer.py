"""Commands that kill themselves at a chosen commit, change of schema, rename or delete."""

import signal
import subprocess
import sys
from contextlib import contextmanager

# It forks for each number read, so that Python starts only once.
_SCRIPT = """
import os, signal, sys
import sqlalchemy
import parcelflow.cli.commands
from parcelflow.cli import main

def count_down(*_):
    global fuse
    fuse -= 1
    if not fuse:
        os.kill(os.getpid(), signal.SIGKILL)

def on_audit(event, arguments):
    if event in ("os.link", "os.rename", "os.remove") and os.path.lexists(arguments[0]):  # not a delete of nothing
        count_down()

def on_statement(connection, cursor, statement, *_):
    if statement.lstrip().startswith(("CREATE", "ALTER")):
        count_down()

sqlalchemy.event.listen(sqlalchemy.Engine, "commit", count_down)
sqlalchemy.event.listen(sqlalchemy.Engine, "after_cursor_execute", on_statement)
sys.addaudithook(on_audit)
for line in sys.stdin:
    fuse = int(line)
    if not (child := os.fork()):
        sys.stdout = sys.stderr
        main()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@contextmanager
def killing(*arguments):
    """A function that runs the command until its nth such act, and says whether it was killed before it ended."""
    with subprocess.Popen([sys.executable, "-c", _SCRIPT, *arguments], stdin=-1, stdout=-1, text=True) as process:

        def killed_at(number):
            print(number, file=process.stdin, flush=True)
            return int(process.stdout.readline()) == -signal.SIGKILL

        yield killed_at
