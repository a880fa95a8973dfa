@0xd6c1f0a7b3e94c52;
# The public interface of computerd.
#
# Connect to the daemon's Unix socket with two-party Cap'n Proto RPC; the bootstrap capability is a
# `Computer`. Default reader options are enough. With `[http]` on, the same protocol runs over a
# WebSocket at /rpc, with the header `Authorization: Bearer TOKEN` and one message in each binary
# message. A workspace's token is `denied` whatever leads beyond its workspace: see docs/http.md.
#
# A *workspace* is one SQLite file: its files and its sessions. A *session* is a named log of
# *cells*. A cell is source that ran to completion, plus its *effects*: all it learned from outside.
#
# Three rules hold for every method:
#
# - No reply leaves before its cause is on disk.
# - Expected failures are results. A cell that fails is an `Outcome` with an `error`. A request that
#   is refused has its `failure` set, changed nothing, and has no other result.
# - An RPC exception, or the code `unknown`, means that the outcome is unknown: ask again.

interface Computer {
  workspace @0 (name :Text, caller :Text) -> (workspace :Workspace);
  # Created on first use. A name is any text of 1 to 200 UTF-8 bytes without control characters,
  # and case matters. This call always succeeds, so that it can be pipelined: with a bad name, calls
  # on the workspace fail. With a workspace's token, an empty name means that workspace.
  #
  # A host function passes its `callId` as `caller`. A request that would wait for the very cell that
  # made the call is then `busy` at once, instead of hanging until the call's deadline.

  workspaces @1 () -> (failure :Failure, workspaces :List(WorkspaceInfo));

  status @2 () -> (failure :Failure, status :Status);

  stop @3 () -> (failure :Failure);
  # Starts the shutdown: accepted evals finish, then connections close. Only for the daemon's own
  # user and root.

  createToken @4 (label :Text, expiresIn :Float64) -> (failure :Failure, token :Text);
  # An administrator's token, which does over HTTP what the socket does. See `Workspace.createToken`.

  revokeToken @5 (token :Text) -> (failure :Failure);
  tokens @6 () -> (failure :Failure, tokens :List(TokenInfo));
  # As on `Workspace`, but for every token: the administrators' and those of each workspace.

  reload @7 () -> (failure :Failure);
  # Reads the configuration again, as SIGHUP does. If that is `invalid`, the old one stays in force.
  # It is for those who may `stop`.
}

interface Workspace {
  # Holding this capability is the permission to use the workspace. It leads to no other.

  repl @0 (name :Text) -> (repl :Repl);
  # A session, created by its first cell. Names follow the rule for workspaces.

  files @1 () -> (files :Files);

  exec @2 (source :Text, input :Value, timeoutMs :UInt32, requestId :Data, watcher :Watcher,
           packed :Bool) -> (failure :Failure, outcome :Outcome);
  # Runs an ES module in a fresh isolate with no session, and calls its default export with `input`.
  # The other parameters are those of `Repl.eval`.

  provide @3 (name :Text, functions :List(HostFunction), module :HostModule, packed :Bool,
              callTimeoutMs :UInt32) -> (failure :Failure);
  # Makes `module` importable as `name` ("ws:NAME") in this workspace until the connection ends, the
  # workspace is deleted, or another provider takes the name. With `packed`,
  # arguments arrive as `Value.packed`. `callTimeoutMs` is 0 for the configured `call_timeout_ms`.

  readOnly @4 () -> (workspace :Workspace);
  # The same workspace, narrowed: it changes no file and no log. It reads files, history and
  # variables, and runs `exec` without writes, host modules or network. Anything else is `readOnly`.

  sessions @5 () -> (failure :Failure, sessions :List(SessionInfo));

  describe @6 () -> (failure :Failure, offer :Offer);
  # What cells can use here, for writing a prompt.

  delete @7 () -> (failure :Failure);
  # Ends its tokens. Once accepted evals have finished, it ends its grants and deletes the file for good.

  export @8 (sink :ByteSink) -> (failure :Failure);
  # Writes a consistent copy of the workspace, a SQLite file, to `sink`. Evals go on meanwhile.

