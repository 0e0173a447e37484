"""Moves three orders from the queue ORDERS to the queue INVOICES, each in a transaction.

    graftmq mqsc <<< 'DEFINE QLOCAL(ORDERS)
    DEFINE QLOCAL(INVOICES)'
    python3 amqp/orders.py [HOST:PORT]
"""

import sys

from proton import Event, Message  # type: ignore[import]
from proton.handlers import MessagingHandler, TransactionHandler  # type: ignore[import]
from proton.reactor import Container  # type: ignore[import]

ITEMS = ["apples", "pears", "plums"]


class Invoicer(MessagingHandler, TransactionHandler):  # type: ignore[misc]
    def __init__(self, address: str) -> None:
        super().__init__(prefetch=0, auto_accept=False)
        self.address = address
        self.left = len(ITEMS)

    def on_start(self, event: Event) -> None:
        self.container = event.container
        self.connection = self.container.connect(self.address, reconnect=False)
        orders = self.container.create_sender(self.connection, "queue://ORDERS")
        for item in ITEMS:
            orders.send(Message(body=item, durable=True))
        self.orders = self.container.create_receiver(self.connection, "queue://ORDERS")
        self.invoices = self.container.create_sender(self.connection, "queue://INVOICES")
        self.container.declare_transaction(self.connection, handler=self)

    def on_transaction_declared(self, event: Event) -> None:
        self.transaction = event.transaction
        self.orders.flow(1)

    def on_message(self, event: Event) -> None:
        self.invoice = f"invoice for {event.message.body}"
        self.transaction.send(self.invoices, Message(body=self.invoice, durable=True))
        self.transaction.accept(event.delivery)
        self.transaction.commit()

    def on_transaction_committed(self, event: Event) -> None:
        print(self.invoice)
        self.left -= 1
        if self.left:
            self.container.declare_transaction(self.connection, handler=self)
        else:
            self.connection.close()

    def on_link_error(self, event: Event) -> None:
        sys.exit(event.link.remote_condition.description)

    def on_transport_error(self, event: Event) -> None:
        sys.exit(event.transport.condition.description)

    def on_transaction_commit_failed(self, event: Event) -> None:
        sys.exit(f"the commit failed: {event.delivery.remote.condition}")


if __name__ == "__main__":
    Container(Invoicer(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:5672")).run()
