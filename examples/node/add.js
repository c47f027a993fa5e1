// Prepares and executes an ADD, with a client generated from protos/ alone.
//
// npm install && node add.js 127.0.0.1:50051

import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const definition = protoLoader.loadSync(["nnhal/v1_0/host.proto", "nnhal/v1_2/device.proto"], {
  includeDirs: [fileURLToPath(new URL("../../protos", import.meta.url))],
  enums: String,
  defaults: true, // A status of NONE is not on the wire.
  oneofs: true,
});
const { v1_0, v1_2 } = grpc.loadPackageDefinition(definition).nnhal;

const tensor = (lifetime, numberOfConsumers) => ({
  type: "TENSOR_FLOAT32",
  dimensions: [4],
  numberOfConsumers,
  lifetime,
});
const model = {
  operands: [
    tensor("MODEL_INPUT", 1),
    tensor("MODEL_INPUT", 1),
    { type: "INT32", numberOfConsumers: 1, lifetime: "CONSTANT_COPY", location: { length: 4 } },
    tensor("MODEL_OUTPUT", 0),
  ],
  operations: [{ type: "ADD", inputs: [0, 1, 2], outputs: [3] }],
  inputIndexes: [0, 1],
  outputIndexes: [3],
  operandValues: Buffer.alloc(4), // Operand 2: no fused activation.
};

function pool(values) {
  const data = Buffer.alloc(4 * values.length);
  values.forEach((value, index) => data.writeFloatLE(value, 4 * index));
  return { data };
}

const floats = (data) => Array.from({ length: data.length / 4 }, (_, i) => data.readFloatLE(4 * i));
const argument = (poolIndex) => ({ location: { poolIndex, length: 16 } });

// A HAL failure is a reply, not a gRPC error.
function checked(reply) {
  if (reply.status !== "NONE") throw new Error(`${reply.status}: ${reply.message}`);
  return reply;
}

async function add(target, x, y) {
  const credentials = grpc.credentials.createInsecure();
  const host = new v1_0.IHost(target, credentials);
  const sameChannel = { channelOverride: host.getChannel() };
  const device = new v1_2.IDevice(target, credentials, sameChannel);
  const prepared = new v1_2.IPreparedModel(target, credentials, sameChannel);

  // What is made in a session is freed when the session ends, even if this process is killed.
  const session = host.openSession({});
  session.on("error", () => {}); // Cancelling it is reported as an error.
  try {
    const metadata = new grpc.Metadata();
    metadata.set("nnhal-session", checked((await once(session, "data"))[0]).sessionId);

    // A callback is a stream with a launch and a notification, in either order.
    const events = {};
    const call = device.prepareModel_1_2({ model, preference: "FAST_SINGLE_ANSWER" }, metadata);
    for await (const message of call) events[message.event] = checked(message[message.event]);

    const execute = promisify(prepared.executeSynchronously).bind(prepared);
    const request = {
      inputs: [argument(0), argument(1)],
      outputs: [argument(2)],
      pools: [pool(x), pool(y), { size: 16 }],
    };
    const result = await execute({ preparedModelId: events.notify.preparedModelId, request }, metadata);
    return floats(checked(result).pools[0].data);
  } finally {
    session.cancel();
    host.close();
  }
}

try {
  const sum = await add(process.argv[2] ?? "127.0.0.1:50051", [1, 2, 3, 4], [10, 20, 30, 40]);
  console.log(sum.join(" "));
} catch (error) {
  console.error(`add.js: ${error.message}`);
  process.exitCode = 1;
}