  import @9 (source :ByteSource) -> (failure :Failure);
  # Creates this workspace from an export, wholly or not at all. `exists` if it already does.

  verify @10 () -> (failure :Failure, verdicts :List(Verdict));
  # Replays every session from its source in fresh isolates. Fires nothing and changes nothing.

  history @11 (since :Float64, limit :UInt32, packed :Bool)
      -> (failure :Failure, entries :List(HistoryPage.Entry), next :Float64);
  # What ran here from `since` (seconds since 1970) on, oldest first: the cells and failed attempts of
  # every session, scripts, and timers that acted between cells. A page holds about `limit` entries
  # (0 for 100), and fewer if they are large. Pass `next` as `since` until it is 0.

  calls @12 (attempt :Text, start :UInt64, packed :Bool) -> (failure :Failure, calls :Calls, next :UInt64);
  # All the calls of a history entry's `attempt`, with their whole arguments. Pass `next` as `start`
  # until it is 0.

  sh @13 (command :Text, cwd :Text, env :List(Pair), stdin :Data, timeoutMs :UInt32, requestId :Data,
          watcher :Watcher, packed :Bool) -> (failure :Failure, outcome :Outcome);
  # Runs bash in the workspace's container, in its turn among the evals. The outcome's value is
  # `{exitCode, stdout, stderr}`, and its calls list the files that changed. It is `denied` without the
  # container's grant. The last four parameters are those of `Repl.eval`.
  # If `stdout` is shortened, `stdoutFile` names the file with the whole. If it was not UTF-8, `stdoutBytes`
  # has its bytes. The same goes for `stderr`.

  grant @14 (grant :Grant, change :Grant.Change) -> (failure :Failure);
  # Durable, and in force at once. What `grant` leaves out stays as it was.

  granted @15 () -> (failure :Failure, grant :Grant, configured :Grant);
  # What `grant` has given, without the values of headers, and what the configuration gives besides.

  createToken @16 (readOnly :Bool, mayApprove :Bool, label :Text, expiresIn :Float64)
      -> (failure :Failure, token :Text);
  # A bearer token that opens this workspace alone. `expiresIn` is in seconds, or 0 for never.

  revokeToken @17 (token :Text) -> (failure :Failure);
  # Takes the token or its id, and ends its open connections.

  tokens @18 () -> (failure :Failure, tokens :List(TokenInfo));

  pending @19 (packed :Bool, session :Text, after :UInt64)
      -> (failure :Failure, calls :List(PendingCall), next :UInt64);
  # One page of the calls that cells wait for, oldest first: in `session`, or in all if that is empty.
  # Pass `next` as `after` until it is 0.

  approve @20 (id :Text, watcher :Watcher, packed :Bool) -> (failure :Failure, outcome :Outcome);
  deny @21 (id :Text, reason :Text, watcher :Watcher, packed :Bool) -> (failure :Failure, outcome :Outcome);
  respond @22 (id :Text, value :Value, watcher :Watcher, packed :Bool)
      -> (failure :Failure, outcome :Outcome);
  # Each answers a pending call, continues its cell, and gives that cell's next outcome. `approve` makes
  # the call, `deny` makes it throw (code ERR_DENIED), and `respond` makes it return `value`.
  #
  # An answer counts once: after that its id is `notFound`. One that gets a `failure` is not spent, as when
  # the module's provider is away (`busy`). A host function's `caller` is `denied`.
}

interface Repl {
  eval @0 (source :Text, timeoutMs :UInt32, requestId :Data, watcher :Watcher, packed :Bool)
      -> (failure :Failure, outcome :Outcome);
  # Runs one cell. The evals of a workspace run one at a time, in the order they arrive, except that
  # other sessions go ahead of one whose replay takes over 100 ms.
  #
  # timeoutMs: 0 for the configured default. Waiting and replay do not count against it.
  # requestId: optional, at most 256 bytes. Repeating one in a session returns the stored outcome and
  #   runs nothing; if a crash cut the cell off after an effect, that outcome is `interrupted`. It is
  #   `invalid` with other source, or once a rewind has cut its cell.
  # watcher: optional; it gets output while the cell runs.
  # packed: answer with `Value.packed` instead of `Value.nodes`.
  #
  # Cancelling the call cancels the cell, but no replay that it waited for: the next request joins that.
  # Disconnecting cancels nothing: ask again by `requestId`.
  # No cell starts while its client has 64 MiB of answers unread.

