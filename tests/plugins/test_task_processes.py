"""Tasks across processes: replicas, separate workers, and processes that are killed."""

import time
from collections import Counter

import pytest

from tests.plugins.deployment import CAPABILITIES, JOBS, Deployment, StdioClient, accept, text_of
from tests.plugins.stores import SqliteStore
from tests.plugins.waiting import eventually
from tests.wire import STATELESS, Peer, cli, write_module

pytestmark = pytest.mark.slow


@pytest.mark.services
def test_two_replicas_and_a_worker(redis_store, tmp_path):
    with Deployment(tmp_path, redis_store.location) as deployment:
        one, other = deployment.http(workers=0), deployment.http(workers=0)
        id = one.start("interview")
        assert other.get(id)["status"] == "working"
        assert len(redis_store.queue()) == 1
        deployment.worker()
        assert other.settled(id)["inputRequests"].keys() == {"name"}
        other.update(id, name=accept("Ada"))
        assert other.settled(id)["inputRequests"].keys() == {"age", "sure"}
        one.update(id, age=accept(36))
        other.update(id, sure=accept())
        assert text_of(other.settled(id)) == "Ada 36 True"
        assert one.get(id) == other.get(id)

        id = one.start("hold", name="x")
        deployment.await_trace("start x")
        other.cancel(id)
        deployment.await_trace("cancelled x")
        assert one.get(id)["status"] == "cancelled"


@pytest.mark.parametrize("victim", ["server", "worker"])
def test_200_tasks_and_sigkill(store, deployment, victim):
    """Four tasks are held at a gate when the first kill comes. The second comes in full flow."""
    # A server never takes itself for dead, so its lease can be short and really run out. A worker
    # is judged by the replica beside it, whose burst of writes can hold up its beats for seconds.
    lease = 2 if victim == "server" else 3600

    def start_victim():
        start = deployment.stdio if victim == "server" else deployment.worker
        return start(lease=lease, workers=4)

    def kill():
        running.process.kill()
        running.process.wait()
        if victim == "worker":
            store.end_leases()

    def starts():
        return Counter(int(line[6:]) for line in deployment.trace() if line.startswith("start"))

    def submit(number, gate):
        tool = "hold_again" if number % 2 else "hold"
        return client.start(tool, name=str(number), gate=gate)

    running = start_victim()
    client = running if victim == "server" else deployment.stdio(lease=lease, workers=0)
    deployment.open("open")
    ids = [submit(number, "open") for number in range(20)]
    before = [client.settled(id) for id in ids]
    ids += [submit(number, "later") for number in range(20, 180)]
    ids += [submit(number, "last") for number in range(180, 200)]  # so some outlast both kills
    eventually(lambda: len(starts()) == 24)
    held = starts().keys() - range(20)
    kill()
    deployment.open("later")
    running = start_victim()
    eventually(lambda: len(starts()) > 60)
    kill()
    deployment.open("last")
    running = start_victim()
    client = running if victim == "server" else client

    after = [client.settled(id) for id in ids]
    assert after[:20] == before
    failed = {number for number, task in enumerate(after) if task["status"] == "failed"}
    assert {number for number in held if number % 2 == 0} <= failed
    assert len(failed) <= 8
    started = starts()
    for number, task in enumerate(after):
        if number in failed:
            assert number % 2 == 0 and "worker stopped" in task["error"]["message"]
        else:
            assert (task["status"], text_of(task)) == ("completed", str(number))
        assert number % 2 or started[number] <= 1


def test_a_task_may_run_for_longer_than_the_lease(deployment):
    deployment.worker(lease=4)
    client = deployment.stdio(lease=4, workers=0)
    assert text_of(client.settled(client.start("nap", seconds=6))) == "rested"


def test_a_replica_with_a_shorter_lease_spares_a_healthy_task(on_sqlite):
    on_sqlite.worker(lease=30)
    client = on_sqlite.stdio(lease=0.3, workers=0)
    assert client.settled(client.start("nap", seconds=1))["status"] == "completed"


def test_a_task_that_kills_each_worker_is_given_up(on_sqlite, tmp_path):
    client = on_sqlite.stdio(workers=0)
    id = client.start("crash")
    for _ in range(4):
        assert on_sqlite.worker(lease=3600).process.wait(30) == 1
        SqliteStore(tmp_path).end_leases()
    assert client.settled(id)["status"] == "failed"
    assert on_sqlite.trace() == ["start crash"] * 4


def test_an_orderly_end_settles_running_tasks_without_waiting_for_the_lease(deployment):
    first = deployment.stdio(lease=3600)
    once, again = first.start("hold", name="a"), first.start("hold_again", name="b", gate="go")
    deployment.await_trace("start a")
    deployment.await_trace("start b")
    first.finish()
    assert first.process.returncode == 0
    deployment.open("go")
    second = deployment.stdio(lease=3600)
    assert second.get(once)["status"] == "failed"
    assert text_of(second.settled(again)) == "b"


def test_workers_bounds_how_many_run_at_once(on_sqlite):
    client = on_sqlite.stdio(workers=2)
    for name in "abc":
        client.start("hold", name=name)
    eventually(lambda: len(on_sqlite.trace()) >= 2)
    time.sleep(0.5)
    assert sorted(on_sqlite.trace()) == ["start a", "start b"]


def test_one_file_serves_as_replica_and_as_worker(on_sqlite):
    source = f"from {JOBS.stem} import server\nserver.use('tasks')"
    path = write_module(on_sqlite.folder, source)
    env = {"PYTHONPATH": str(JOBS.parent), "MCPKIT_TASKS_STORE": on_sqlite.location}
    with StdioClient(path, env={**env, "MCPKIT_TASKS_WORKERS": "0"}) as client:
        client.greet(STATELESS, CAPABILITIES)
        id = client.start("add", a=1, b=2)
        time.sleep(0.5)
        assert client.get(id)["status"] == "working"
        with Peer("worker", path, env=env):
            assert text_of(client.settled(id)) == "3"


def test_a_worker_with_nothing_to_do_says_so():
    done = cli("worker", JOBS)
    assert done.returncode == 2 and "tasks" in done.stderr
