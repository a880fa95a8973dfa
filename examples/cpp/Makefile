# Needs Debian's g++, capnproto and libcapnp-dev. Builds $(OUT)/client.

SCHEMA ?= ../../schemas/computer.capnp
OUT ?= build

$(OUT)/client: client.c++ $(OUT)/computer.capnp.c++
	$(CXX) -std=c++17 -Wall -I$(OUT) $(CXXFLAGS) $^ -lcapnp-rpc -lcapnp -lkj-async -lkj -o $@

# From Cap'n Proto 1.0 on, an aborted host call goes on running unless the schema allows its cancellation.
# Earlier compilers refuse that annotation.
$(OUT)/computer.capnp.c++: $(SCHEMA)
	mkdir -p $(OUT)
	cp $(SCHEMA) $(OUT)/computer.capnp
	capnp --version | grep -q 'version 0\.' || \
		printf '%s\n' 'using Cxx = import "/capnp/c++.capnp";' '$$Cxx.allowCancellation;' >> $(OUT)/computer.capnp
	capnp compile $(CAPNPFLAGS) --src-prefix=$(OUT) -oc++:$(OUT) $(OUT)/computer.capnp