  cancel @1 () -> (failure :Failure);
  # Ends this session's running and queued evals, and its waiting cell, with `cancelled`.

  history @2 (start :UInt64, limit :UInt32, packed :Bool) -> (failure :Failure, page :HistoryPage);
  # Cells from position `start` (the first is 1), and the failed attempts made among them, oldest
  # first. A page holds at most `limit` cells (0 for 100), and fewer if they are large.

  fork @3 (name :Text, at :Int64 = -1) -> (failure :Failure);
  # Creates the session `name` from the first `at` cells, or all if negative. Files are not forked.

  rewind @4 (count :UInt64) -> (failure :Failure, backup :Text);
  # Keeps the first `count` cells. The whole old log is kept as the session `backup`, which is empty
  # text if nothing was cut. Files belong to the workspace and are not rewound.

  reset @5 () -> (failure :Failure, backup :Text);
  # The same as `rewind(0)`.

  restore @6 (from :Text) -> (failure :Failure, backup :Text);
  # Undoes a rewind or an upgrade: the session `from` (empty for this one's newest backup) takes this
  # one's name. The log that it replaces is kept as `backup`.

  delete @7 () -> (failure :Failure);
  # Deletes the session, its backups and its attempts for good.

  upgrade @10 (watcher :Watcher) -> (failure :Failure, backup :Text);
  # A session keeps the runtime that it began with. This moves it to the newest, by replay: `diverged`,
  # with nothing changed, if a cell's effects or value would differ. The old log is kept as `backup`,
  # which is empty text if there was nothing to do.

  variables @8 (watcher :Watcher) -> (failure :Failure, variables :List(Variable));
  complete @9 (expression :Text) -> (failure :Failure, names :List(Text));
  # The top-level names, and the names that could end a dotted path such as "rows.fil". Both look at
  # a throwaway copy of the heap, and so leave no trace.
}

struct Failure {
  code @0 :Text;
  # invalid      A bad name or argument.
  # notFound, exists
  # readOnly     The capability does not allow it.
  # denied       The connection's user or token may not do this.
  # busy         A queue is full, the daemon is stopping, or part of its cluster is away. Try again later.
  # full         The workspace or the disk is full.
  # storage      The file is damaged, of a newer format, or could not be written.
  # unknown      A disk, or part of a cluster, failed meanwhile. The change may or may not have been kept.
  # diverged     The session could not be replayed.
  # internal     A fault in the daemon, which has logged it.
  # For files, the POSIX name, such as ENOENT.

  message @1 :Text;
}

struct Outcome {
  value @0 :Value;  # Absent if the value is undefined or could not be cloned, or the cell failed.
  error @1 :Error;  # Absent on success.
  logs @2 :Logs;
  results @3 :List(Result);  # `display()` calls, then a value that could not be cloned.
  executionCount @4 :UInt64;  # Cells in the log.
  calls @5 :Calls;  # What it did outside its heap, which stays done if it failed. Absent if nothing.
}

struct Calls {
  # File changes, host calls and fetches, in the order they began. Credentials are hidden.

  union {
    entries @0 :List(Call);

    packed @1 :Data;
    # On request, as MessagePack: an array of [number, target, args, whole, answer, error]. `args` and
    # the shortened `answer` are packed values, and `answer` is empty if the call failed or none came.
  }

  dropped @2 :UInt64;  # An outcome lists the first 1,000. `Workspace.calls` has them all.

  struct Call {
    target @0 :Text;   # Such as "fs.writeFile", "fetch.request" or "ws:mail#send".
    preview @1 :Text;  # One short line for people: the call, and how it ended.
    args @2 :Value;    # An array, always packed.
    whole @3 :Bool;    # If not, `args` has been shortened.
    error @4 :Text;    # Absent unless it failed.
  }
}

struct Value {
  # A JavaScript value. Absent means undefined.

  union {
    nodes @0 :List(Node);
    # The value's tree in prefix order: each container is followed by its contents. Being flat, it
    # passes any nesting limit. `{a: [1, 2]}` is object=1, text="a", array=2, number=1, number=2.

