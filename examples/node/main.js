// Computes on a server from Node. In this folder: npm install && node main.js

import { Teletensor } from "./teletensor.js";

const { TELETENSOR_ADDRESS, TELETENSOR_TOKEN, TELETENSOR_CA } = process.env;
const server = new Teletensor(TELETENSOR_ADDRESS || "localhost:50051", { token: TELETENSOR_TOKEN, ca: TELETENSOR_CA });

await server.put("node/a", [2, 2], Float32Array.of(1, 2, 3, 4));
await server.execute("matmul", ["node/a", "node/a"], ["node/b"]);
await server.execute("sum", ["node/b"], ["node/b"], { axis: 0 });
const { shape, values } = await server.get("node/b");
console.log(shape, [...values]); // [ 2 ] [ 22, 32 ]

for (const name of ["node/a", "node/b"]) await server.call("DeleteTensor", { name });
server.close();
