"""Sender against receiver over real sockets, with no engine."""

import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from acquisition.errors import UserError
from acquisition.source import Frame, Gap
from acquisition.stream import link, wire
from acquisition.stream.keys import make_key, read_key
from acquisition.stream.limit import Limit
from acquisition.stream.link import Dialer, Endpoint, Listener, PeerClock
from acquisition.stream.producer import produce, publish
from acquisition.stream.receiver import VANISHED, Receiver
from acquisition.stream.sender import NO_CONSUMER, OVERLOAD, Sender
from tests.live.helpers import info, numbered, started, until

COST = 32 * 48 * 2 + wire.FRAME_OVERHEAD_BYTES


class Collector:
    def __init__(self):
        self.ready, self.hoarding, self.waiting_bytes, self.malformed = True, False, 0, 0
        self.infos, self.items, self.ends = [], [], []

    def begin(self, info):
        self.infos.append(info)

    def frame(self, frame, captured):
        self.items.append(frame)
        self.waiting_bytes += COST * self.hoarding

    def gap(self, gap):
        self.items.append(gap)

    def end(self, failure, *, more):
        self.ends.append((failure, more))

    @property
    def frames(self):
        return [item for item in self.items if isinstance(item, Frame)]

    @property
    def gaps(self):
        return [item for item in self.items if isinstance(item, Gap)]

    @property
    def accounted(self):
        spans = [(i.number, 1) if isinstance(i, Frame) else (i.first, i.count) for i in self.items]
        return [number for first, count in spans for number in range(first, first + count)]


@contextmanager
def receiving(address="0", key=None, buffer_bytes=2**28):
    sink, done = Collector(), threading.Event()
    with Listener(Endpoint.parse(address, key)) as listener, ThreadPoolExecutor(1) as thread:
        sink.endpoint, sink.receiver = listener.nearby, Receiver(listener, sink, buffer_bytes=buffer_bytes)

        def loop():
            while not done.is_set():
                if parts := listener.receive(0.01):
                    try:
                        sink.receiver.handle(parts[0].bytes, parts[1:])
                    except ValueError:
                        sink.malformed += 1
                sink.receiver.tick()

        running = thread.submit(loop)
        try:
            yield sink
        finally:
            done.set()
            running.result()


def vanish(sender):
    """End a sender as a kill would: without a word."""
    sender._closed.set()
    sender._heart.join()
    sender._dialer.close()


def test_a_producer_that_comes_first_loses_neither_start_nor_end(address):
    movie = np.random.default_rng(0).integers(0, 4096, (50, 20, 30), np.uint16)
    with ThreadPoolExecutor(1) as thread:
        dropped = thread.submit(publish, movie, fps=1000, address=address, pixel_size_um=2.0)
        time.sleep(0.3)
        with receiving(address) as sink:
            assert dropped.result() == 0
    np.testing.assert_array_equal([frame.pixels for frame in sink.frames], movie)
    np.testing.assert_allclose([frame.time_s for frame in sink.frames], np.arange(50) / 1000)
    assert (sink.infos[0].pixel_size_um, sink.ends) == (2.0, [(None, False)])


def test_the_source_is_not_started_until_the_consumer_is_ready():
    with receiving() as sink, ThreadPoolExecutor(1) as thread:
        sink.ready = False
        sender = Sender(info(), sink.endpoint)
        waiting = thread.submit(sender.wait_for_consumer, threading.Event())
        until(lambda: not sender.silent)
        time.sleep(0.3)
        assert not waiting.done()
        sink.ready = True
        assert waiting.result() and sender.close()


