"""Tries what Proton does in a way of its own. The broker has the empty queue Q."""

import sys
import uuid

from proton import Array, Data, Described, Message, UNDESCRIBED, char, decimal64, symbol, ubyte
from proton.reactor import Container, Copy, DurableSubscription, Selector
from proton.utils import BlockingConnection, LinkDetached


def connect(container_id):
    container = Container()
    container.container_id = container_id
    return BlockingConnection(sys.argv[1], container=container, timeout=60, heartbeat=30)


def take(receiver):
    message = receiver.receive()
    receiver.accept()
    return message


one = connect("one")

# Both directions of a link to one address have the same name.
sender, browser = one.create_sender("Q"), one.create_receiver("Q", options=Copy())
assert sender.link.name == browser.link.name
body = [Described(symbol("x:y"), {1: None}), Array(UNDESCRIBED, Data.INT, 1, 2), decimal64(5), b"x" * 200_000]
properties = {"char": char("é"), "id": uuid.uuid4(), "small": ubyte(7)}
sender.send(Message(body=body, properties=properties, id=7))
assert browser.receive().body == body
browser.close()
got = take(one.create_receiver("Q", options=Selector("small = 7 AND JMSMessageID = '7' AND char = 'é'")))
assert (got.body, got.properties, got.id) == (body, properties, 7)

two = connect("two")
two.create_receiver("news", name="kept", options=DurableSubscription())
two.close()
one.create_sender("news").send(Message(body="missed"))
two = connect("two")
assert take(two.create_receiver("news", name="kept", options=DurableSubscription())).body == "missed"

replies = two.create_receiver(None, dynamic=True)
one.create_sender(None).send(Message(address=replies.link.remote_source.address, body="reply"))
assert take(replies).body == "reply"

try:
    one.create_sender("queue://NONE")
    raise AssertionError("attached to a queue that does not exist")
except LinkDetached as refusal:
    assert refusal.condition == "amqp:not-found" and "2085" in str(refusal), refusal

one.close()
two.close()
print("ok")
