"""Our vat beside real Guile Goblins: the same scripts give the same traces, and references pass between them."""

import asyncio
import random
from contextlib import suppress

import pytest

from bridges.ocapn.locators import Peer, Sturdyref
from bridges.ocapn.netlayers.sockets import UnixNetlayer
from bridges.ocapn.netlayers.websocket import WebSocketNetlayer
from bridges.ocapn.node import Node
from bridges.ocapn.patterns import facet, revocable, sealers
from bridges.ocapn.syrup import Record, Symbol
from bridges.ocapn.vat import Broken, Object, Promise, Ref, Vat, methods
from tests.support import goblins
from tests.support.captp import in_loop

SCRIPTS, STEPS = 10, 25
GET, ADD, COPY, FAIL = map(Symbol, ("get", "add", "copy", "fail"))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    path = tmp_path_factory.mktemp("goblins") / "vat.sock"
    with goblins.running(goblins.LABORATORY, path) as process:
        by_websocket = Sturdyref.parse(process.stdout.readline())
        yield {
            "unix": Sturdyref(Peer("unix", "goblins", {"path": str(path)}), b"laboratory"),
            "websocket": by_websocket,
        }


def fail(*_):
    raise Broken("failed on purpose")


def laboratory(vat):
    """The twin of laboratory.scm."""
    seal, unseal, _ = sealers(vat)

    def counter(become, count):
        def add(digit):
            become(counter(become, 10 * count + digit))  # Its digits record the order of the calls.
            return 10 * count + digit

        return methods({"get": lambda: count, "add": add, "copy": lambda: vat.construct(counter, count), "fail": fail})

    def call(target, *message):
        return target.call(*message) if isinstance(target, Object) else fail()

    def call_and_recover(target, *message):
        with suppress(Broken):
            fail(call(target, *message))
        return Symbol("recovered")

    def revocable_pair(target):
        forwarder, revoke = revocable(target)
        return [forwarder, vat.spawn(lambda *_: revoke.call() or True)]

    def quiet(turns=3):
        return turns == 0 or seal.send(0).on(lambda _: quiet(turns - 1))

    table = {
        "counter": lambda: vat.construct(counter, 0),
        "facet": lambda target, *allowed: facet(target, *(symbol.name for symbol in allowed)),
        "revocable": revocable_pair,
        "promise": lambda: [promise := Promise(vat), promise.resolver()],
        "send": lambda target, *message: target.send(*message),
        "call": call,
        "send-and-fail": lambda target, *message: fail(target.send_only(*message)),
        "call-and-fail": lambda target, *message: fail(call(target, *message)),
        "call-and-recover": call_and_recover,
        "on": lambda target, *m: target.send(*m).on(lambda value: [Symbol("then"), value], lambda _: Symbol("caught")),
        "seal": seal.call,
        "unseal": unseal.call,
        "quiet": quiet,
    }
    return vat.spawn(methods(table))


class Script:
    """Plays seeded steps against a laboratory, and after each records what has become of every call so far."""

    def __init__(self, lab, seed):
        self.lab, self.random = lab, random.Random(seed)
        self.objects, self.revokers, self.promises, self.boxes = [], [], [], []
        self.outcomes, self.trace = [], []

    async def play(self):
        await self.counter()
        for _ in range(STEPS):
            steps = [self.counter, self.facet, self.revocable, self.revoke, self.promise, self.settle, self.seal]
            step = self.random.choice(steps + [self.burst, self.pipeline, self.indirect] * 3)
            await step()
            await self.ask("quiet")
            self.trace.append((step.__name__, list(self.outcomes)))
        for target in self.objects:
            self.watch(target.send(GET))
        await self.ask("quiet")
        return [*self.trace, ("end", self.outcomes)]

    def ask(self, method, *args):
        return self.lab.send(Symbol(method), *args)

    def watch(self, promise):
        at = len(self.outcomes)
        self.outcomes.append("pending")
        promise.listen(lambda ok, value: self.outcomes.__setitem__(at, self.shown(value) if ok else "broken"))
        return promise

    def shown(self, value):
        """A reference is known by its place among the objects, so identity is compared too."""
        if isinstance(value, list):
            return [self.shown(item) for item in value]
        if isinstance(value, Ref):
            return f"object {self.objects.index(value)}" if value in self.objects else "a new object"
        return value

    def object(self):
        return self.random.choice(self.objects)

    def target(self):
        return self.random.choice(self.objects + [promise for promise, _ in self.promises] * 2)

    def message(self):
        add = (ADD, self.random.randint(1, 9))
        return self.random.choice([add, add, add, (GET,), (COPY,), (FAIL,), (Symbol("unknown"),), (ADD,)])

    async def counter(self):
        self.objects.append(await self.ask("counter"))

    async def facet(self):
        self.objects.append(await self.ask("facet", self.object(), *self.random.sample([GET, ADD, COPY, FAIL], 2)))

    async def revocable(self):
        forwarder, revoker = await self.ask("revocable", self.object())
        self.objects.append(forwarder)
        self.revokers.append((forwarder, revoker))

    async def revoke(self):
        if self.revokers:
            forwarder, revoker = self.random.choice(self.revokers)
            for sent in (forwarder.send(ADD, 1), revoker.send(), forwarder.send(ADD, 2)):
                self.watch(sent)

    async def promise(self):
        promise, resolver = await self.ask("promise")
        self.promises.append((self.watch(promise), resolver))

    async def settle(self):
        """Twice, of which the first counts. Only an older promise is followed, so none follows itself."""
        if self.promises:
            at = self.random.randrange(len(self.promises))
            older = [promise for promise, _ in self.promises[:at]]
            _, resolver = self.promises.pop(at)
            for _ in range(2):
                value = self.random.choice([self.object(), self.object(), *older])
                resolver.send_only(Symbol(self.random.choice(["fulfill"] * 3 + ["break"])), value)

    async def seal(self):
        self.boxes.append(await self.ask("seal", self.object()))
        self.watch(self.ask("unseal", self.random.choice([*self.boxes, self.object()])))

    async def burst(self):
        target = self.target()
        for _ in range(3):
            self.watch(target.send(*self.message()))

    async def pipeline(self):
        end = self.target()
        for _ in range(self.random.randint(1, 3)):
            end = self.watch(end.send(*self.random.choice([(COPY,), (COPY,), (COPY,), (FAIL,)])))
        self.watch(end.send(ADD, 7))

    async def indirect(self):
        way = self.random.choice(["send", "call", "send-and-fail", "call-and-fail", "call-and-recover", "on"])
        self.watch(self.ask(way, self.target(), *self.message()))


