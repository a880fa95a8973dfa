@0xb58e3c41d7a9f260;
# What the daemons of a cluster ask each other. It is no public interface.
#
# A client's calls need nothing here. They go to the owner as they are in computer.capnp, on a connection
# that has that client's rights. There, the failure code "moved" means that a call did not start.

interface Daemon {
  provideAgain @0 (workspace :Text, client :Text, modules :List(Text))
      -> (failure :Failure, ended :List(Text));
  # From a workspace's new owner: repeat these `provide` calls of one of your clients. `ended` names those
  # that it no longer makes.

  callerOf @1 (execution :Text) -> (failure :Failure, caller :Text);
  # The execution whose host function asked for this one. Empty unless this one runs here, and has one.
}

struct Failure {
  code @0 :Text;
  message @1 :Text;
}
