import asyncio
import socket
import time
from types import SimpleNamespace

from websockets.frames import Frame, Opcode

from foreact.server.websocket import PING_SECONDS, ReadBudget, WebSocket

HANDSHAKE = (
    b"GET /stream HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


async def accept(websocket):
    websocket.accept([])
    await websocket.receive()


def test_a_client_has_its_whole_time_to_answer_a_late_ping():
    async def scenario(ours, theirs):
        state = SimpleNamespace(connections=set(), tasks=set())
        websocket = WebSocket(accept, ReadBudget(), {}, server_state=state)
        await asyncio.get_running_loop().connect_accepted_socket(lambda: websocket, ours)
        websocket.data_received(HANDSHAKE)
        await asyncio.sleep(0)
        late = time.monotonic() + 1.9 * PING_SECONDS
        websocket.review(late, 30)
        assert theirs.recv(4096).endswith(Frame(Opcode.PING, b"").serialize(mask=False))
        for waited, is_cut in ((0.9, False), (1.1, True)):
            websocket.review(late + waited * PING_SECONDS, 30)
            assert websocket.transport.is_closing() == is_cut

    ours, theirs = socket.socketpair()
    with theirs:
        asyncio.run(scenario(ours, theirs))
