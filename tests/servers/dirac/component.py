"""Runs in DIRAC's own environment: `component.py server | agent | prepare SE...`.

No installed file is changed. What is adjusted in memory is below the level of requests and their handling.
"""

import collections.abc
import os
import sys
from importlib.metadata import entry_points


def run_script(name, *arguments):
    sys.argv = [name, *arguments]
    sys.exit(entry_points(group="console_scripts")[name].load()())


def server():
    """DIRAC expects a fork of Tornado that is not on PyPI. Stock Tornado is given the fork's TLS layer instead."""
    collections.MutableMapping = collections.abc.MutableMapping
    from tornado import httputil, iostream, tcpserver
    from tornado_m2crypto import m2iostream, m2netutil

    def open_stream(*args, **kwargs):
        stream = m2iostream.M2IOStream()
        stream.initialize(*args, **kwargs)
        return stream

    tcpserver.SSLIOStream, tcpserver.ssl_wrap_socket = open_stream, m2netutil.m2_wrap_socket
    iostream.SSLIOStream.configure = lambda _implementation: None
    for method in ("get_ssl_certificate", "get_ssl_certificate_chain"):
        setattr(httputil.HTTPServerRequest, method, lambda self, name=method: getattr(self.connection.stream, name)())
    bind = tcpserver.bind_sockets
    tcpserver.bind_sockets = lambda port, **_: bind(port, "127.0.0.1")  # DIRAC has no option for the address
    run_script("tornado-start-all")


def agent():
    """An agent polls every ten seconds at best, which the tests cannot afford."""
    from DIRAC.Core.Utilities.ThreadScheduler import ThreadScheduler

    construct = ThreadScheduler.__init__
    ThreadScheduler.__init__ = lambda self, enableReactorThread=True, **_: construct(self, enableReactorThread, 1)  # noqa: N803
    run_script("dirac-agent", "RequestManagement/RequestExecutingAgent")


def prepare(*ses):
    """Open the storage elements, and upload the proxy that the agent will act under."""
    import DIRAC

    DIRAC.initialize(require_auth=False)
    from DIRAC.Core.Utilities.ReturnValues import returnValueOrRaise
    from DIRAC.FrameworkSystem.Client.ProxyManagerClient import gProxyManager
    from DIRAC.ResourceStatusSystem.Client.ResourceStatusClient import ResourceStatusClient

    set_status = ResourceStatusClient().addOrModifyStatusElement
    for se in ses:
        for access in ("Read", "Write", "Check", "Remove"):
            fields = {"statusType": f"{access}Access", "status": "Active", "elementType": "StorageElement"}
            returnValueOrRaise(set_status("Resource", "Status", name=se, reason="tests", **fields))
    returnValueOrRaise(gProxyManager.uploadProxy(os.environ["X509_USER_PROXY"]))


def stay_on_loopback(event, arguments):
    if (
        event == "socket.connect"
        and isinstance(arguments[1], tuple)
        and arguments[1][0] not in ("127.0.0.1", "::1", "localhost")
    ):
        raise PermissionError(f"the tests' DIRAC may not connect to {arguments[1]}")


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    {"server": server, "agent": agent, "prepare": prepare}[sys.argv[1]](*sys.argv[2:])
