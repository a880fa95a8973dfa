// Gathers a long run of small `writeSync`s into a few large writes, since each would otherwise be a call.
//
// The gathered writes are made before any other call and before the next `await` resumes, so no read can miss them.
// If one fails, its `writeSync` has already returned. The descriptor's next write, sync or close then throws the
// error. If none of those comes, the error fails the cell.
//
// The daemon is told of each piece at once, which needs no answer. It makes the writes if the isolate is killed.

const { concat } = require("buffer/bytes");
const { atEnd, beforeNextCall } = require("core/calls");
const { fail } = require("fs/forms");

const RUN_LENGTH = 32;
const MAX_GATHERED_BYTES = 256 * 1024;

const gathered = new Map(); // by the file's id: { index, file, start, positionBefore, pieces, size }
const failures = new Map(); // by descriptor's file: the error that nobody has been told of
let gatheredBytes = 0;
let endOfTurnFlushes = false;
let endChecks = false;
let run = 0;
let callsInRun = 0; // what `host.callsMade` gives while the run is unbroken

function flush() {
  const writes = [...gathered.values()];
  gathered.clear();
  gatheredBytes = 0;
  for (const { file, start, positionBefore, pieces, size } of writes) {
    try {
      const end = host.callSync("fs.write", [file.path, concat(pieces, size), start, file.identity]);
      if (start === null) file.position = end;
    } catch (error) {
      failures.set(file, error);
      file.position = positionBefore;
    }
  }
  callsInRun += writes.length;
}

// For an operation that may answer without a call, such as a read from the last chunk.
const flushFile = (file) => gathered.has(file.identity[0]) && flush();

function takeFailure(file) {
  const error = failures.get(file);
  failures.delete(file);
  return require("fs/failures").explain(error, ["write"]);
}

// Makes the file's gathered writes, and throws if any has failed.
function* settle(file) {
  flushFile(file);
  if (!failures.has(file)) return;
  run = 0;
  yield* fail(takeFailure(file));
}

function checkAtEnd() {
  endChecks = false;
  flush();
  const [file] = failures.keys();
  if (file === undefined) return;
  const error = takeFailure(file);
  const { message, stack } = error;
  error.message = `${message}. The last writeSync calls on '${file.path}' had returned, but were not stored`;
  error.stack = stack.replace(message, () => error.message);
  throw error;
}

function flushAtEndOfTurn() {
  run = 0;
  endOfTurnFlushes = false;
  flush();
}

// Returns false if the caller must write the bytes itself. They go at `start`, or at the end if that is null.
function gather(file, start, bytes, positionBefore) {
  const most = Math.min(MAX_GATHERED_BYTES, host.limits.maxPayloadBytes / 4);
  if (callsInRun !== host.callsMade()) run = 0;
  if (++run <= RUN_LENGTH || bytes.length > most / 4) {
    callsInRun = host.callsMade() + 1;
    return false;
  }
  if (!endOfTurnFlushes) queueMicrotask(flushAtEndOfTurn);
  endOfTurnFlushes = true;
  if (!endChecks) atEnd(checkAtEnd);
  endChecks = true;
  const [id] = file.identity;
  const last = gathered.get(id);
  const follows = last?.file === file && (start === null || last.start + last.size === start);
  if (gatheredBytes >= most || (last && !follows)) flush();
  if (failures.has(file)) return false;
  const piece = new Uint8Array(bytes);
  let write = gathered.get(id);
  if (write) host.notePiece(write.index, piece);
  else {
    gathered.set(id, (write = { index: gathered.size, file, start, positionBefore, pieces: [], size: 0 }));
    beforeNextCall(flush);
    host.notePiece(write.index, piece, [file.path, start, file.identity]);
  }
  write.pieces.push(piece);
  write.size += bytes.length;
  gatheredBytes += bytes.length;
  return true;
}

module.exports = { flushFile, gather, settle };
