// Runs MODEL on the JSON inputs on standard input, with WebAssembly, and prints the outputs.
import { readFileSync } from "node:fs";
import * as ort from "onnxruntime-web";

ort.env.wasm.numThreads = 1;
const model = readFileSync(process.argv[2]);
const session = await ort.InferenceSession.create(model, { executionProviders: ["wasm"] });
const feeds = {};
for (const { name, dtype, values, shape } of JSON.parse(readFileSync(0, "utf8"))) {
  feeds[name] = new ort.Tensor(dtype, values, shape);
}
const outputs = await session.run(feeds);
console.log(JSON.stringify(session.outputNames.map((name) => Array.from(outputs[name].data, Number))));
