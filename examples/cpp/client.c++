// A computerd client made from the schema alone. Usage: client SOCKET

#include <capnp/ez-rpc.h>
#include <kj/debug.h>

#include <cmath>
#include <iostream>

#include "computer.capnp.h"

using Nodes = capnp::List<Value::Node>::Reader;

// Prints the value that starts at `nodes[at]`, and returns where the next one starts.
uint print(Nodes nodes, uint at) {
  auto node = nodes[at++];
  switch (node.which()) {
    case Value::Node::BOOLEAN:
      std::cout << std::boolalpha << node.getBoolean();
      break;
    case Value::Node::NUMBER:
      std::cout << node.getNumber();
      break;
    case Value::Node::TEXT:
      std::cout << '"' << node.getText().cStr() << '"';
      break;
    case Value::Node::BYTES:
      std::cout << '<' << node.getBytes().size() << " bytes>";
      break;
    case Value::Node::ARRAY:
      std::cout << '[';
      for (uint item = 0; item < node.getArray(); item++) {
        std::cout << (item ? ", " : "");
        at = print(nodes, at);
      }
      std::cout << ']';
      break;
    case Value::Node::OBJECT:
      std::cout << '{';
      for (uint pair = 0; pair < node.getObject(); pair++) {
        std::cout << (pair ? ", " : "");
        at = print(nodes, at);
        std::cout << ": ";
        at = print(nodes, at);
      }
      std::cout << '}';
      break;
    default:
      KJ_FAIL_REQUIRE("this example does not print such a node", node);
  }
  return at;
}

// The host module "ws:geometry", with one function: hypot(a, b).
class Geometry final : public HostModule::Server {
  kj::Promise<void> call(CallContext context) override {
    auto args = context.getParams().getArgs().getNodes();  // The array, then its items.
    if (args.size() == 3 && args[1].isNumber() && args[2].isNumber()) {
      double length = std::hypot(args[1].getNumber(), args[2].getNumber());
      context.getResults().initValue().initNodes(1)[0].setNumber(length);
    } else {
      auto error = context.getResults().initError();
      error.setMessage("hypot takes two numbers");
      error.setCode("ERR_BAD_SIDES");
    }
    return kj::READY_NOW;
  }
};

const char CELL[] = R"(
  import { hypot } from "ws:geometry";
  globalThis.runs = (globalThis.runs ?? 0) + 1;
  const refusal = await hypot("three").catch((error) => error.code);
  ({ runs, sides: [3, 4, await hypot(3, 4)], refusal, raw: new Uint8Array(8) })
)";

int main(int argc, char* argv[]) try {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " SOCKET\n";
    return 2;
  }
  capnp::EzRpcClient connection(kj::str("unix:", argv[1]));

  // Each request is made on the promised result of the one before, so all four leave together.
  auto open = connection.getMain<Computer>().workspaceRequest();
  open.setName("cpp-example");
  auto workspace = open.send().getWorkspace();

  auto provide = workspace.provideRequest();
  provide.setName("ws:geometry");
  provide.initFunctions(1)[0].setName("hypot");
  provide.setModule(kj::heap<Geometry>());
  auto providing = provide.send();

  auto session = workspace.replRequest();
  session.setName("main");
  auto eval = session.send().getRepl().evalRequest();
  eval.setSource(CELL);
  auto answer = eval.send().wait(connection.getWaitScope());

  auto provided = providing.wait(connection.getWaitScope());
  KJ_REQUIRE(!provided.hasFailure(), provided.getFailure());
  KJ_REQUIRE(!answer.hasFailure(), answer.getFailure());
  auto outcome = answer.getOutcome();
  KJ_REQUIRE(!outcome.hasError(), outcome.getError());
  print(outcome.getValue().getNodes(), 0);
  std::cout << '\n';
  return 0;
} catch (const kj::Exception& error) {
  std::cerr << error.getDescription().cStr() << '\n';
  return 1;
}
