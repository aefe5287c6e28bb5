"""torchrun itself, except that its store listens on 127.0.0.1 alone and no name is looked up."""

import socket

from torch.distributed import TCPStore, run
from torch.distributed.elastic.rendezvous import static_tcp_rendezvous


def store_on_loopback(host, port, *arguments, **options):
    listener = socket.create_server(("127.0.0.1", port)).detach()
    return TCPStore(host, port, *arguments, master_listen_fd=listener, use_libuv=False, **options)


if __name__ == "__main__":
    static_tcp_rendezvous.TCPStore = store_on_loopback
    socket.getfqdn = lambda name="": "localhost"
    run.main()
