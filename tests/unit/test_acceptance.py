import asyncio

from moorage.kube.acceptance import Trials


class Cluster:
    """Its load balancer has another port than the Service asked for."""

    def __init__(self, port):
        self.ingress = {"ip": "127.0.0.1", "ports": [{"port": port, "protocol": "TCP"}]}

    async def apply(self, _):
        pass

    async def get(self, *_):
        return {"metadata": {}, "status": {"loadBalancer": {"ingress": [self.ingress]}}}


def test_a_load_balancer_is_called_at_the_port_in_its_status():
    async def greet(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 200 OK\r\n\r\nhello from moorage-check")
        writer.close()

    async def check():
        async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
            port = server.sockets[0].getsockname()[1]
            assert (
                await Trials(Cluster(port), "busybox", 60).load_balancer() == f"It answers at http://127.0.0.1:{port}"
            )

    asyncio.run(check())
