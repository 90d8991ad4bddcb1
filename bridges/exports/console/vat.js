// Loads the Goblins vat of vat.scm, and gives it what it asks of a browser: sockets, cryptography and byte arrays.

const ED25519 = { name: "Ed25519" };
const { subtle } = crypto;

const host = {
  crypto: {
    digest: async (algorithm, data) => new Uint8Array(await subtle.digest(algorithm, data)),
    randomValues: (length) => crypto.getRandomValues(new Uint8Array(length)),
    generateEd25519KeyPair: () => subtle.generateKey(ED25519, false, ["sign", "verify"]),
    keyPairPrivateKey: (pair) => pair.privateKey,
    keyPairPublicKey: (pair) => pair.publicKey,
    exportKey: async (key) => new Uint8Array(await subtle.exportKey("raw", key)),
    importPublicKey: (raw) => subtle.importKey("raw", raw, ED25519, true, ["verify"]),
    signEd25519: async (data, key) => new Uint8Array(await subtle.sign(ED25519, key, data)),
    verifyEd25519: (signature, data, key) => subtle.verify(ED25519, key, signature, data),
  },
  uint8Array: {
    new: (length) => new Uint8Array(length),
    fromArrayBuffer: (buffer) => new Uint8Array(buffer),
    length: (array) => array.length,
    ref: (array, at) => array[at],
    set: (array, at, value) => { array[at] = value; },
  },
  webSocket: {
    new: (url) => Object.assign(new WebSocket(url), { binaryType: "arraybuffer" }),
    close: (socket) => socket.close(),
    send: (socket, data) => socket.send(data),
    setOnOpen: (socket, then) => { socket.onopen = () => then(); },
    setOnError: (socket, then) => { socket.onerror = () => then(); },
    setOnMessage: (socket, then) => { socket.onmessage = (event) => then(event.data); },
    setOnClose: (socket, then) => { socket.onclose = (event) => then(event.code, event.reason); },
  },
};

export class Refusal extends Error {
  constructor(kind, why) {
    super(why || "The Zoo cannot be reached at this sturdyref.");
    this.kind = kind;
  }
}

// Resolves to `call(method, arguments, onPart)`, which sends to the object that the sturdyref names.
export async function enliven(sturdyref, onSevered) {
  const waiting = new Map();
  let count = 0;

  function tell(id, kind, text) {
    if (kind === "severed") {  // Goblins leaves the calls in flight pending.
      for (const each of waiting.keys()) tell(each, "failed", "The link to the Zoo was lost.");
      return queueMicrotask(onSevered);
    }
    const call = waiting.get(id);
    if (kind === "part") return call?.onPart(JSON.parse(text));
    waiting.delete(id);
    kind === "ok" ? call?.resolve(JSON.parse(text)) : call?.reject(new Refusal(kind, text));
  }

  const [send] = await Scheme.load_main("vat.wasm", { reflect_wasm_dir: ".", user_imports: { ...host, page: { tell } } });
  const ask = (method, text, onPart) => new Promise((resolve, reject) => {
    const id = ++count;
    waiting.set(id, { resolve, reject, onPart });
    send.call_async(BigInt(id), method, text).catch(() => tell(id, "failed", "That is no sturdyref."));
  });
  await ask("", sturdyref);
  return (method, args = {}, onPart = () => {}) => ask(method, JSON.stringify(args), onPart);
}
