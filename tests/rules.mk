export DATABAKE_TOOLS ?= /opt/databake-tools
FUZZ_SECONDS ?= 20
FUZZER ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
PROGRAM := $(abspath $(BUILD)/databake)

# In `make -j deps test`, nothing may compile before deps has ended.
ifneq ($(filter deps,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

.PHONY: deps demo test test-unit test-large soak sanitize sanitize-unit sanitize-threads sanitize-concurrent fuzz fuzzers lint format
deps: ## Install what the build and tests need (Debian 12); less with `make deps demo` or `make deps all`
	scripts/deps $(call deps_group,$(filter-out deps,$(MAKECMDGOALS)))
deps_group = $(if $1,$(if $(filter-out all install demo,$1),all,$(if $(filter demo,$1),demo,build)),all)

demo: all ## Bake Fashion-MNIST, push it to a local registry and read it back
	DATABAKE='$(PROGRAM)' examples/fashion-mnist/demo.sh

# A sanitized program is not the one that is packaged, and its runtime does not start in those tests' bare roots.
E2E_TESTS := $(filter-out $(if $(SANITIZE),tests/e2e/package-%.bats),$(wildcard tests/e2e/*.bats))

CHOSEN_TESTS := $(or $(TESTS),$(E2E_TESTS) $(UNIT_TESTS))
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))

$(BUILD)/tests/tools/%: tests/tools/%.c $(LIBRARY)
	@mkdir -p $(@D)
	$(COMPILE) $(LDFLAGS) -o $@ $< $(LIBRARY) $(LIBRARIES)

test: all $(filter $(UNIT_TESTS),$(CHOSEN_TESTS)) $(TEST_TOOLS) ## Run the unit and end-to-end tests, or only those in TESTS
	DATABAKE='$(PROGRAM)' tests/run $(CHOSEN_TESTS)

test-unit: unit-tests ## Run the unit tests
	tests/run $(UNIT_TESTS)

test-large: all ## Test a million files, an 8 GiB file and the benchmark's harness (needs 30 GB of disk)
	DATABAKE='$(PROGRAM)' TEST_JOBS=1 TEST_TIMEOUT=7200 tests/run $(or $(TESTS),$(wildcard tests/large/*.bats))

soak: all ## Build, copy, prune and mount through random faults and kills, for SOAK_ROUNDS (200) from SOAK_SEED
	DATABAKE='$(PROGRAM)' SOAK_ROUNDS=$(or $(SOAK_ROUNDS),200) SOAK_SEED=$(or $(SOAK_SEED),$$$$) \
		TEST_TIMEOUT=0 tests/run tests/e2e/soak.bats tests/e2e/node-driver.bats

# Beside gcc's shared libasan, UBSan ignores log_path.
ONE_RUNTIME = $(if $(findstring clang,$(CC)),,-static-libasan -static-libubsan)

# Line tables are enough for a report, and compile and link much faster than full debug information.
SANITIZE_FLAGS := --no-print-directory CFLAGS='-O1 -g1'
# A report must not pass for one of databake's own exit codes.
ASAN := ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1 \
	LSAN_OPTIONS=suppressions=$(CURDIR)/tests/lib/library-leaks.txt:print_suppressions=0 \
	BUILD=$(BUILD)/sanitize SANITIZE=address,undefined LDFLAGS='$(ONE_RUNTIME)'
TSAN := TSAN_OPTIONS=exitcode=99:halt_on_error=1 BUILD=$(BUILD)/sanitize-threads SANITIZE=thread

# The cache, mounts, thread pools and uploads. The slowest come first.
CONCURRENT_TESTS := $(patsubst %,tests/e2e/%.bats,mount-many registry_faults mount-faults mount reproducible) \
	$(addprefix $(BUILD)/sanitize-threads/tests/unit/,cache checked_blob erofs_packer mount prefetch upload)

sanitize: ## Run the tests under AddressSanitizer and UBSan
	$(MAKE) $(SANITIZE_FLAGS) $(ASAN) test

sanitize-unit: ## The same for the unit tests alone
	$(MAKE) $(SANITIZE_FLAGS) $(ASAN) test-unit

sanitize-threads: ## Run the tests under ThreadSanitizer
	$(MAKE) $(SANITIZE_FLAGS) $(TSAN) test

sanitize-concurrent: ## The same for the tests of the cache, mounts, thread pools and uploads alone
	$(MAKE) $(SANITIZE_FLAGS) $(TSAN) TESTS='$(CONCURRENT_TESTS)' test

fuzz: all ## Run each fuzzer, or FUZZER, for FUZZ_SECONDS
	$(MAKE) BUILD=$(BUILD)/fuzz CC=clang CFLAGS='-O1 -g' SANITIZE=fuzzer-no-link,address,undefined fuzzers
	DATABAKE='$(PROGRAM)' scripts/fuzz $(FUZZ_SECONDS) $(FUZZER:%=$(BUILD)/fuzz/tests/fuzz/%)

fuzzers: $(FUZZER:%=$(BUILD)/tests/fuzz/%)
$(BUILD)/tests/fuzz/%: tests/fuzz/%.c $(LIBRARY)
	@mkdir -p $(@D)
	$(COMPILE) -Wno-missing-prototypes -fsanitize=fuzzer $(LDFLAGS) -o $@ $< $(filter %.o,$^) $(LIBRARY) $(LIBRARIES)
$(BUILD)/tests/fuzz/arguments: $(filter-out %/main.o,$(CLI_OBJECTS))

lint: $(GENERATED) ## Check format, clang-tidy, shellcheck and mypy on all code, or on FILES
	@scripts/lint $(FILES) -- $(SOURCE_FLAGS)

format: ## Format all C code, or FILES
	@scripts/lint --format $(FILES)