def client():
    return Node(Vat(), UnixNetlayer(), WebSocketNetlayer(), may_dial=lambda peer: True)


@in_loop
async def test_generated_scripts_leave_the_same_traces(theirs, tmp_path):
    async with Node(Vat(), UnixNetlayer(tmp_path / "ours.sock")) as host, client() as node:
        labs = [await node.enliven(each) for each in (host.register(laboratory(host.vat)), theirs["unix"])]
        kinds = set()
        for seed in range(SCRIPTS):
            ours, goblins_own = await asyncio.gather(*(Script(lab, seed).play() for lab in labs))
            for step, pair in enumerate(zip(ours, goblins_own, strict=True)):
                assert pair[0] == pair[1], f"script {seed}, step {step}"
            kinds |= {outcome if isinstance(outcome, (str, Symbol)) else type(outcome) for outcome in ours[-1][1]}
        assert kinds >= {int, list, "pending", "broken", "a new object", Symbol("caught"), Symbol("recovered")}


@pytest.mark.parametrize("transport", ["unix", "websocket"])
@in_loop
async def test_values_and_references_cross_both_ways(theirs, transport):
    async with client() as node:
        lab, mine = node.enliven(theirs[transport]), node.vat.spawn(str.upper)
        values = [2**200, -1, 1.5, b"\0", "é 🦉", Symbol("s"), None, False, {"b": [mine], "aa": 2}]
        assert await lab.send(Symbol("echo"), *values) == values
        assert await lab.send(Symbol("send"), mine, "called back") == "CALLED BACK"


@pytest.mark.parametrize("role", ["exporter", "receiver", "gifter"])
@in_loop
async def test_goblins_takes_each_role_in_a_handoff(theirs, tmp_path, role):
    def node(name):
        return Node(Vat(), UnixNetlayer(tmp_path / name), may_dial=lambda peer: True)

    async with node("a") as a, node("b") as b:
        lab = await a.enliven(theirs["unix"])
        if role == "exporter":
            adder = b.register(b.vat.spawn(lambda counter: counter.on(lambda far: far.send(ADD, 4))))
            assert await a.enliven(adder).send(await lab.send(Symbol("counter"))) == 4
        elif role == "receiver":
            upper = await a.enliven(b.register(b.vat.spawn(str.upper)))
            assert await lab.send(Symbol("send"), upper, "direct") == "DIRECT"
        else:
            upper = await lab.send(Symbol("enliven"), b.register(b.vat.spawn(str.upper)))
            assert (upper.session.peer, await upper.send("direct")) == (b.location(), "DIRECT")
        assert len(b.sessions) == 2  # Each has its own session with b, so nothing was merely forwarded.


@in_loop
async def test_the_deliberate_differences(theirs):
    async with client() as node:
        ours, goblins_own = laboratory(node.vat), node.enliven(theirs["unix"])
        reasons = []
        for lab in (ours, goblins_own):
            with pytest.raises(Broken) as caught:
                await lab.send(Symbol("counter")).send(FAIL)
            reasons.append(caught.value.reason)
        assert reasons == ["failed on purpose", Record(Symbol("exn:fail:mystery"), ())]

        async def misuse_facet(lab):
            return await lab.send(Symbol("facet"), await lab.send(Symbol("counter")), GET).send("no symbol")

        assert await misuse_facet(goblins_own) == "Requires symbol-based method dispatch"
        with pytest.raises(Broken):
            await misuse_facet(ours)

        assert await goblins_own.send(Symbol("counter")).send(ADD, 8).send(GET) == 8
        with pytest.raises(Broken, match="takes no messages"):
            await ours.send(Symbol("counter")).send(ADD, 8).send(GET)
