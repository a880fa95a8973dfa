// capnp-es sends and receives whole messages, and a socket is a stream of bytes. This is the framing between.

import type { Socket } from "node:net";
import { Conn, Message } from "capnp-es";
import { Message as RpcMessage } from "capnp-es/capnp/rpc";

// A message starts with its count of segments less one, then each one's size in words, padded to a word.
// This gives the message's size in bytes, or as much of it as the bytes so far can tell.
function sizeOf(bytes: Buffer): number {
  if (bytes.length < 8) return 8;
  const segments = bytes.readUInt32LE(0) + 1;
  let size = Math.ceil((segments + 1) / 2) * 8;
  if (bytes.length < size) return size;
  for (let segment = 1; segment <= segments; segment++) size += bytes.readUInt32LE(4 * segment) * 8;
  return size;
}

async function* messagesOf(socket: Socket): AsyncGenerator<RpcMessage, never> {
  let chunks: Buffer[] = [];
  let held = 0;
  let needed = 8;
  for await (const chunk of socket) {
    chunks.push(chunk);
    held += chunk.length;
    if (held < needed) continue; // so that a large message is joined once
    let bytes = Buffer.concat(chunks);
    while (bytes.length >= (needed = sizeOf(bytes))) {
      yield new Message(new Uint8Array(bytes.subarray(0, needed)).buffer, false).getRoot(RpcMessage);
      bytes = bytes.subarray(needed);
    }
    [chunks, held] = [[bytes], bytes.length];
  }
  throw new Error("computerd closed the connection");
}

export function connectionOver(socket: Socket): Conn {
  const messages = messagesOf(socket);
  const connection = new Conn({
    sendMessage: (message) => void socket.write(new Uint8Array(message.segment.message.toArrayBuffer())),
    recvMessage: async () => (await messages.next()).value,
    close: () => void socket.destroy(),
  });
  // Left to itself, capnp-es would keep calls waiting for ever.
  connection.onError = (error) => {
    for (const question of connection.questions) {
      question?.struct().catch(() => {}); // nobody awaits a call that was only pipelined on
      question?.reject(error ?? new Error("disconnected"));
    }
  };
  return connection;
}
