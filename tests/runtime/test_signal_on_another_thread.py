"""The system may hand a signal to any thread, while the main one sleeps."""

from textwrap import dedent

import pytest

from tests.runtime.test_signals import LIFESPANS, WAYS, serving
from tests.stdio.support import posix_only

pytestmark = [pytest.mark.slow, posix_only("Windows cannot signal one thread")]

SIGNAL_ITSELF = """
    import signal, sys, threading

    def is_main_thread_asleep():
        frame = sys._current_frames()[threading.main_thread().ident]
        return frame.f_code.co_name in ("select", "take_until")

    def signal_this_thread():
        wait_at("signal")
        while not is_main_thread_asleep():
            time.sleep(0.01)
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

    threading.Thread(target=signal_this_thread, daemon=True).start()
"""


@pytest.mark.parametrize("way", WAYS)
def test_the_server_stops_and_cleans_up(gates, way):
    with serving(gates, way, dedent(LIFESPANS["async"]) + dedent(SIGNAL_ITSELF)) as process:
        gates.open("clean-up")
        gates.open("signal")
        process.wait(20)
        assert gates.has("closed")