    packed @1 :Data;
    # The same tree as MessagePack, which is quicker in dynamic languages. It is sent on request,
    # and for a value of over 500,000 nodes. Strings may hold lone surrogates (WTF-8). Extension
    # types: 0 undefined; 1 date, a packed number; 2 bigint, in hexadecimal ASCII; 3 map, a packed
    # array of keys and values in turn; 4 set, a packed array.
  }

  struct Node {
    union {
      undefined @0 :Void;
      null @1 :Void;
      boolean @2 :Bool;
      number @3 :Float64;
      text @4 :Text;
      utf16 @5 :Data;    # A string with a lone surrogate, as little-endian code units.
      bytes @6 :Data;
      bigint @7 :Text;   # Hexadecimal, with "-" if negative.
      date @8 :Float64;  # Milliseconds since 1970; NaN if invalid.
      array @9 :UInt32;  # So many values follow.
      object @10 :UInt32;  # So many pairs of a string and a value follow.
      map @11 :UInt32;   # So many pairs of values follow.
      set @12 :UInt32;   # So many values follow.
    }
  }
}

struct Error {
  kind @0 :Kind;
  name @1 :Text;     # The JavaScript error's name, if there was one.
  message @2 :Text;
  stack @3 :Text;    # With the source line and a caret.
  line @4 :UInt32;   # In the cell that `stack` names first, from 1; 0 if unknown.
  column @5 :UInt32;
  code @6 :Text;     # The JavaScript error's `code`, or which limit was met.

  enum Kind {
    exception @0;    # The cell threw.
    syntax @1;       # It did not compile; nothing ran.
    timeout @2;
    limit @3;
    stalled @4;      # It awaited what nothing can settle.
    cancelled @5;
    diverged @6;     # Replay did not match the log. `Repl.rewind` is the way out.
    interrupted @7;  # A crash cut it off after an effect. The message lists the known calls.
    crashed @8;      # Its isolate died, or (code "storage" or "unknown") the workspace's file failed.
    busy @9;         # It was not run; try again later. The code is "waiting" if its session's cell waits.
    waiting @10;     # It has not failed: it is parked until its pending calls are answered.
  }
}

struct Logs {
  entries @0 :List(Entry);
  dropped @1 :UInt64;  # How many entries the log budget cut.

  struct Entry {
    level @0 :Level;
    text @1 :Text;
  }

  enum Level { log @0; info @1; warn @2; error @3; debug @4; }
}

struct Result {
  text @0 :Text;
  data @1 :List(Item);

  struct Item {
    mimeType @0 :Text;
    union {
      text @1 :Text;
      bytes @2 :Data;
    }
  }
}

interface Watcher {
  # One call is outstanding at a time, so a slow watcher gets larger batches and delays no cell.
  # What it has not been sent when the cell ends is only in the outcome, which holds everything.

  logs @0 (entries :List(Logs.Entry));
  replaying @1 (done :UInt64, total :UInt64);  # Progress of a long replay, in cells.
  output @2 (stdout :Data, stderr :Data);  # Of `Workspace.sh`, which answers once all has been taken.
}

struct HostFunction {
  name @0 :Text;
  signature @1 :Text;  # For prompts, such as "(city, days = 3)".
  doc @2 :Text;
  yields @3 :Bool;     # It answers with a `stream`, which the guest sees as an async iterator.
  approve @4 :Bool;    # Each call waits for `Workspace.approve`.
}

interface HostModule {
  call @0 (function :Text, args :Value, callId :Text, deadline :Float64, workspace :Text) -> Reply;
  # `args` is an array. `callId` names this one call for ever, so it can serve as an idempotency
  # key. At `deadline` (seconds since 1970), or when its cell is stopped, the call is cancelled.

  struct Reply {
    union {
      value @0 :Value;  # Plain data and bytes: no date, bigint, map or set.
      error @1 :HostError;
      stream @2 :Stream;
      done @3 :Void;    # Only from `Stream.next`.
      wait @4 :Text;    # Why the answer comes later, by `Workspace.respond` with `callId`. Only from `call`.
    }
  }

