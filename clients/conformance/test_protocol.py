"""What every sender must do. The listener also checks each line that it reads."""

from listener import QUEUING


def fill(driver, listener):
    """Emits until the socket is full, which the sender must say before its call returns. Gives the count."""
    for count in range(1, 100):
        driver.do("emit 1 100000")
        listener.accept()
        if len(listener.connections) > 1:
            assert QUEUING in listener.connections[1].peek()
            return count
    raise AssertionError("it never said that it queues")


def test_each_line_is_written_before_its_call_returns(listen, start):
    listener, driver = listen(), start()
    driver.do("begin a")
    listener.read()
    [sender] = listener.senders()
    assert str(driver.process.pid) in sender.name and list(sender.open.values()) == ["a"]
    driver.do("ok a", "emit 1 1")
    listener.read()
    started, ended, tick = sender.events
    assert (ended["outcome"], ended["result"], ended["start"]) == ("ok", {"revision": 7}, started["start"])
    assert (tick["op"], tick["args"], sender.holes) == ("tick", {"fill": "x"}, 0)


def test_an_idle_sender_vouches_often_and_past_its_open_operations(listen, start):
    listener, driver = listen(), start()
    driver.do("begin a")
    sender = listener.vouched()
    listener.read_until(lambda: len(sender.vouches) > 6)
    assert min(after - before for before, after in zip(sender.vouches, sender.vouches[1:])) < 100_000
    assert sender.open_at_vouches[-1] == {"a"}


def test_threads_lose_nothing_and_no_vouch_passes_one(listen, start):
    listener, driver = listen(), start()
    driver.do("emit 1 1")
    sender, rounds = listener.vouched(), 0
    while len(sender.vouches) < 5:
        driver.do("race 4 100")
        listener.read()
        rounds += 1
    assert listener.vouched() is sender
    assert (len(sender.events), sender.holes, sender.open) == (1 + 800 * rounds, 0, {})


def test_a_killed_sender_leaves_only_its_open_operations_in_doubt(listen, start):
    listener, driver = listen(), start()
    driver.do("begin a", "ok a", "begin b")
    driver.kill()
    listener.read()
    [sender] = listener.senders()
    assert (list(sender.open.values()), len(sender.events), sender.is_closed) == (["b"], 3, True)
    assert all(guard.is_flushed for guard in listener.guards())


def test_a_full_socket_blocks_nothing_and_loses_nothing(listen, start):
    listener, driver = listen(), start()
    count = fill(driver, listener)
    driver.do("begin a", "ok a", "begin b")
    sender = listener.vouched()
    assert (len(sender.events), sender.holes, sender.open_at_vouches[-1]) == (count + 3, 0, {"b"})
    listener.read_until(lambda: all(guard.is_flushed and guard.is_closed for guard in listener.guards()))


def test_a_sender_that_is_killed_with_a_queue_leaves_a_gap(listen, start):
    listener, driver = listen(), start()
    fill(driver, listener)
    driver.kill()
    listener.read()
    assert [(guard.is_flushed, guard.is_closed) for guard in listener.guards()] == [(False, True)]


def test_an_overflow_shows_and_open_operations_are_announced_before_the_next_vouch(listen, start):
    listener, driver = listen(), start()
    driver.do("begin a")
    fill(driver, listener)
    driver.do("emit 50 100000", "begin b")
    sender = listener.vouched()
    assert sender.holes_at_vouches[-1] > 0 and sender.open_at_vouches[-1] == {"a", "b"}
    driver.do("ok a", "ok b")
    assert listener.vouched().open == {}


def test_a_listener_that_comes_late_is_found_by_the_next_operation_and_misses_nothing(listen, start):
    driver = start()
    driver.do("begin a", "ok a")
    listener = listen()
    driver.do("begin b")
    listener.read()
    [sender] = listener.senders()
    assert (len(sender.events), sender.holes, list(sender.open.values())) == (3, 0, ["b"])


def test_a_new_connection_shows_a_hole_and_announces_what_is_open(listen, start):
    listener, driver = listen(), start()
    driver.do("begin a")
    # The connection breaks in the middle of a line.
    fill(driver, listener)
    listener.close()
    driver.do("emit 2 1")
    listener = listen()
    sender = listener.vouched()
    assert sender.holes_at_vouches[0] > 0 and sender.open_at_vouches[0] == {"a"}
    driver.do("ok a")
    assert listener.vouched().open == {}
    driver.exit()


def test_with_no_socket_it_does_nothing(listen, start):
    listener, driver = listen(), start(socket="")
    driver.do("begin a", "ok a", "emit 1 1")
    driver.exit()
    listener.read()
    assert listener.connections == []
