# Needs Debian's g++, capnproto and libcapnp-dev. Builds $(OUT)/client.

SCHEMA ?= ../../schemas/computer.capnp
OUT ?= build

$(OUT)/client: client.c++ $(OUT)/computer.capnp.c++
	$(CXX) -std=c++17 -Wall -I$(OUT) $(CXXFLAGS) $^ -lcapnp-rpc -lcapnp -lkj-async -lkj -o $@

$(OUT)/computer.capnp.c++: $(SCHEMA)
	mkdir -p $(OUT)
	capnp compile --src-prefix=$(dir $(SCHEMA)) -oc++:$(OUT) $(SCHEMA)