@pytest.mark.parametrize("dtype", ["uint8", "uint16", ">u2", "int16", "float64"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_reused_buffer_of_any_type_and_order_arrives_intact(dtype, order):
    pattern = np.arange(300 * 400).reshape(300, 400) % 199  # above 64 KiB, where ZeroMQ stops copying
    buffer = np.empty(pattern.shape, dtype, order)

    def camera():
        for number in range(20):
            buffer[:] = pattern + number
            yield buffer

    with receiving() as sink:
        publish(camera(), fps=100, camera=True, address=sink.endpoint.url)
    np.testing.assert_array_equal([f.pixels for f in sink.frames], pattern + np.arange(20)[:, None, None])
    assert not sink.infos[0].counts_losses


def test_overload_is_bounded_in_bytes_and_every_drop_has_a_place_and_cause():
    with receiving(buffer_bytes=10 * COST) as sink:
        sink.hoarding = True
        sender = started(info(), sink.endpoint)
        for number in range(30):
            sender.put(numbered(number))
        until(lambda: len(sink.accounted) == 30)
        sink.hoarding, sink.waiting_bytes = False, 0
        until(lambda: not sender._unconfirmed and sender._room_bytes == 10 * COST)
        sender.put(numbered(30))
        sender.skip(Gap(31, 4, "camera"))
        assert sender.close()
    assert [int(frame.pixels[0, 0]) for frame in sink.frames] == [*range(10), 30]
    assert sink.accounted == list(range(35))
    assert {gap.cause for gap in sink.gaps[:-1]} == {OVERLOAD} and sink.gaps[-1] == Gap(31, 4, "camera")
    assert (sender.produced, sender.dropped) == (35, 24)


def test_malformed_messages_are_counted_and_their_frames_accounted_for():
    def image(number):
        return wire.Image(run="r", number=number, time_s=number / 100, captured=0).header()

    pixels = bytes(32 * 48 * 2)
    hello = wire.Hello(run="r", info=info(), next=0, sent=0).header()
    bad = [
        [b""],
        [os.urandom(100), b"x", b"y"],
        [wire.TAG + b"[" * 100_000],
        [wire.TAG + b" " * 2**21 + hello.removeprefix(wire.TAG)],
        [hello.replace(b"frames-1", b"frames-2")],
        [hello.replace(b'"height":32', b'"height":100000')],
        [image(1)],
        [image(1), pixels[:-2]],
        [image(2), pixels * 1000],
        [image(0), pixels],
        [image(3).replace(b"0.03", b"NaN"), pixels],
    ]
    with receiving() as sink, Dialer(sink.endpoint) as dialer:
        until(lambda: dialer.send([hello]))
        for message in [[image(0), pixels], *bad, [image(4), pixels]]:
            dialer.send(message)
        until(lambda: len(sink.frames) == 2)
    assert (sink.malformed, sink.gaps) == (len(bad), [Gap(1, 3, VANISHED)])


def test_a_message_beyond_the_limit_cuts_off_its_sender_alone(monkeypatch):
    monkeypatch.setattr(link, "MAX_PART_BYTES", 2**20)
    with receiving() as sink, Dialer(sink.endpoint) as stranger:
        sender = started(info(), sink.endpoint)
        until(lambda: stranger.send([bytes(2**21)]))
        with socket.create_connection(("127.0.0.1", int(sink.endpoint.url.split(":")[-1]))) as browser:
            browser.sendall(b"GET / HTTP/1.1\r\n\r\n")
        until(lambda: stranger.send([b"again"]) and sink.malformed)  # it dials again by itself
        for number in range(5):
            sender.put(numbered(number))
        assert sender.close()
    assert [frame.number for frame in sink.frames] == list(range(5))


def test_a_frame_with_nan_becomes_a_gap():
    movie = np.ones((3, 4, 4), np.float32)
    movie[1, 2, 2] = np.nan
    with receiving() as sink:
        publish(movie, fps=1000, address=sink.endpoint.url)
    assert sink.gaps == [Gap(1, 1, "the frame held NaN or infinity")] and sink.accounted == [0, 1, 2]


def test_a_second_producer_is_refused_and_a_restarted_one_takes_over():
    with receiving() as sink:
        first = started(info(), sink.endpoint)
        with pytest.raises(UserError, match="has another producer"):
            publish([np.zeros((2, 2))], fps=100, address=sink.endpoint.url)
        vanish(first)
        assert publish([np.zeros((2, 2))], fps=100, address=sink.endpoint.url) == 0
    assert "fell silent" in sink.ends[0][0] and [i.shape for i in sink.infos] == [(32, 48), (2, 2)]


def test_a_restarted_consumer_picks_up_the_stream(address):
    with receiving(address) as sink:
        sender = started(info(), sink.endpoint)
        sender.put(numbered(0))
        until(lambda: sink.frames)
    until(lambda: sender.silent)
    sender.put(numbered(1))
    assert sender.dropped == 1 and sender._gaps[0].cause == NO_CONSUMER
    with receiving(address) as sink:
        until(lambda: not sender.silent)
        sender.put(numbered(2))
        assert sender.close()
    assert sink.accounted == [2]


def test_a_pause_of_the_source_is_told_from_a_silent_producer():
    with receiving() as sink:
        sender = started(info(), sink.endpoint)
        until(lambda: sink.receiver.idle_s > 1.6)
        assert not sink.receiver.silent
        vanish(sender)
        until(lambda: sink.receiver.silent)
        assert sink.receiver.silent_s < 2


class Failing:
    self_timed, closed, info = True, False, info()

    def frames(self):
        yield from (numbered(0), None, Gap(1, 2, "overflow"), numbered(3))
        raise UserError("the camera stopped")

    def close(self):
        self.closed = True


def test_a_failing_source_is_closed_and_its_cause_reaches_the_consumer():
    source = Failing()
    with receiving() as sink, pytest.raises(UserError, match="camera stopped"):
        produce(source, Sender(source.info, sink.endpoint), limit=Limit(), stop=threading.Event())
    assert source.closed and sink.ends == [("the camera stopped", False)] and sink.accounted == [0, 1, 2, 3]


@pytest.mark.parametrize(("limit", "count"), [(Limit(frames=2), 2), (Limit(seconds=0.03), 3)])
def test_a_limit_counts_lost_frames_too(limit, count):
    with receiving() as sink:
        produce(Failing(), Sender(info(), sink.endpoint), limit=limit, stop=threading.Event())
    assert sink.accounted == list(range(count))


def test_only_the_holder_of_the_key_is_heard(tmp_path):
    right, wrong = tmp_path / "right.key", tmp_path / "wrong.key"
    make_key(right), make_key(wrong)
    frames = [np.full((4, 4), 7, np.uint8)]
    with receiving(key=right) as sink:
        for key in (wrong, None):
            with pytest.raises(UserError, match="same --key"):
                publish(frames, fps=100, address=sink.endpoint.url, key=key)
        assert not sink.infos
        publish(frames, fps=100, address=sink.endpoint.url, key=right)
    np.testing.assert_array_equal([frame.pixels for frame in sink.frames], frames)


def test_the_public_half_of_the_key_is_not_enough(tmp_path):
    make_key(key := tmp_path / "rig.key")
    with receiving(key=key) as sink, Dialer(Endpoint(sink.endpoint.url, os.urandom(32))) as other:
        other._socket.disconnect(sink.endpoint.url)
        other._socket.curve_serverkey = sink.receiver._listener._public_key
        other._socket.connect(sink.endpoint.url)
        other.send([b"anything"])
        until(other.refusal)
    assert sink.malformed == 0


def test_a_key_is_private_never_overwritten_and_survives_an_editor(tmp_path):
    make_key(path := tmp_path / "rig.key")
    secret = read_key(path)
    assert os.name == "nt" or path.stat().st_mode & 0o077 == 0
    with pytest.raises(UserError, match="never overwritten"):
        make_key(path)
    path.write_bytes(b"\xef\xbb\xbf" + secret.hex().encode() + b" \r\n\r\n")
    assert read_key(path) == secret
    path.write_text(secret.hex()[:-1])
    with pytest.raises(UserError, match="is not a key"):
        read_key(path)


@pytest.mark.parametrize("text", ["0.0.0.0:5575", "192.0.2.1:1", "rig.example:5575", "127.0.0.1.example:1"])
def test_an_address_beyond_this_computer_needs_a_key(text):
    with pytest.raises(UserError, match="needs a key"):
        Endpoint.parse(text)  # only parsed, never dialled


@pytest.mark.parametrize("text", ["rig", "*:5575", "127.0.0.1:70000", "udp://127.0.0.1:1", "a;127.0.0.1:1"])
def test_a_bad_address_is_explained(text):
    with pytest.raises(UserError, match="give HOST:PORT"):
        Endpoint.parse(text)


def test_the_default_address_is_loopback():
    assert Endpoint.parse().url == Endpoint.parse("localhost:5575").url == "tcp://127.0.0.1:5575"


def test_listening_never_deletes_a_file(tmp_path):
    (path := tmp_path / "precious").write_text("data")
    with pytest.raises(UserError):
        Listener(Endpoint.parse(f"ipc://{path}"))
    assert path.read_text() == "data"


def test_another_computers_clock_is_mapped_by_the_quickest_message():
    clock = PeerClock()
    for delay_s in (5.0, 0.0, 2.0):
        clock.observe(time.time() + 3600 - delay_s)
    assert clock.offset_s == pytest.approx(-3600, abs=0.5)
