// Runs rhea for rhea_client.py. Each line of input is a command in JSON, and gets a line in answer.

import assert from "node:assert";
import { on, once } from "node:events";
import { createInterface } from "node:readline";
import rhea from "rhea";

const DATA_SECTION = 0x75;
const { types } = rhea;

/** @type {Record<string, (value: number) => unknown>} */
const WRAPPERS = {
  bool: types.wrap_boolean,
  int8: types.wrap_byte,
  int16: types.wrap_short,
  int32: types.wrap_int,
  int64: types.wrap_long,
  uint8: types.wrap_ubyte,
  uint16: types.wrap_ushort,
  uint32: types.wrap_uint,
  uint64: types.wrap_ulong,
  float: types.wrap_float,
  double: types.wrap_double,
};

const connection = rhea.connect({ host: "127.0.0.1", port: Number(process.argv[2]), reconnect: false });
connection.on("disconnected", (context) => assert.fail(`disconnected: ${context.error}`));

/** @type {Map<string, {receiver: rhea.Receiver, messages: AsyncIterator<rhea.EventContext[]>}>} */
const listeners = new Map();

/** @param {string} address */
function listener(address) {
  return listeners.get(address) ?? assert.fail(`nothing listens to ${address}`);
}

/** @param {any} id */
function wrapId(id) {
  if (id?.binary) return types.wrap_binary(Buffer.from(id.binary, "hex"));
  return id?.uuid ? Buffer.from(id.uuid, "hex") : id;
}

/** @param {unknown} value */
function plain(value) {
  return Buffer.isBuffer(value) ? { binary: value.toString("hex") } : value;
}

/**
 * @param {Record<string, any> | undefined} object
 * @param {(value: any) => unknown} change
 */
function mapValues(object, change) {
  return Object.fromEntries(Object.entries(object ?? {}).map(([name, value]) => [name, change(value)]));
}

/** @type {Record<string, (...parameters: any[]) => Promise<unknown>>} */
const commands = {
  async send(address, fields) {
    const sender = connection.open_sender({ target: { address }, snd_settle_mode: fields.durable ? 0 : 1 });
    sender.on("rejected", (context) => assert.fail(`rejected: ${context.delivery.remote_state.error.description}`));
    await once(sender, "sendable");
    const { body } = fields;
    sender.send({
      ...fields,
      body: typeof body === "string" ? body : rhea.message.data_section(Buffer.from(body.binary, "hex")),
      message_id: wrapId(fields.message_id),
      correlation_id: wrapId(fields.correlation_id),
      application_properties: mapValues(fields.application_properties, ([text, type]) =>
        type === "string" ? text : WRAPPERS[type](JSON.parse(text)),
      ),
    });
    if (fields.durable) await once(sender, "accepted");
    sender.close();
    await once(sender, "sender_close");
  },

  async listen(source) {
    const receiver = connection.open_receiver({ source });
    const messages = on(receiver, "message");
    await once(receiver, "receiver_open");
    listeners.set(receiver.source.address, { receiver, messages });
    return receiver.source.address;
  },

  async receive(address) {
    const [{ message }] = (await listener(address).messages.next()).value;
    const { body } = message;
    return {
      ...mapValues(message, plain),
      body: body.typecode === DATA_SECTION ? plain(body.content) : body,
      application_properties: mapValues(message.application_properties, (value) => [String(value), typeof value]),
    };
  },

  async leave(address) {
    const { receiver } = listener(address);
    receiver.close();
    await once(receiver, "receiver_close");
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...parameters] = JSON.parse(line);
  console.log(JSON.stringify((await commands[name](...parameters)) ?? null));
}
