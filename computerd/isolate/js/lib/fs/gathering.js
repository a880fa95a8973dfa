// A loop of small `writeSync`s would pay for a call each time. So once a run of them is long, they are gathered
// into large writes. Those are made before any other call, and before the turn ends, so nothing can miss them.

const { concat } = require("buffer/bytes");
const { beforeNextCall } = require("core/calls");

const RUN_LENGTH = 32;
const MAX_GATHERED_BYTES = 256 * 1024;

const gathered = new Map(); // by the file's id: { file, start, pieces, size }
let gatheredBytes = 0;
let endOfTurnFlushes = false;
let run = 0;
let callsInRun = 0; // what `host.callsMade` gives while the run is unbroken

function flush() {
  const writes = [...gathered.values()];
  gathered.clear();
  gatheredBytes = 0;
  const failures = [];
  for (const { file, start, pieces, size } of writes) {
    try {
      const end = host.callSync("fs.write", [file.path, concat(pieces, size), start, file.identity]);
      if (start === null) file.position = end;
    } catch (error) {
      failures.push(require("fs/failures").explain(error, ["write"]));
    }
  }
  callsInRun = failures.length > 0 ? -1 : callsInRun + writes.length;
  if (failures.length > 0) throw failures[0];
}

function flushAtEndOfTurn() {
  run = 0;
  endOfTurnFlushes = false;
  flush();
}

// Whether it has taken the bytes, which go at `start`, or with null at the end. If not, the caller writes them.
function gather(file, start, bytes) {
  const most = Math.min(MAX_GATHERED_BYTES, host.limits.maxPayloadBytes / 4);
  if (callsInRun !== host.callsMade()) run = 0;
  if (++run <= RUN_LENGTH || bytes.length > most / 4) {
    callsInRun = host.callsMade() + 1;
    return false;
  }
  if (!endOfTurnFlushes) queueMicrotask(flushAtEndOfTurn);
  endOfTurnFlushes = true;
  const [id] = file.identity;
  const last = gathered.get(id);
  const follows = last?.file === file && (start === null || last.start + last.size === start);
  if (gatheredBytes >= most || (last && !follows)) flush();
  if (!gathered.has(id)) {
    gathered.set(id, { file, start, pieces: [], size: 0 });
    beforeNextCall(flush);
  }
  const write = gathered.get(id);
  write.pieces.push(new Uint8Array(bytes));
  write.size += bytes.length;
  gatheredBytes += bytes.length;
  return true;
}

// For what looks at a file without a call.
const flushFile = (file) => gathered.has(file.identity[0]) && flush();

module.exports = { flushFile, gather };
