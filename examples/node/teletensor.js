// A client of TensorService that can be copied into another program. docs/wire.md explains the traps that it avoids.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const CHUNK_BYTES = 2 ** 20;
const ARRAYS = {
  FLOAT32: Float32Array, FLOAT64: Float64Array,
  INT8: Int8Array, INT16: Int16Array, INT32: Int32Array, INT64: BigInt64Array,
  UINT8: Uint8Array, UINT16: Uint16Array, UINT32: Uint32Array, UINT64: BigUint64Array,
};

const definition = protoLoader.loadSync("teletensor_protocol/v1/service.proto", {
  includeDirs: [fileURLToPath(new URL("../../protos", import.meta.url))],
  keepCase: true, // Or fields that are spelt as in the manual would be dropped without a word.
  longs: String, // A Number is exact only up to 2^53.
  enums: String,
  arrays: true, // A scalar's shape is [], and not missing.
});
const { TensorService } = grpc.loadPackageDefinition(definition).teletensor.v1;

/** A Scalar message. JavaScript has one kind of Number, so one that is whole goes as an integer. */
export function scalar(value) {
  if (value === null) return {};
  if (Array.isArray(value) && value.every(Number.isSafeInteger)) return { int_list: { values: value } };
  switch (typeof value) {
    case "boolean":
      return { bool_value: value };
    case "string":
      return { string_value: value };
    case "number":
      return Number.isSafeInteger(value) && !Object.is(value, -0) ? { int_value: value } : { float_value: value };
    case "bigint":
      if (BigInt.asIntN(64, value) === value) return { int_value: String(value) };
      if (BigInt.asUintN(64, value) === value) return { uint_value: String(value) };
  }
  throw new TypeError(`${value} is not null, a boolean, a string, a number of 64 bits or an array of integers`);
}

/** Each method throws gRPC's error; `error.metadata.get("teletensor-reason")` has the reason to match. */
export class Teletensor {
  #stub;
  #metadata = new grpc.Metadata();

  /** `ca` is the PEM file of the authorities to trust, and turns TLS on. */
  constructor(address, { token, ca } = {}) {
    const credentials = ca ? grpc.credentials.createSsl(readFileSync(ca)) : grpc.credentials.createInsecure();
    this.#stub = new TensorService(address, credentials);
    if (token) this.#metadata.set("authorization", `Bearer ${token}`);
  }

  /** Any call that has one request and one reply. */
  call(method, request) {
    return promisify(this.#stub[method]).call(this.#stub, request, this.#metadata);
  }

  /** Bind `name` to the values of a typed array, of any size. */
  async put(name, shape, values) {
    const data_type = Object.keys(ARRAYS).find((type) => values instanceof ARRAYS[type]);
    if (!data_type) throw new TypeError("the values must be a typed array, such as a Float32Array");
    const bytes = Buffer.from(values.buffer, values.byteOffset, values.byteLength);
    await new Promise((resolve, reject) => {
      const upload = this.#stub.Upload(this.#metadata, (error) => (error ? reject(error) : resolve()));
      upload.write({ header: { name, shape, data_type } });
      for (let at = 0; at < bytes.length; at += CHUNK_BYTES) {
        upload.write({ chunk: bytes.subarray(at, at + CHUNK_BYTES) });
      }
      upload.end();
    });
  }

  /** The shape and the values of a named tensor, of any size. */
  async get(name) {
    let shape, values, at = 0;
    for await (const { header, chunk } of this.#stub.Download({ name }, this.#metadata)) {
      if (header) {
        const Values = ARRAYS[header.data_type];
        if (!Values) throw new TypeError(`no typed array holds ${header.data_type}; convert it with the op astype`);
        shape = header.shape.map(Number);
        values = new Values(Number(header.size_bytes) / Values.BYTES_PER_ELEMENT);
      } else {
        // A chunk may split an element, and lies anywhere in a larger buffer, so it is copied as bytes.
        new Uint8Array(values.buffer).set(chunk, at);
        at += chunk.length;
      }
    }
    return { shape, values };
  }

  /** Run an op on names and numbers, and bind its results to the names in `outputs`. */
  async execute(op, inputs, outputs, attrs = {}) {
    await this.call("Execute", {
      op,
      inputs: inputs.map((input) => (typeof input === "string" ? { name: input } : { scalar: scalar(input) })),
      attrs: Object.fromEntries(Object.entries(attrs).map(([name, value]) => [name, scalar(value)])),
      outputs,
    });
  }

  close() {
    this.#stub.close();
  }
}
