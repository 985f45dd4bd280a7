"""Serves connections under threads and under eventlet alike."""

import socketserver
import threading


def serve_in_background(server: socketserver.TCPServer) -> None:
    # serve_forever() waits in poll(), which would stop every green thread.
    def accept() -> None:
        while True:
            server.process_request(*server.get_request())

    threading.Thread(target=accept, daemon=True).start()
