"""Authentication waits for no thread that tools can fill."""

import pytest

from tests.http.support import Caller, Process, Response
from tests.stdio.gates import Gates

pytestmark = pytest.mark.slow

SOURCE = """
    import asyncio
    from concurrent.futures import ThreadPoolExecutor
    from mcpkit.auth import Principal

    def verify(token):
        return Principal(token)

    async def verify_later(token):
        return Principal(token)

    @server.tool
    async def hold_executor(key: str) -> str:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        await asyncio.to_thread(lambda: (note(f"{key} began"), wait_at("gate")))
        return key
"""


@pytest.mark.parametrize("tool", ["hold_executor", "hold"])
@pytest.mark.parametrize("check", ["verify", "verify_later", "issuer"])
def test_a_new_caller_is_let_in_while_tools_hold_every_thread(tmp_path, issuer, tool, check):
    gates = Gates(tmp_path)
    script = gates.script(SOURCE)
    flags = issuer.flags if check == "issuer" else ["--verify", f"{script}:{check}"]
    with Process(*flags, target=script, env=gates.env(max_threads=1)) as served:
        try:
            held = Caller(served.url, token=issuer.token()).begin_call(tool, key="a")
            gates.noted("a began")
            issuer.add_key("two")  # which the server has yet to fetch
            newcomer = Caller(served.url, token=issuer.token("two"))
            assert newcomer.call("echo_async", message="let in").text() == "let in"
        finally:
            gates.open()
        assert Response(held).text() == "a"
