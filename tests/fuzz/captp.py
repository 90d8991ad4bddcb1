"""Coverage-guided fuzzing of all that a peer's bytes reach: framing, Syrup and a session.

pip install atheris && python -m tests.fuzz.captp -max_total_time=300
"""

import logging
import sys
import tempfile
from pathlib import Path


def check(untrusted):
    """Any bytes are refused cleanly or handled without an error, and whatever we write back is canonical."""
    from bridges.ocapn import conformance
    from bridges.ocapn.captp import Session
    from bridges.ocapn.framing import Framer
    from bridges.ocapn.limits import Limits, ProtocolError
    from bridges.ocapn.locators import Peer
    from bridges.ocapn.syrup import decode, encode
    from tests.support.captp import HELLO, drain, still_vat

    limits, written = Limits(table=16, pending_calls=8), []
    framer, served = Framer(None, limits), conformance.objects(vat := still_vat())
    session = Session(vat, Peer("test", "fuzzed"), served.get, written.append, limits=limits)
    session.receive(HELLO)
    for ref in served.values():
        session.exports.add(ref)
    for at in range(0, len(untrusted), 7):
        framer.feed(untrusted[at : at + 7])
        try:
            messages = list(iter(framer.take, None))
        except ProtocolError:
            break
        for message in messages:
            session.receive(message)
            drain(vat)
    session.collect()
    session.end("done")
    drain(vat)
    assert all(encode(decode(message)) == message for message in written)
    return written


def seeds():
    """Real conversations, from which mutation reaches every operation."""
    from bridges.ocapn.conformance import CAR_FACTORY_BUILDER
    from bridges.ocapn.handshake import SigningKey
    from bridges.ocapn.locators import Peer
    from bridges.ocapn.syrup import Symbol, encode, record

    def deliver(kind, to, args, at=False):
        return record("op:deliver", record(f"desc:{kind}", to), args, at, record("desc:import-object", 1))

    key, first = SigningKey(bytes(32)), record("desc:answer", 0)
    give = record("desc:handoff-give", key.public.to_wire(), Peer("unix", "x").to_record(), b"s", b"g", b"id")
    conversations = [
        [deliver("export", 0, [Symbol("fetch"), CAR_FACTORY_BUILDER], 0), deliver("answer", 0, [], 1)],
        [deliver("export", 2, [{"k": [1.5, -3, {b"x"}]}, None], 0), record("op:index", first, 0, 1)],
        [deliver("export", 3, [record("desc:import-promise", 2)]), deliver("export", 5, [Symbol("fulfill"), 1])],
        [deliver("export", 4, [], 0), record("op:listen", first, record("desc:import-object", 2), False)],
        [
            deliver("export", 2, [key.envelope(give)], 0),
            record("op:gc-answers", [0]),
            record("op:gc-exports", [2], [1]),
        ],
    ]
    for messages in ([encode(message) for message in conversation] for conversation in conversations):
        yield b"".join(messages)
        yield b"".join(map(encode, messages))


class _Crash(logging.Handler):
    """The vat logs the errors that it catches, and here each is a finding."""

    def emit(self, record):
        raise SystemError(self.format(record))


def main():
    import atheris

    with atheris.instrument_imports(include=["bridges"]):
        check(b"")
    logging.getLogger().addHandler(_Crash())
    corpus = Path(tempfile.mkdtemp(prefix="captp-corpus-"))
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup([*sys.argv, f"-artifact_prefix={corpus}/", str(corpus)], check)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
