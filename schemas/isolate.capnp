@0xb84e2d19c7a5f063;
# Between the daemon and an isolate. Private: both ends come from one release.
#
# The daemon trusts nothing that arrives here. `Data` fields marked with a type hold that record of
# `computerd/protocol/records.py` as MessagePack, the form in which the log stores them.
#
# Each isolate also has a plain control socket, for what RPC cannot carry: the descriptors for a
# fork or an image, and output, which has to outlive a SIGKILL. See `computerd/protocol/control.py`.

interface Isolate {
  run @0 (job :Data, bridge :Bridge, answers :Answers) -> (report :Data);
  # Runs a new cell, a tick or a script: Job -> Report. A waiting cell that is continued gets the
  # long answers to its earlier calls from `answers`.

  replay @1 (page :Data, upgrading :Bool, answers :Answers) -> (report :Data);
  # Runs recorded cells: Page -> Report. It gets no bridge, so it can fire nothing. At a divergence the isolate
  # says why on its control socket and exits, which no guest code can catch. `answers` is given if the page
  # has one entry, whose long answers were too large to go with it.

  look @2 (expression :Text, variables :Bool) -> (answer :Data);
  # Lists variables or completions. It may disturb the heap, so the daemon asks a throwaway fork.

  begin @3 (runtime :UInt32) -> (began :Bool);
  # Replaces the heap with a new one of that runtime. A fork of the zygote has one of the newest.

  load @4 (seal :Data) -> (loaded :Bool);
  # Replaces the heap with the image that came on the control socket, if that is whole and has this seal.

  prepare @5 (runtime :UInt32) -> (done :Bool);
  # Compiles a few more of that runtime's libraries. The zygote is asked, so that its later forks need not.
}

interface Answers {
  read @0 (seq :UInt64) -> (answers :Data);
  # The recorded answer to that call, and to some that came next: a map by call. Each is given only once.
}

interface Bridge {
  # The only door out of an isolate, good for one execution.

  exchange @0 (calls :Data) -> (replies :Data);
  # Starts the calls of one turn (a list of Call), and returns once there are replies to any calls
  # (a list of Reply). An earlier exchange that is still waiting returns none.

  source @1 (position :UInt64) -> (source :Text);
  # An earlier cell of this session, to quote in an error.

  resume @2 () -> ();
  # A continued cell has played all its stored effects. The next exchange brings the answer that it goes on with.
}
