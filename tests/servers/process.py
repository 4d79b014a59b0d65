"""Starting a server for the tests, on loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress

import psutil

from parcelflow.sandbox.launcher import stop
from tests.world import CHECKOUT, wait_for

INSTALLED = CHECKOUT / ".services"


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"]))
    assert found, f"{name} is not installed; `make test-services` installs it"
    return found


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


class Server:
    def __init__(self, command, log, ready, **options):
        self.command, self.log, self.ready, self.options = list(map(str, command)), log, ready, options
        self.process = None

    def start(self):
        with self.log.open("w") as log:
            self.process = psutil.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.options)
        wait_for(lambda: self.process.poll() is not None or self.ready(), 180)
        assert self.process.poll() is None, self.log.read_text()[-4000:]

    def stop(self):
        if self.process:
            stop([self.process], patience=2)
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
