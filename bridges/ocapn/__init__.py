"""OCapN in the dialect of Goblins 0.18. It imports nothing from the rest of the Zoo but `zoolib.unix`.

The wire: `syrup`, `framing`, `locators`, `handshake`, `certificates`.
The vat: `turns`, `refs`, `vat`, `patterns`.
CapTP, with no I/O: `captp`, `operations`, `descriptors`, `tables`, `handoff`, all within `limits`.
The I/O: `stream` carries one session, `node` many, and `netlayers` make their connections.

Goblins' API is spelled here as follows:

    spawn, bcom, ^cell     `vat.spawn(callable)`; `vat.construct(constructor)`, which passes `become`; `Cell`
    $, <-, <-np            `object.call`, `ref.send`, `ref.send_only`
    on, on-sever           `promise.on(fulfilled, broken)` or `await promise`; `ref.on_sever`
    spawn-fibrous-vow      `vat.adopt(awaitable)`, or a behaviour that returns one
    facet, swappable       `facet` and `revocable` in `patterns`, beside `sealers`, `NonceRegistry` and `Tethered`
    spawn-mycapn           `Node`; `node.enlivener(only)` is the authority to dial, as an object

A turn that raises sends nothing, settles nothing, starts no I/O, and leaves cells and behaviours as they were. Other
Python state is not restored, and nor is anything that an awaitable does after its turn.
`tests/bridges/ocapn/test_netlayers.py` is the contract of a netlayer.

These differences from Goblins are deliberate. What Goblins does is in brackets.

- A promise breaks with the reason of `Broken`, or with `['failed "internal error"]` for any other exception
  (`<exn:fail:mystery>` for all).
- A message to a promise whose value is plain data breaks (answers with that value).
- A facet that gets no method symbol breaks (answers with a string).
- A call that is in flight when the link is lost breaks (stays pending).
- A promise stays fulfilled if its object's link is lost, and calls to the object break (the promise breaks).
- A malformed message aborts the session (is dropped in silence).
- An unknown record in arguments arrives as a `Record` (the call is dropped).
- `desc:answer` in arguments is that promise, though we never send it there (is inert data).
- A listen that wants partial results hears only the final value (hears of each step).
- A node dials, for a sturdyref or a handoff, only where `may_dial` allows, and by default nowhere (anywhere).
- A peer that dialled us is believed about who it is on `tcp-testing-only` alone. Elsewhere we dial it ourselves, so
  crossed hellos leave two sessions (is always believed).
- A reference between two peers that claim one location is forwarded (is handed off, which fails).
- Objects are not persisted. Prime stores grants, and derives their swiss numbers (snapshots).
"""
