// Judges every vector with ajv, and exits with 1 if a verdict is not the expected one.
import { readdirSync, readFileSync } from "node:fs";
import Ajv from "ajv/dist/2020.js";

const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
const ajv = new Ajv({ strict: true });
let judged = 0;

for (const file of readdirSync(new URL("vectors", import.meta.url))) {
  const validate = ajv.compile(JSON.parse(read(file.replace(".jsonl", ".schema.json"))));
  for (const line of read(`vectors/${file}`).trim().split("\n")) {
    const { about, valid, record } = JSON.parse(line);
    judged += 1;
    if (validate(record) !== valid) {
      console.error(`${file}: "${about}" should be ${valid ? "valid" : "invalid"}: ${ajv.errorsText(validate.errors)}`);
      process.exitCode = 1;
    }
  }
}
console.log(`ajv judged ${judged} vectors`);