  struct HostError {
    message @0 :Text;
    code @1 :Text;
    path @2 :Text;
    name @3 :Text;  # Of the JavaScript error; "Error" if absent.
  }

  interface Stream {
    next @0 (callId :Text, deadline :Float64) -> Reply;  # Once for each item that the guest asks for.
    close @1 ();  # The guest left early, or its cell ended.
  }
}

struct HistoryPage {
  entries @0 :List(Entry);
  next @1 :UInt64;  # The `start` of the next page; 0 after the last.

  struct Entry {
    position @0 :UInt64;  # For an attempt, the position that it would have had.
    source @1 :Text;
    outcome @2 :Outcome;  # An attempt has an `error`.
    effects @3 :List(Effect);  # For an attempt, the writes and host calls that it made.
    startedAt @4 :Float64;  # Seconds since 1970.
    durationMs @5 :Float64;
    kind @6 :Kind;
    session @7 :Text;  # Empty for a script.
    attempt @8 :Text;  # For `Workspace.calls`. Empty if it has no calls on record.
  }

  enum Kind {
    cell @0;    # Or an attempt at one.
    timers @1;  # Timers that fired between two cells. `Repl.history` lists only those that failed.
    script @2;
    command @3;  # Of `Workspace.sh`.
  }

  struct Effect {
    kind @0 :Text;  # clock, performance, random, bytes, timer, leftover, drop, cancel, step, call, reply,
                    # wait or answer
    detail @1 :Text;  # For people; long answers are cut, and credentials hidden.
  }
}

struct PendingCall {
  id @0 :Text;
  session @1 :Text;
  target @2 :Text;
  args @3 :Value;  # An array. It is whole, with no credential hidden: an approval covers exactly this.
  needsApproval @4 :Bool;  # If not, its function has run and answered `wait`, so it cannot be approved.
  reason @5 :Text;
  since @6 :Float64;  # Seconds since 1970.
}

struct Pair {
  name @0 :Text;
  value @1 :Text;
}

struct Grant {
  egress @0 :List(Text);  # Origins that `fetch` and the container may reach.
  container @1 :Switch;
  headers @2 :List(Header);  # Secrets that the daemon adds to each `fetch` of an origin.
  limits @3 :List(Limit);  # In place of the configuration's.

  enum Switch { unchanged @0; on @1; off @2; }

  struct Header {
    origin @0 :Text;
    name @1 :Text;
    value @2 :Text;
  }

  struct Limit {
    name @0 :Text;  # As under [limits], such as "timeout_ms".
    value @1 :UInt64;
  }

  enum Change {
    replace @0;  # Each list that is present, even if empty, takes the place of the one before.
    add @1;
    remove @2;   # Values are ignored. A header without a name stands for all of its origin's.
    clear @3;    # Takes all away, whatever `grant` holds.
  }
}

struct TokenInfo {
  id @0 :Text;  # Not a secret. It serves to revoke the token.
  label @1 :Text;
  workspace @2 :Text;  # Empty for an administrator's.
  readOnly @3 :Bool;
  mayApprove @4 :Bool;
  createdAt @5 :Float64;  # Seconds since 1970.
  expiresAt @6 :Float64;  # 0 for never.
}

struct Variable {
  name @0 :Text;
  type @1 :Text;
  preview @2 :Text;
}

struct SessionInfo {
  name @0 :Text;
  cells @1 :UInt64;
  backupOf @2 :Text;  # For a backup, the session that was rewound or upgraded.
  runtime @3 :UInt32;  # The one that it keeps. `Offer.runtime` is the newest.
}

struct WorkspaceInfo {
  name @0 :Text;
  bytes @1 :UInt64;
}

struct Verdict {
  session @0 :Text;
  cells @1 :UInt64;
  error @2 :Error;  # Absent if the replay matched.
}

