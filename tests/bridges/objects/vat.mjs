// An Endo vat on loopback. Node reads this from `--eval` in Endo's folder, where the imports resolve.
// It prints the locations of its TCP and WebSocket netlayers, and serves the object `laboratory` at both.
import "@endo/init";
import { E } from "@endo/eventual-send";
import { Far } from "@endo/marshal";
import { makeClient, swissnumFromBytes } from "@endo/ocapn";
import { makeTcpNetLayer } from "@endo/ocapn/netlayer/tcp-testing";
import { makeWebSocketNetLayer } from "@endo/ocapn/netlayer/ws";

const quiet = () => {};
const client = makeClient({ logger: { log: quiet, info: quiet, error: quiet } });
const typeOf = (value) => (value === null ? "null" : typeof value);

const laboratory = Far("laboratory", {
  echo: (...values) => harden(values),
  types: (...values) => harden(values.map(typeOf)),
  sample: () => harden({ nothing: null, b: [undefined, 1n, 1.5], aa: { é: true } }),
  fail() {
    throw Error("failed on purpose");
  },
  async describe(designator, url, swiss) {
    const location = { type: "ocapn-peer", transport: "websocket", designator, hints: { url } };
    const reference = client.makeSturdyRef(location, swissnumFromBytes(Uint8Array.from(swiss, Number)));
    return E(client.enlivenSturdyRef(reference)).describe();
  },
});
client.registerSturdyRef("laboratory", laboratory);

const netlayers = [makeTcpNetLayer, makeWebSocketNetLayer].map((make) =>
  client.registerNetlayer((handlers, logger) => make({ handlers, logger })),
);
console.log(JSON.stringify((await Promise.all(netlayers)).map(({ location }) => location)));
