"""An MLLP receiver that only acknowledges, so that the time measured is the sender's."""

import socket
import sys

from radsect.hl7 import mllp

with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    while True:
        connection, _ = server.accept()
        frames = mllp.Deframer(1 << 24)
        with connection:
            while data := connection.recv(1 << 16):
                for frame in frames.feed(data):
                    control_id = frame.content.split(b"|", 10)[9]
                    ack = b"MSH|^~\\&|||||||ACK|1|P|2.5.1\rMSA|AA|%s\r" % control_id
                    connection.sendall(mllp.START + ack + mllp.END)
