import asyncio

import pytest
import uvloop

from foreact.core.errors import SetupError
from foreact.core.mqtt import Broker, read_topic, topic
from tests.brokers import brokering
from tests.servers import free_port

ODD = "a/b #+%2F\0\uffff é"


def test_an_id_stays_one_level_of_text():
    assert topic(ODD, "alerts") == "foreact/a%2Fb %23%2B%252F%00%EF%BF%BF é/alerts"
    assert read_topic(topic(ODD, "alerts")) == (ODD, "alerts")


@pytest.mark.parametrize("url", ["host", "http://host:1", "mqtt://me:secret@host:x", "mqtt://h/a"])
def test_a_wrong_url_is_refused_without_its_password(url):
    with pytest.raises(SetupError, match="expected a URL like") as refusal:
        Broker(url)
    assert "secret" not in str(refusal.value)


def test_subscriptions_and_deliveries_outlast_a_broker_that_is_late_and_restarts():
    async def talk():
        port, heard, name = free_port(), asyncio.Queue(), topic(ODD, "alerts")
        broker = Broker(f"mqtt://127.0.0.1:{port}")
        broker.start(lambda *message: heard.put_nowait(message))
        broker.subscribe("foreact/+/alerts")
        for payload in (b"before it starts", b"x" * (3 << 20)):
            while broker.connected:
                await asyncio.sleep(0.01)
            broker.publish(name, b"dropped")
            receipt = broker.deliver(name, payload)
            with brokering(port):
                assert await receipt
                broker.publish(name, b"sent")
                assert await heard.get() == (name, payload, False)
                assert await heard.get() == (name, b"sent", False)
        await broker.close()

    uvloop.run(asyncio.wait_for(talk(), 60))
