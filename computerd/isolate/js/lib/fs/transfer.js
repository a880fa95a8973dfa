// Moving bytes through a descriptor. A position of null means the descriptor's own, which then moves.

const { concat, window } = require("buffer/bytes");
const { O_APPEND } = require("fs/constants");
const { gather, settle } = require("fs/gathering");
const openFiles = require("fs/open-files");

const CHUNK_BYTES = 64 * 1024; // as the store cuts files
const MAX_CALL_BYTES = 16 * CHUNK_BYTES;
// The log keeps a read of whole chunks as references, and the session then keeps those chunks alive.
// So only a large read, or one of many in a row, is rounded up to whole chunks.
const LARGE_READ_BYTES = CHUNK_BYTES / 4;
const MANY_READS = 8;
// Answers that come during a synchronous call wait outside the heap, so only this many may be on their way.
const MAX_READS_AT_ONCE = 16;
const STANDARD_STREAMS = { 1: "stdout", 2: "stderr" };

// The chunks that the last synchronous read fetched. They may be stale after another call or an `await`.
let recent = null;
let readsUnderWay = 0;
const waitingReads = new Map(); // by ticket: what lets each go on
let ticketsGiven = 0;
let ticketsServed = 0;

// Half the limit, to leave room for the other arguments.
const bytesPerCall = () => Math.min(MAX_CALL_BYTES, Math.ceil(host.limits.maxPayloadBytes / 2));

function remember(file, start, bytes) {
  if (recent === null) queueMicrotask(() => (recent = null));
  recent = { file, start, bytes, calls: host.callsMade() };
}

function* inTurn(request) {
  if (readsUnderWay < MAX_READS_AT_ONCE) readsUnderWay++;
  else yield { wait: new Promise((resolve) => waitingReads.set(ticketsGiven++, resolve)) };
  try {
    return yield request;
  } finally {
    if (waitingReads.size === 0) readsUnderWay--;
    else {
      waitingReads.get(ticketsServed)();
      waitingReads.delete(ticketsServed++);
    }
  }
}

// What the file has from `position` on, as far as one call goes. It is empty only at the end.
function* bytesAt(form, file, position, length, inChunks) {
  if (form === "sync" && recent?.file === file && recent.calls === host.callsMade()) {
    const { start, bytes } = recent;
    if (position >= start && position < start + bytes.length)
      return window(bytes, position - start, bytes.length);
  }
  const most = bytesPerCall();
  const unit = inChunks && most >= CHUNK_BYTES ? CHUNK_BYTES : 1;
  const start = position - (position % unit);
  const units = Math.min(Math.ceil((position - start + length) / unit), Math.floor(most / unit));
  const request = ["read", file.path, start, units * unit, file.identity];
  const bytes = form === "sync" ? yield request : yield* inTurn(request);
  if (form === "sync" && unit > 1) remember(file, start, bytes);
  return window(bytes, Math.min(position - start, bytes.length), bytes.length);
}

// Fills `target` as far as the file goes, and returns how far that is.
function* readInto(form, fd, target, position) {
  const file = yield* openFiles.find(fd, "read");
  const start = position ?? file.position;
  // It moves at once, so that reads which overlap in time get bytes that follow each other.
  if (position === null) file.position += target.length;
  file.readsInRow = start === file.readEnd ? file.readsInRow + 1 : 1;
  file.readEnd = start + target.length;
  const inChunks = target.length >= LARGE_READ_BYTES || file.readsInRow > MANY_READS;
  let count = 0;
  try {
    while (count < target.length) {
      const wanted = target.length - count;
      const bytes = yield* bytesAt(form, file, start + count, wanted, inChunks);
      const taken = Math.min(bytes.length, wanted);
      target.set(window(bytes, 0, taken), count);
      count += taken;
      const endsInsideChunk = bytesPerCall() >= CHUNK_BYTES && (start + count) % CHUNK_BYTES !== 0;
      if (taken === 0 || endsInsideChunk) break;
    }
  } finally {
    if (position === null && count < target.length) file.position = Math.min(file.position, start + count);
  }
  return count;
}

function* readRest(form, fd) {
  const pieces = [];
  for (let size = CHUNK_BYTES; ; size = MAX_CALL_BYTES) {
    const piece = new Uint8Array(size);
    const count = yield* readInto(form, fd, piece, null);
    pieces.push(window(piece, 0, count));
    if (count < size) return concat(pieces);
  }
}

function* writeAll(form, fd, bytes, position) {
  if (openFiles.toDescriptor(fd) in STANDARD_STREAMS) {
    require("process")[STANDARD_STREAMS[fd]].write(bytes);
    return;
  }
  const file = yield* openFiles.find(fd, "write");
  const start = file.flags & O_APPEND ? null : (position ?? file.position);
  const movesNow = position === null && start !== null;
  const positionBefore = file.position;
  file.readsInRow = 0;
  let count = 0;
  if (movesNow) file.position += bytes.length;
  try {
    const mayGather = form === "sync" && bytes.length > 0 && (position === null || start !== null);
    if (mayGather && gather(file, start, bytes, positionBefore)) count = bytes.length;
    else yield* settle(file);
    while (count < bytes.length) {
      const piece = window(bytes, count, Math.min(bytes.length, count + bytesPerCall()));
      const end = yield ["write", file.path, piece, start === null ? null : start + count, file.identity];
      count += piece.length;
      if (position === null && !movesNow) file.position = end;
    }
  } finally {
    if (movesNow && count < bytes.length) file.position = Math.min(file.position, start + count);
  }
}

module.exports = { readInto, readRest, writeAll };
