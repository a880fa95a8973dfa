# cloudflare.py gives the socket and the folder on the command line.
using import "/workerd/workerd.capnp".Config;
using import "/workerd/workerd.capnp".Worker;

const worker :Worker = (
  compatibilityDate = "2026-10-01",
  modules = [(name = "worker", esModule = embed "built.js")],
  bindings = [(name = "loader", workerLoader = ()), (name = "computers", durableObjectNamespace = "Computer")],
  durableObjectNamespaces = [(className = "Computer", uniqueKey = "computers", enableSql = true)],
  durableObjectStorage = (localDisk = "disk"),
);

const config :Config = (
  services = [
    (name = "worker", worker = .worker),
    (name = "disk", disk = (writable = true)),
    (name = "internet", network = (allow = [])),
  ],
  sockets = [(name = "door", service = "worker", http = ())],
);
