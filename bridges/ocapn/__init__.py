"""OCapN in the dialect of Goblins 0.18. It imports nothing from the rest of the Zoo but `zoolib.unix`.

The wire: `syrup`, `framing`, `locators`, `handshake`, `certificates`.
The vat: `turns`, `refs`, `vat`, `patterns`.
CapTP, with no I/O: `captp`, `operations`, `descriptors`, `tables`, `handoff`, all within `limits`.
The I/O: `stream` carries one session, `node` many, and `netlayers` make their connections.
"""
