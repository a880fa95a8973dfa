// The table of descriptors. It lives in the heap, so it outlasts a restart. The daemon knows only files.

const { checkInteger } = require("checks");
const { O_WRONLY, O_RDWR } = require("fs/constants");
const { fail } = require("fs/forms");

const MAX_DESCRIPTOR = 0x7fffffff;
const MAX_SPARED = 100; // so that descriptors which were never closed do not slow every removal

// Descriptor -> { path, identity, flags, position, readEnd, readsInRow, isRemoved }. No number is given twice.
const table = new Map();
let lastDescriptor = 2;
let lastDuplicate = MAX_DESCRIPTOR;

function add(path, identity, flags) {
  table.set(++lastDescriptor, { path, identity, flags, position: 0, readEnd: 0, readsInRow: 0, isRemoved: false });
  return lastDescriptor;
}

// A second descriptor of the same open file, as a child process gets. The user's numbers stay as they would be.
function duplicate(fd) {
  if (!table.has(fd)) throw require("fs/failures").systemError("EBADF", "bad file descriptor", "spawn");
  table.set(--lastDuplicate, table.get(fd));
  return lastDuplicate;
}

const toDescriptor = (fd) => checkInteger(fd, "fd", 0, MAX_DESCRIPTOR);

function* find(fd, syscall) {
  const file = table.get(toDescriptor(fd));
  if (fd <= 2) {
    const advice = "there is no standard input, and standard output and error can only be written to";
    throw require("errors").unsupported(`${syscall} on descriptor ${fd}`, advice);
  }
  const isDenied =
    (syscall === "read" && file?.flags & O_WRONLY) || (syscall === "write" && !isWritable(file));
  if (!file || isDenied) yield* fail(require("fs/failures").systemError("EBADF", "bad file descriptor", syscall));
  if (syscall !== "write") require("fs/gathering").flushFile(file);
  return file;
}

const isWritable = (file) => Boolean(file?.flags & (O_WRONLY | O_RDWR));
const isSame = (one, other) => one.identity.every((part, index) => part === other.identity[index]);
const isOpen = (file) => table.values().some((other) => isSame(file, other));

function* discardIfClosed(file) {
  if (file.isRemoved && !isOpen(file)) yield ["closeRemoved", file.path, file.identity];
}

function* close(fd) {
  if (toDescriptor(fd) <= 2) return;
  const file = yield* find(fd, "close");
  table.delete(fd);
  try {
    yield* require("fs/gathering").settle(file);
  } finally {
    yield* discardIfClosed(file);
  }
}

// Makes a call that may remove files, and tells the daemon which files are open. If it removes one of those, it
// keeps the content until the cell ends, and answers with that file's index.
function* sparingOpenFiles(request) {
  const files = [...table.values()].slice(-MAX_SPARED);
  if (files.length === 0) return void (yield request);
  for (const index of yield [...request, files.map((file) => file.identity)]) {
    files[index].isRemoved = true;
    yield* discardIfClosed(files[index]); // it may have been closed meanwhile
  }
  return undefined;
}

module.exports = { add, close, duplicate, find, isWritable, sparingOpenFiles, toDescriptor };
