// A Fedify server on loopback, with the actors `friend` and `stranger`. It obeys one JSON command a line.
import { generateKeyPairSync, randomUUID, subtle } from "node:crypto";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";

const F = await import(`${process.argv[2]}/node_modules/@fedify/fedify/esm/mod.js`);
const federation = F.createFederation({ kv: new F.MemoryKvStore(), allowPrivateAddress: true });
const received = [];
let failures = 0;

const algorithm = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };
const keys = {};
for (const name of ["friend", "stranger"]) {
  const pair = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const convert = (key, use) => subtle.importKey("jwk", key.export({ format: "jwk" }), algorithm, true, [use]);
  keys[name] = { publicKey: await convert(pair.publicKey, "verify"), privateKey: await convert(pair.privateKey, "sign") };
}

federation
  .setActorDispatcher("/users/{identifier}", async (context, name) => {
    const [pair] = await context.getActorKeyPairs(name);
    const inbox = context.getInboxUri(name);
    return new F.Person({ id: context.getActorUri(name), preferredUsername: name, inbox, publicKey: pair.cryptographicKey });
  })
  .setKeyPairsDispatcher((_, name) => [keys[name]]);

// Fedify calls this only once it has verified the signature, and that the key is the actor's.
federation.setInboxListeners("/users/{identifier}/inbox").on(F.Activity, async (context, activity) => {
  const object = await activity.getObject(context);
  const choices = object instanceof F.Question ? object.getExclusiveOptions() : [];
  const names = [];
  for await (const choice of choices) names.push(choice.name);
  const { id, content, replyTargetId: answers, toIds: to } = object;
  const [type, kind] = [activity, object].map((each) => each.constructor.name);
  received.push({ for: context.recipient, type, kind, id, content, answers, to, choices: names });
});

const server = createServer(async (request, response) => {
  const { method, headers, url } = request;
  const body = method === "POST" ? await buffer(request) : undefined;
  if (body && failures-- > 0) return response.writeHead(503).end();
  const answer = await federation.fetch(new Request(origin + url, { method, headers, body }), {});
  response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
});
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const origin = `http://127.0.0.1:${server.address().port}`;
const context = federation.createContext(new URL(origin));

const fresh = () => new URL(`/things/${randomUUID()}`, origin);
const follows = {};

async function send(name, to, activity) {
  await context.sendActivity({ identifier: name }, await context.lookupObject(to), activity, { immediate: true });
}

const commands = {
  received: () => received,
  fail: ({ times }) => (failures = times),
  async look({ id }) {
    const actor = await context.lookupObject(id);
    const facts = {};
    for await (const each of actor.getAttachments()) facts[each.name] = each.value;
    const posts = [];
    for await (const each of context.traverseCollection(await actor.getOutbox(context))) posts.push(each.objectId);
    return { kind: actor.constructor.name, name: actor.preferredUsername, facts, posts };
  },
  async read({ name, id }) {
    return (await (await context.getDocumentLoader({ identifier: name }))(id)).document;
  },
  follow({ name, to }) {
    follows[name] = new F.Follow({ id: fresh(), actor: context.getActorUri(name), object: new URL(to) });
    return send(name, to, follows[name]);
  },
  repeat: ({ name, to }) => send(name, to, follows[name]),
  undo: ({ name, to }) => send(name, to, new F.Undo({ id: fresh(), actor: follows[name].actorId, object: follows[name] })),
  async write({ name, to, claiming, content, choice, choices, answers, open }) {
    const actor = context.getActorUri(claiming ?? name);
    const tos = open ? [F.PUBLIC_COLLECTION, new URL(to)] : [new URL(to)];
    const fields = { id: fresh(), attribution: actor, tos, content, name: choice, replyTarget: answers && new URL(answers) };
    const exclusiveOptions = choices?.map((name) => new F.Note({ name }));
    const object = choices ? new F.Question({ ...fields, exclusiveOptions }) : new F.Note(fields);
    await send(name, to, new F.Create({ id: fresh(), actor, tos, object }));
    return object.id;
  },
};

console.log(JSON.stringify(origin));
for await (const line of createInterface({ input: process.stdin })) {
  const { command, ...options } = JSON.parse(line);
  try {
    console.log(JSON.stringify({ result: (await commands[command](options)) ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
process.exit();