struct Offer {
  hostModules @0 :List(Module);
  sourceModules @1 :List(Text);
  builtinModules @2 :List(Text);
  egress @3 :List(Text);  # The origins that `fetch` may reach.
  timeoutMs @4 :UInt32;
  maxTimeoutMs @5 :UInt32;
  runtime @6 :UInt32;  # The newest, which new sessions and scripts get, and which this describes.
  container @7 :Bool;  # Whether `ws:container` and `Workspace.sh` are granted.
  mounts @8 :List(Text);  # The paths at which host folders are shown, read-only.
  mayApprove @9 :Bool;  # Whether this capability may `approve`, `deny` and `respond`.
  readOnly @10 :Bool;

  struct Module {
    name @0 :Text;
    functions @1 :List(HostFunction);
  }
}

struct Status {
  version @0 :Text;
  pid @1 :UInt32;
  stateDir @2 :Text;
  runtime @3 :Text;  # The fingerprint recorded with new cells.
  sandbox @4 :List(Layer);
  connections @5 :UInt32;
  openWorkspaces @6 :UInt32;
  isolates @7 :UInt32;  # Checkpoints and spares included.
  daemons @8 :List(Daemon);  # The whole cluster's. Empty on one machine.

  struct Daemon {
    id @0 :Text;  # New at each start.
    advertise @1 :Text;
    workspaces @2 :UInt32;  # That it owns.
    stopping @3 :Bool;
    isThis @4 :Bool;  # It is the one that answers.
  }

  struct Layer {
    name @0 :Text;
    on @1 :Bool;
    problem @2 :Text;  # Why it is off.
  }
}

interface ByteSink {
  write @0 (data :Data) -> (failure :Failure);
}

interface ByteSource {
  read @0 () -> (failure :Failure, data :Data);  # Empty at the end.
}

interface Files {
  # The files that cells see. A path is absolute, or relative to /workspace. No call waits for a
  # running cell, and each changes all that it was asked to or nothing.

  stat @0 (path :Text, follow :Bool = true) -> (failure :Failure, entry :Entry);
  # With `follow`, of what a symbolic link leads to. The entry has the real path.

  list @1 (path :Text, recursive :Bool, after :Text)
      -> (failure :Failure, entries :List(Entry), next :Text);
  # One page of a directory, with paths from there. A directory comes before what is in it, and links
  # are not followed. Pass `next` as `after` until it is empty.

  read @2 (paths :List(Text)) -> (failure :Failure, contents :List(Data));
  # The contents of as many of the first files as fit in 1 MiB together. If that is none, `download`
  # the first.

  write @3 (entries :List(NewEntry), parents :Bool) -> (failure :Failure);
  # Creates or replaces each in turn. With `parents`, missing directories above them are made.

  download @4 (path :Text, sink :ByteSink) -> (failure :Failure);
  # Writes the file to `sink` as it was when the call began, whatever happens to it meanwhile.

  upload @5 (path :Text, source :ByteSource, parents :Bool, mode :Int32 = -1) -> (failure :Failure);
  # Creates or replaces a file once `source` ends. If the call is cancelled or cut off, nothing is kept.

  mkdir @6 (path :Text, parents :Bool) -> (failure :Failure);
  # With `parents`, like `mkdir -p`.

  remove @7 (path :Text, recursive :Bool, force :Bool) -> (failure :Failure);
  # A directory needs `recursive`. With `force`, a missing path is no failure.

  rename @8 (path :Text, dest :Text) -> (failure :Failure);

  splice @9 (path :Text, sha256 :Data, start :UInt64, end :UInt64, data :Data) -> (failure :Failure);
  # Puts `data` in place of the bytes from `start` up to `end`, in a file of at most 64 MiB. It is
  # ESTALE unless the whole file has that SHA-256, so an edit never undoes another's write.

  struct Entry {
    path @0 :Text;
    kind @1 :Kind;
    size @2 :UInt64;
    mode @3 :UInt16;       # Permission bits.
    modifiedAt @4 :Float64;  # Seconds since 1970.
    target @5 :Text;       # Of a symbolic link.
  }

  enum Kind { file @0; directory @1; symlink @2; }

  struct NewEntry {
    path @0 :Text;
    kind @1 :Kind;  # A directory may exist already. A link replaces anything but a directory.
    mode @2 :Int32 = -1;  # Permission bits. If negative: those it has, or else 0644 or 0755.
    data @3 :Data;    # Of a file.
    target @4 :Text;  # Of a symbolic link.
  }
}
