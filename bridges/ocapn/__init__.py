"""OCapN in the dialect of Goblins 0.18. It imports nothing from the rest of the Zoo but `bus.unix`.

Without I/O: `syrup`, `framing`, `turns`, `vat`, `patterns`, `locators`, `handshake`, `tables`, `captp`, `handoff`.
With it: `stream` carries one session, `node` many, and `netlayers` make their connections.
"""
