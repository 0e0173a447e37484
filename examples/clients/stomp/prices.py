"""Publishes two prices, and receives the larger lot through a durable subscription.

Needs stomp.py (Debian: python3-stomp).  Usage: python3 prices.py [HOST:PORT]
"""

import queue
import sys
from typing import Any

import stomp  # type: ignore[import]


class Inbox:
    """Hands frames from the library's thread to the program's."""

    def __init__(self) -> None:
        self.frames: queue.Queue[Any] = queue.Queue()
        self.on_message = self.on_receipt = self.on_error = self.frames.put

    def next(self) -> Any:
        frame = self.frames.get(timeout=60)
        if frame.cmd == "ERROR":
            sys.exit(frame.body)
        return frame


def main() -> None:
    host, port = (sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:61613").rsplit(":", 1)
    connection = stomp.Connection12([(host, int(port))], heartbeats=(10_000, 10_000))
    inbox = Inbox()
    connection.set_listener("inbox", inbox)
    connection.connect(wait=True, headers={"client-id": "till"})

    durable = {"activemq.subscriptionName": "prices", "selector": "kg > 5"}
    connection.subscribe("/topic/Price/#", id="prices", ack="client-individual", headers=durable)

    # ":int" makes the header a number, which the selector can compare.
    connection.send("/topic/Price/Fruit/Pears", "0.55", headers={"kg:int": "2", "persistent": "true"})
    connection.send("/topic/Price/Fruit/Apples", "0.40", headers={"kg:int": "12", "persistent": "true"})

    price = inbox.next()
    print(price.headers["destination"], price.body, price.headers["kg"], "kg")
    connection.ack(price.headers["ack"], receipt="acknowledged")
    inbox.next()  # The receipt: the acknowledgement is on disk.
    connection.disconnect()


if __name__ == "__main__":
    main()
